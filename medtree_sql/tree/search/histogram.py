"""Sums by node and by the value of one predictor, kept only where there are rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

# Scores this close, relatively, are a tie: sums differ by less when added in another order.
TIE = 1e-9


def distinct(keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct keys, all below `size`, and where each key stands among them."""
    if size > 16 * len(keys) + 4096:
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(size, bool)
    seen[keys] = True
    found = np.flatnonzero(seen)
    rank = np.empty(size, np.intp)
    rank[found] = np.arange(len(found))
    return found, rank[keys]


def sum_by(index: np.ndarray, stats: np.ndarray | list[np.ndarray], size: int) -> np.ndarray:
    sums = np.empty((len(stats), size))
    for row, values in enumerate(stats):
        sums[row] = np.bincount(index, values, size)
    return sums


def ranks(chosen: np.ndarray) -> np.ndarray:
    """Number the chosen items from 0, and give the others -1."""
    return np.where(chosen, np.cumsum(chosen) - 1, -1)


@dataclass(frozen=True)
class Histogram:
    """Entries sorted by node, then by code. `stats` has a row for each statistic, the count of rows first."""

    nodes: int
    size: int  # codes are below this
    nullable: bool  # whether code 0 means NULL
    node: np.ndarray
    code: np.ndarray
    stats: np.ndarray
    # A fine-grained predictor's entries are ranges of values, NaN until looked into. Several may share a code.
    low: np.ndarray | None = None
    high: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.node)

    @cached_property
    def counts(self) -> np.ndarray:
        """Entries per node."""
        return np.bincount(self.node, minlength=self.nodes)

    @cached_property
    def occupied(self) -> np.ndarray:
        return np.flatnonzero(self.counts)

    @cached_property
    def starts(self) -> np.ndarray:
        """The first entry of each occupied node."""
        return (np.cumsum(self.counts) - self.counts)[self.occupied]

    @cached_property
    def totals(self) -> np.ndarray:
        return self.reduce(np.add, self.stats, 0.0)

    @cached_property
    def running(self) -> np.ndarray:
        """Each entry's sums with those before it in its node."""
        # Restarting near zero at each node keeps a large node's rounding error out of the small ones after it.
        running = self.stats.copy()
        running[:, self.starts[1:]] -= self.totals[:, self.occupied[:-1]]
        np.cumsum(running, axis=1, out=running)
        drift = running[:, self.starts] - self.stats[:, self.starts]
        for row in np.flatnonzero(drift.any(axis=1)):
            running[row] -= np.repeat(drift[row], self.counts[self.occupied])
        return running

    @property
    def is_null(self) -> np.ndarray:
        return self.code == (0 if self.nullable else -1)

    def reduce(self, how: np.ufunc, values: np.ndarray, empty: float) -> np.ndarray:
        """Per-entry values to per-node values."""
        result = np.full((*values.shape[:-1], self.nodes), empty, dtype=values.dtype)
        if len(self):
            result[..., self.occupied] = how.reduceat(values, self.starts, axis=-1)
        return result

    def each(self, values: np.ndarray) -> np.ndarray:
        """Per-node values to per-entry values."""
        return np.repeat(values, self.counts, axis=-1)

    def best(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each node's highest score, and the first entry that ties with it. Scores are -inf or not negative."""
        highest = self.reduce(np.maximum, scores, -np.inf)
        tied = np.flatnonzero(scores >= self.each(highest * (1 - TIE)))[::-1]
        first = np.zeros(self.nodes, np.intp)
        first[self.node[tied]] = tied
        return highest, first

    def select(self, entries: np.ndarray) -> "Histogram":
        """These entries, which must keep their nodes in order."""
        low, high = (None if bound is None else bound[entries] for bound in (self.low, self.high))
        stats = self.stats.take(entries, axis=1)
        return Histogram(self.nodes, self.size, self.nullable, self.node[entries], self.code[entries], stats, low, high)

    def entries_of(self, nodes: np.ndarray) -> np.ndarray:
        counts = self.counts[nodes]
        firsts = (np.cumsum(self.counts) - self.counts)[nodes]
        return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())

    def of_nodes(self, nodes: np.ndarray) -> "Histogram":
        """These nodes, in this order, numbered from 0."""
        if len(nodes) == self.nodes and np.array_equal(nodes, np.arange(self.nodes)):
            return self
        node = np.repeat(np.arange(len(nodes)), self.counts[nodes])
        return replace(self.select(self.entries_of(nodes)), nodes=len(nodes), node=node)

    def aligned(self, part: "Histogram", node: np.ndarray) -> np.ndarray:
        """The sums of some of our rows, entry for entry with ours. `node` is our node of each entry of `part`."""
        where = np.searchsorted(self.node * self.size + self.code, node * self.size + part.code)
        return sum_by(where, part.stats, len(self))

    def minus(self, part: "Histogram", node: np.ndarray) -> "Histogram":
        rest = self.stats - self.aligned(part, node)
        return replace(self, stats=rest).select(np.flatnonzero(rest[0] > 0.5))

    def then(self, other: "Histogram") -> "Histogram":
        """Our nodes followed by the other's."""
        return replace(
            self,
            nodes=self.nodes + other.nodes,
            node=np.concatenate([self.node, other.node + self.nodes]),
            code=np.concatenate([self.code, other.code]),
            stats=np.concatenate([self.stats, other.stats], axis=1),
        )

    def merged(self, into: np.ndarray, nodes: int) -> "Histogram":
        """Add each node to the one that `into` names."""
        keys, index = distinct(into[self.node] * self.size + self.code, nodes * self.size)
        node, code = np.divmod(keys, self.size)
        return Histogram(nodes, self.size, self.nullable, node, code, sum_by(index, self.stats, len(keys)))
