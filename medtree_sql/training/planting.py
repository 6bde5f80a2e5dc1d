"""Putting the training rows at the roots of their trees, in the layout that suits the table."""

import numpy as np

from medtree_sql.sql.render import Sql, render
from medtree_sql.training.cohorts import Cohorts
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import names


def upload_roots(data: Dataset, groups: np.ndarray, places: np.ndarray) -> Sql:
    """The number of each group's main tree, given the group's place in its batch."""
    return data.session.upload({"g": groups.astype(np.int32), "root": (places * data.trees).astype(np.int32)})


def plant(data: Dataset, groups: np.ndarray) -> Placed:
    """Tree t of the batch has its root at position 2t + 1."""
    session, dialect = data.session, data.dialect
    terms = {alias: data.rows.terms[alias] for alias in data.growth_sums}
    roots = upload_roots(data, groups, np.arange(len(groups)))
    if data.trees > 1 and (data.rows.compressed or not (session.can_store and dialect.shares_ctes)):
        # A combination that occurs in most folds makes about as many rows by tree as it did by fold.
        trees = session.upload({"t": np.arange(data.trees, dtype=np.int32)})
        values = {"coded": data.coded, "roots": roots, "trees": trees, "count": data.trees, "keys": data.keys}
        select = render("train/plant_copies", dialect, terms=terms, **values)
        sums = {alias: alias for alias in terms}
        return Placed(data, Sql(f"({select})"), 1, sums, list(sums), [], (roots, trees)).stored()
    measures = list(terms) if data.rows.compressed else [column for column in data.rows.columns if column != "paid"]
    tags = names("fold") * (data.trees > 1)
    select = render("train/plant", dialect, coded=data.coded, roots=roots, carried=[*data.keys, *measures, *tags])
    planted = data, Sql(f"({select})"), data.trees, terms, measures, tags, (roots,)
    if data.trees == 1:
        return Placed(*planted)
    positions = 2 * np.arange(len(groups) * data.trees).reshape(-1, data.trees) + 1
    rows = data.census.rows[groups].sum()
    return Cohorts(*planted, ids=positions[:, 0], cohort=np.arange(len(groups)), positions=positions, rows=rows)
