"""Splits that stand in for a node's own, where a row lacks its predictor.

The histograms here have three statistics: the rows that the node's split placed, and their weight on the left and on
the right. Rows that it could not place still have entries, so that a threshold falls between true neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from medtree_sql.tree.search.cuts import Present
from medtree_sql.tree.search.histogram import TIE, Histogram
from medtree_sql.tree.search.rule import UNPLACED, Scale, no_entries

_ROWS_EACH_SIDE = 2


@dataclass(frozen=True)
class Agreement:
    """The weight that one predictor's best stand-in sends the same way as each node's split."""

    weight: np.ndarray  # -inf where there is none
    branches: Callable[[np.ndarray], np.ndarray]
    # Given a weight for each node: the entries within or beside which a cut could reach it.
    promising: Callable[[np.ndarray], np.ndarray] = no_entries


def best_surrogate(scale: Scale, histogram: Histogram) -> Agreement:
    present = Present(histogram)
    return _by_level(present) if scale == "codes" else _by_threshold(present)


def _by_level(present: Present) -> Agreement:
    histogram = present.histogram
    rows, left, right = histogram.stats

    def branches(entries: np.ndarray) -> np.ndarray:
        heavier_left = histogram.each(histogram.totals[1] > histogram.totals[2] * (1 + TIE))
        goes_left = np.where(np.abs(left - right) <= TIE * (left + right), heavier_left, left > right)
        return present.restore(np.where(rows > 0.5, 1 - goes_left, UNPLACED), UNPLACED)[entries]

    return Agreement(histogram.reduce(np.add, np.maximum(left, right), -np.inf), branches)


def _by_threshold(present: Present) -> Agreement:
    histogram = present.histogram
    rows_below, left_below, right_below = histogram.running()
    rows, left, right = histogram.each(histogram.totals)
    straight = left_below + (right - right_below)
    crossed = left + right - straight
    allowed = np.minimum(rows_below, rows - rows_below) > _ROWS_EACH_SIDE - 0.5
    weight, last = histogram.best(np.where(allowed, np.maximum(straight, crossed), -np.inf))

    def branches(entries: np.ndarray) -> np.ndarray:
        cut = histogram.each(last)
        branch = (np.arange(len(histogram)) > cut) ^ (crossed > straight)[cut]
        return present.restore(branch.astype(np.intp), UNPLACED)[entries]

    def promising(bar: np.ndarray) -> np.ndarray:
        inside, left_inside, right_inside = histogram.stats
        reachable = np.minimum(rows_below, rows - rows_below + inside) > _ROWS_EACH_SIDE - 0.5
        most = np.maximum(straight + right_inside, crossed + left_inside)
        return present.among_all(np.flatnonzero(reachable & (most >= histogram.each(bar))))

    return Agreement(weight, branches, promising)


def ranked(agreement: np.ndarray, majority: np.ndarray, most: int) -> np.ndarray:
    """Predictors by nodes: each stand-in's rank from 0, or -1 if it is not kept. The earlier predictor wins a tie."""
    order = np.argsort(-np.round(agreement, 11), axis=0, kind="stable")
    rank = np.argsort(order, axis=0)
    return np.where((rank < most) & (agreement > majority + 1e-11), rank, -1)
