"""Putting the training rows at the roots of their trees, in the layout that suits the table."""

from dataclasses import replace

import numpy as np

from medtree_sql.sql.render import Sql, render
from medtree_sql.training.cohorts import Cohorts
from medtree_sql.training.combinations import Combinations
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import compressed, names

SMALL_TABLE = 20_000
SMALL_GROUP = 500
WELL_COMPRESSED = 0.35
TWINS_WORTH_SUMMING = 0.7
_AGREEING_DEPTH = 9


def upload_roots(data: Dataset, groups: np.ndarray, places: np.ndarray) -> Sql:
    """Each group's place in its batch, and the number of its main tree."""
    columns = {"g": groups, "place": places, "root": places * data.trees}
    return data.session.upload({name: values.astype(np.int32) for name, values in columns.items()})


def plant(data: Dataset, groups: np.ndarray) -> Placed:
    """Tree t of the batch has its root at position 2t + 1."""
    session, dialect = data.session, data.dialect
    terms = {alias: data.rows.terms[alias] for alias in data.growth_sums}
    rows, places = int(data.census.stored[groups].sum()), np.arange(len(groups))
    positions = 2 * np.arange(len(groups) * data.trees).reshape(-1, data.trees) + 1
    if data.trees > 1 and _suits_combinations(data, groups):
        planted = Combinations.planted(data, upload_roots(data, groups, places), terms, positions, rows)
        can_share = session.can_store and not (data.grids or _is_small(data, groups))
        return planted.counted() if can_share else planted.apart().stored()
    measures = list(terms) if data.rows.compressed else [column for column in data.rows.columns if column != "paid"]
    fold = names("fold") * (data.trees > 1)
    # Rows that are kept to the end anyway also carry what the last pass sums.
    last_terms = data.rows.terms if data.trees > 1 or data.can_update else None
    tags = [*fold, *(column for column in data.rows.columns if last_terms and column not in measures)]
    has_twins = _twins(data, groups) > TWINS_WORTH_SUMMING
    placed = Placed(
        data, data.coded, data.trees, terms, measures, tags, rows=rows, in_place=True, last_terms=last_terms
    )
    if has_twins or not (data.has_positions and len(groups) == len(data.census.rows)):
        roots = upload_roots(data, groups, places)
        start = dialect.bigint(Sql("2 * roots.place + 1"))
        select = render("train/plant", dialect, coded=data.coded, roots=roots, start=start, carried=placed.carried)
        placed = replace(placed, relation=Sql(f"({select})"), scratch=(roots,), in_place=False)
    if has_twins:
        placed = _with_twins_summed(placed, fold)
    if data.trees == 1:
        return placed.stored() if has_twins or last_terms else placed
    return Cohorts(**vars(placed), ids=2 * places + 1, cohort=places, positions=positions).stored()


def _with_twins_summed(placed: Placed, fold: list[Sql]) -> Placed:
    terms, every = placed.terms, placed.last_terms or placed.terms
    select = compressed(placed.data.session, placed.relation, [*names("p0"), *placed.data.keys, *fold], every)
    return replace(
        placed,
        relation=Sql(f"({select})"),
        terms={alias: alias for alias in terms},
        measures=[*terms],
        tags=[*fold, *(alias for alias in every if alias not in terms)],
        last_terms=placed.last_terms and {alias: alias for alias in every},
    )


def _is_small(data: Dataset, groups: np.ndarray) -> bool:
    return bool(data.census.stored[groups].sum() < max(SMALL_TABLE, SMALL_GROUP * len(groups)))


def _suits_combinations(data: Dataset, groups: np.ndarray) -> bool:
    """Or the copies that are made from them, which take the fewest statements."""
    options = data.roles.options
    if not data.session.can_store or _is_small(data, groups):
        return True
    if data.can_update and options.family == "cart" and options.depth <= _AGREEING_DEPTH:
        return False
    # They are far fewer than the rows by fold, if most of them occur in most folds.
    return bool(data.census.stored[groups].sum() < WELL_COMPRESSED * data.census.rows[groups].sum())


def _twins(data: Dataset, groups: np.ndarray) -> float:
    """About how many other rows share a row's combination and fold, in these groups, if they are not yet summed."""
    rows = data.census.rows
    within_a_group = data.rows.alike / np.square(rows / rows.sum()).sum()
    return within_a_group * np.square(rows[groups]).sum() / rows[groups].sum()
