"""Runs of codes that cover the bins a node wants. One comparison tests a run, even if it goes round past the end."""

from dataclasses import dataclass

import numpy as np

from medtree_sql.tree.search.histogram import Histogram


@dataclass(frozen=True)
class Arcs:
    """For each item, `length` codes from `first` on, going round from the last code to 0. `size` is a power of 2."""

    size: int
    first: np.ndarray
    length: np.ndarray

    @classmethod
    def holding(cls, histogram: Histogram, entries: np.ndarray) -> "Arcs":
        """By node, for entries of distinct codes. An arc leaves out the gap between them that holds the most rows."""
        wanted, rows = histogram.select(entries), histogram.stats[0]
        following = np.arange(1, len(wanted) + 1)
        last = wanted.starts + wanted.counts[wanted.occupied] - 1
        following[last] = wanted.starts
        onward = np.add.reduceat(rows, entries)  # from each entry up to the next
        onward[last] = 0
        onward[last] = (histogram.reduce(np.add, rows, 0) - wanted.reduce(np.add, onward, 0))[wanted.occupied]
        end = wanted.best(np.maximum(onward - wanted.stats[0], 0))[1]
        first = wanted.code[following[end]]
        return cls(histogram.size, first, ((wanted.code[end] - first) % histogram.size + 1) * (wanted.counts > 0))

    def finer(self, scale: int) -> "Arcs":
        """With each code divided into so many."""
        return Arcs(self.size * scale, self.first * scale, self.length * scale)

    def united(self, items: np.ndarray, starts: np.ndarray) -> "Arcs":
        """An arc that covers each run of these items, measured from the middle of what the longest leaves out."""
        first, length, counts = self.first[items], self.length[items], np.diff(starts, append=len(items))
        longest = np.maximum.reduceat(length * self.size + first, starts)
        opposite = longest % self.size + (longest // self.size + self.size) // 2
        ahead = (first - np.repeat(opposite, counts)) % self.size
        low = np.minimum.reduceat(ahead, starts)
        high = np.maximum.reduceat(ahead + length, starts)
        return Arcs(self.size, (opposite + low) % self.size, np.minimum(high - low, self.size))

    def covered(self, histogram: Histogram) -> np.ndarray:
        """The entries on the arcs of their nodes."""
        ahead = (histogram.code - histogram.each(self.first)) & (self.size - 1)
        return np.flatnonzero(ahead < histogram.each(self.length))
