"""Where the last pass takes the rows up: where growth left them, or else at the roots."""

from collections.abc import Callable, Iterator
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


class Growth(NamedTuple):
    grown: Grown
    standing: Standing  # where it left the rows
    find_surrogates: Callable[[], None] | None  # adds those that `grown` still lacks


class Start(NamedTuple):
    """Rows with the tag `held`, and the node at each of their positions."""

    placed: Placed
    position: np.ndarray
    node: np.ndarray


def needs_no_surrogates(grown: Grown, standing: Standing) -> np.ndarray:
    """For each position, whether its rows are surely at a leaf, or at a split that places them all."""
    is_unsure = np.zeros(len(grown.tree), bool)
    is_unsure[grown.surely_reached[grown.surely_reached != np.arange(len(grown.tree))]] = True
    return ~is_unsure[grown.surely_reached[standing.mark]]


def resumed(data: Dataset, grown: Grown, standing: Standing, chosen: np.ndarray) -> Iterator[Start]:
    """The visits of rows to trees that stand at the chosen positions. Use each before the next."""
    if not chosen.any():
        return
    placed, is_fold = replace(standing.placed, data=data), grown.tree[standing.mark] % data.trees > 0
    lanes = placed.in_lanes(only=standing.position[chosen])
    for held in (False, True):
        if (own := chosen & (is_fold == held)).any():
            yield Start(lanes.in_one_tree(held), standing.position[own], grown.surely_reached[standing.mark[own]])
    data.session.drop(*set(lanes.scratch) - set(placed.scratch))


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
