"""Where the last pass takes the rows up: where growth left them, or else at the roots."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.descent import Standing
from medtree_sql.training.grown import Grown
from medtree_sql.training.placement import Placed
from medtree_sql.training.planting import upload_roots
from medtree_sql.training.queries import names
from medtree_sql.training.rows import Rows


class Start(NamedTuple):
    """Rows with the tag `held`, and the node at each of their positions."""

    placed: Placed
    position: np.ndarray
    node: np.ndarray


def starts(data: Dataset, grown: Grown, standing: Standing) -> Iterator[Start]:
    """Between them, every visit of a row to a tree. Use each before the next, since growth's tables get freed."""
    placed, resumes = replace(standing.placed, data=data), standing.placed.last_terms is not None
    if resumes:
        placed, is_fold = placed.in_lanes(), grown.tree[standing.mark] % data.trees > 0
        for held in (False, True)[: data.trees]:
            position, mark = standing.position[is_fold == held], standing.mark[is_fold == held]
            yield Start(placed.in_one_tree(held), position, grown.surely_reached[mark])
    placed.drop()
    if data.roles.test or not resumes:
        yield at_roots(data, grown, replace(data.rows, relation=data.coded), np.arange(len(grown.groups)), resumes)


def at_roots(data: Dataset, grown: Grown, rows: Rows, places: np.ndarray, only_test: bool = False) -> Start:
    folds = range(0) if only_test else range(1, max(data.census.folds, 1) + 1)
    visits = [(0, 0, 1), *((fold, 0, 0) for fold in folds), *((fold, fold, 1) for fold in folds if data.trees > 1)]
    scratch = (
        upload_roots(data, grown.groups[places], places),
        data.session.upload(dict(zip(("fold", "t", "held"), np.array(visits, np.int32).T.copy(), strict=True))),
    )
    values = {"coded": rows.relation, "roots": scratch[0], "visits": scratch[1], "carried": [*data.keys, *rows.columns]}
    select = render("train/plant_outcomes", data.dialect, **values)
    roots = np.arange(0, len(grown.groups) * data.trees, data.trees if only_test else 1)
    return Start(Placed(data, Sql(f"({select})"), 1, rows.terms, rows.columns, names("held"), scratch), roots, roots)
