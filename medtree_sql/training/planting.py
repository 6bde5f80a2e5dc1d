"""Putting the training rows at the roots of their trees, in the layout that suits the table."""

import numpy as np

from medtree_sql.sql.render import Sql, render
from medtree_sql.training.cohorts import Cohorts
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import names

SMALL_TABLE = 20_000
SMALL_GROUP = 500
WELL_COMPRESSED = 0.35


def upload_roots(data: Dataset, groups: np.ndarray, places: np.ndarray) -> Sql:
    """Each group's place in its batch, and the number of its main tree."""
    columns = {"g": groups, "place": places, "root": places * data.trees}
    return data.session.upload({name: values.astype(np.int32) for name, values in columns.items()})


def plant(data: Dataset, groups: np.ndarray) -> Placed:
    """Tree t of the batch has its root at position 2t + 1."""
    session, dialect = data.session, data.dialect
    terms = {alias: data.rows.terms[alias] for alias in data.growth_sums}
    rows = int(data.census.stored[groups].sum())
    # A combination that occurs in most folds makes about as many rows by tree as it did by fold, and copies take fewer
    # statements than cohorts. Small trees agree too little for cohorts to help.
    is_small = rows < max(SMALL_TABLE, SMALL_GROUP * len(groups))
    suits_copies = is_small or rows < WELL_COMPRESSED * data.census.rows[groups].sum()
    if data.trees > 1 and (suits_copies or not (session.can_store and dialect.shares_ctes)):
        roots = upload_roots(data, groups, np.arange(len(groups)))
        trees = session.upload({"t": np.arange(data.trees, dtype=np.int32)})
        values = {"coded": data.coded, "roots": roots, "trees": trees, "count": data.trees, "keys": data.keys}
        select = render("train/plant_copies", dialect, terms=terms, **values)
        sums = {alias: alias for alias in terms}
        return Placed(data, Sql(f"({select})"), 1, sums, list(sums), [], (roots, trees)).stored()
    measures = list(terms) if data.rows.compressed else [column for column in data.rows.columns if column != "paid"]
    tags = names("fold") * (data.trees > 1)
    positions = 2 * np.arange(len(groups) * data.trees).reshape(-1, data.trees) + 1
    if data.trees > 1 and data.can_update and len(groups) == len(data.census.rows):
        planted = data, data.coded, data.trees, terms, measures, tags, (), True
    else:
        roots = upload_roots(data, groups, np.arange(len(groups)))
        start = dialect.bigint(Sql("roots.place")) if data.trees > 1 else Sql("2 * roots.place + 1")
        carried = [*data.keys, *measures, *tags]
        select = render("train/plant", dialect, coded=data.coded, roots=roots, start=start, carried=carried)
        planted = data, Sql(f"({select})"), data.trees, terms, measures, tags, (roots,), False
    if data.trees == 1:
        return Placed(*planted)
    places = np.arange(len(groups))
    return Cohorts(*planted, ids=places, cohort=places, positions=positions, rows=rows)
