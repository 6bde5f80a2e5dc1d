"""Runs of codes that cover the bins a node wants. A run may go round past the end, to take in both tails."""

from dataclasses import dataclass

import numpy as np

from medtree_sql.tree.search.histogram import Histogram


@dataclass(frozen=True)
class Arcs:
    """For each item, `length` of the finest codes from `first` on, going round from the last code to 0."""

    size: int  # how many finest codes there are, a power of 2
    first: np.ndarray
    length: np.ndarray
    coarse: np.ndarray  # the lowest bits that the item's bins leave out

    @classmethod
    def holding(cls, histogram: Histogram, entries: np.ndarray, size: int, coarse: np.ndarray) -> Arcs:
        """By node, for entries of distinct bins. An arc leaves out the gap between them that holds the most rows."""
        wanted, rows = histogram.select(entries), histogram.stats[0]
        following = np.arange(1, len(wanted) + 1)
        last = wanted.starts + wanted.counts[wanted.occupied] - 1
        following[last] = wanted.starts
        onward = np.add.reduceat(rows, entries)  # from each entry up to the next
        onward[last] = 0
        onward[last] = (histogram.reduce(np.add, rows, 0) - wanted.reduce(np.add, onward, 0))[wanted.occupied]
        end = wanted.best(np.maximum(onward - wanted.stats[0], 0))[1]
        first = wanted.code[following[end]]
        bins = ((wanted.code[end] - first) % (size >> coarse) + 1) * (wanted.counts > 0)
        return cls(size, (first << coarse) % size, bins << coarse, coarse)

    @property
    def bins(self) -> np.ndarray:
        return self.length >> self.coarse

    def stretches(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Up to the last code and then from 0, by item: the first finest code, the one after the last, and a number.

        That number plus a bin's code is how many bins it lies past the start of its arc.
        """
        end, start = self.first + self.length, self.first >> self.coarse
        low, high = np.stack([self.first, np.zeros_like(end)]), np.stack([np.minimum(end, self.size), end - self.size])
        return low, high, np.stack([-start, (self.size >> self.coarse) - start])

    def along(self, histogram: Histogram) -> np.ndarray:
        """How many bins each entry lies past the start of its node's arc."""
        ahead = histogram.code - histogram.each(self.first >> self.coarse)
        return ahead & histogram.each((self.size >> self.coarse) - 1)
