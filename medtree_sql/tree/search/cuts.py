"""The best cut through entries that stand in order."""

from dataclasses import replace

import numpy as np

from medtree_sql.tree.search.ceilings import IsEnough, band_ceilings, promising_entries
from medtree_sql.tree.search.criteria import Criterion, Quadratic
from medtree_sql.tree.search.histogram import Histogram


class Cuts:
    """Each node's best `gain`, and the `last` entry before that cut. The lowest cut wins a tie."""

    def __init__(self, histogram: Histogram, criterion: Criterion, leaf_rows: int, binned: bool = False) -> None:
        self._histogram, self._criterion, self._leaf_rows = histogram, criterion, leaf_rows
        gains, lasts, first = list[np.ndarray](), list[np.ndarray](), 0
        self._ceilings: list[np.ndarray] = []
        for block in histogram.blocks():
            linear = replace(block, stats=criterion.linear(block.stats))
            left, whole, centre = (
                linear.running(),
                linear.each(linear.totals),
                linear.each(criterion.centre(linear.totals)),
            )
            right = whole - left
            gain = criterion.gain(left, right, centre)
            gain[np.minimum(left[0], right[0]) < leaf_rows - 0.5] = -np.inf
            best, last = linear.best(gain)
            gains.append(best)
            lasts.append(last + first)
            first += len(block)
            if binned and isinstance(criterion, Quadratic):
                self._ceilings.append(band_ceilings(block, criterion, left, whole, centre))
        self.gain, self.last = np.concatenate(gains), np.concatenate(lasts)

    def promising(self, is_enough: IsEnough) -> np.ndarray:
        """The entries within or beside which a cut could have enough gain."""
        histogram = self._histogram
        if not self._ceilings:
            return promising_entries(histogram, self._criterion, self._leaf_rows, is_enough)
        entries = np.flatnonzero(is_enough(np.concatenate(self._ceilings), histogram.node))
        if not len(entries):
            return entries
        rest = replace(histogram, low=None, high=None).around(entries)
        found = promising_entries(rest, self._criterion, self._leaf_rows, is_enough, rest.undivided)
        return entries[rest.undivided.searchsorted(found)]


class Present:
    """A histogram without its NULL entries, and the way back to all of them."""

    def __init__(self, histogram: Histogram) -> None:
        self._length = len(histogram)
        self._kept = np.flatnonzero(histogram.code) if histogram.nullable else None
        self.histogram = histogram if self._kept is None else histogram.select(self._kept)

    def among_all(self, entries: np.ndarray) -> np.ndarray:
        return entries if self._kept is None else self._kept[entries]

    def restore(self, values: np.ndarray, null: float) -> np.ndarray:
        if self._kept is None:
            return values
        restored = np.full(self._length, null, values.dtype)
        restored[self._kept] = values
        return restored
