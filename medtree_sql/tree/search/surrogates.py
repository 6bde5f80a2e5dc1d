"""Splits that stand in for a node's own, where a row lacks its predictor.

The histograms here have three statistics: the rows that the node's split placed, and their weight on the left and on
the right. Rows that it could not place still have entries, so that a threshold falls between true neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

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
    histogram, first = present.histogram, 0
    parts: list[tuple[np.ndarray, ...]] = []
    for block in histogram.blocks():
        inside, left, right = block.stats
        rows, lead = replace(block, stats=np.stack([inside, left - right])).running()
        above, half = block.each(block.totals[0]) - rows, block.each(block.totals[1:].sum(axis=0) / 2)
        # Sending the lower values left agrees with `lead` more than half the weight, and right with as much less.
        lead += block.each((block.totals[2] - block.totals[1]) / 2)
        weight, last = block.best(np.where(np.minimum(rows, above) > _ROWS_EACH_SIDE - 0.5, half + abs(lead), -np.inf))
        ceiling = half + np.maximum(lead + right, left - lead)
        ceiling[np.minimum(rows, above + inside) < _ROWS_EACH_SIDE - 0.5] = -np.inf
        parts.append((weight, last + first, np.append(lead, 0)[last] < 0, ceiling))
        first += len(block)
    weight, last, is_crossed, ceiling = map(np.concatenate, zip(*parts, strict=True))

    def branches(entries: np.ndarray) -> np.ndarray:
        branch = (np.arange(len(histogram)) > histogram.each(last)) ^ histogram.each(is_crossed)
        return present.restore(branch.astype(np.intp), UNPLACED)[entries]

    def promising(bar: np.ndarray) -> np.ndarray:
        return present.among_all(np.flatnonzero(ceiling >= histogram.each(bar)))

    return Agreement(weight, branches, promising)


def ranked(agreement: np.ndarray, majority: np.ndarray, most: int) -> np.ndarray:
    """Predictors by nodes: each stand-in's rank from 0, or -1 if it is not kept. The earlier predictor wins a tie."""
    order = np.argsort(-np.round(agreement, 11), axis=0, kind="stable")
    rank = np.argsort(order, axis=0)
    return np.where((rank < most) & (agreement > majority + 1e-11), rank, -1)
