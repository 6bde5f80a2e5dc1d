"""Sums by node and by the value of one predictor, kept only where there are rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

# Scores this close, relatively, are a tie: sums differ by less when added in another order.
TIE = 1e-9
# With more possible keys than this to each that occurs, sorting or searching them beats a table of them all.
_SPARSE = 16


def distinct(keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct keys, all below `size`, and where each key stands among them."""
    if size > _SPARSE * len(keys) + 4096:
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(size, bool)
    seen[keys] = True
    found = np.flatnonzero(seen)
    rank = np.empty(size, np.intp)
    rank[found] = np.arange(len(found))
    return found, rank[keys]


def sums_at(
    keys: np.ndarray, size: int, add_up: Callable[[np.ndarray, int], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys, all below `size`, that have rows, and their sums. `add_up` takes an index and its size."""
    found, index = distinct(keys, size) if size > 2 * len(keys) else (None, keys)
    sums = add_up(index, size if found is None else len(found))
    kept = np.flatnonzero(sums[0] > 0.5)
    return kept if found is None else found[kept], sums if len(kept) == sums.shape[1] else sums.take(kept, axis=1)


def sum_by(index: np.ndarray, stats: np.ndarray | list[np.ndarray], size: int) -> np.ndarray:
    sums = np.zeros((len(stats), size))
    for row, values in zip(sums, stats, strict=True):
        np.add.at(row, index, values.astype(float, copy=False))
    return sums


def ranks(chosen: np.ndarray) -> np.ndarray:
    """Number the chosen items from 0, and give the others -1."""
    return np.where(chosen, np.cumsum(chosen) - 1, -1)


def runs(lengths: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The places of the items of the chosen runs, where runs of these lengths stand one after another."""
    counts, firsts = lengths[chosen], (np.cumsum(lengths) - lengths)[chosen]
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


@dataclass(frozen=True)
class Histogram:
    """Entries sorted by node, then by code. `stats` has a row for each statistic, the count of rows first."""

    nodes: int
    size: int  # codes are below this
    nullable: bool  # whether code 0 means NULL
    node: np.ndarray
    code: np.ndarray
    stats: np.ndarray
    # A fine-grained predictor's entries are ranges of values, several of which may share a code. The bounds are
    # infinite until the range is looked into, and NaN if it never will be.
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
        running, starts = self.stats.copy(), self.starts
        # A row at a time, since along an axis NumPy is slower and keeps other threads waiting.
        for sums, totals in zip(running, self.totals, strict=True):
            firsts = sums[starts]
            sums[starts[1:]] -= totals[self.occupied[:-1]]
            np.cumsum(sums, out=sums)
            if (drift := sums[starts] - firsts).any():
                sums -= np.repeat(drift, self.counts[self.occupied])
        return running

    @property
    def is_null(self) -> np.ndarray:
        return self.code == (0 if self.nullable else -1)

    @property
    def is_undivided(self) -> np.ndarray:
        """For each range, whether it may hold several values."""
        assert self.low is not None and self.high is not None
        return self.low < self.high

    @property
    def undivided(self) -> np.ndarray:
        return np.flatnonzero(self.is_undivided)

    def reduce(self, how: np.ufunc, values: np.ndarray, empty: float) -> np.ndarray:
        """Per-entry values to per-node values."""
        result = np.full((*values.shape[:-1], self.nodes), empty, dtype=values.dtype)
        if len(self):
            for into, row in zip(result.reshape(-1, self.nodes), values.reshape(-1, len(self)), strict=True):
                into[self.occupied] = how.reduceat(row, self.starts)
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
        return runs(self.counts, nodes)

    def of_nodes(self, nodes: np.ndarray) -> "Histogram":
        """These nodes, in this order, numbered from 0."""
        if len(nodes) == self.nodes and np.array_equal(nodes, np.arange(self.nodes)):
            return self
        node = np.repeat(np.arange(len(nodes)), self.counts[nodes])
        return replace(self.select(self.entries_of(nodes)), nodes=len(nodes), node=node)

    def _find(self, part: "Histogram", node: np.ndarray) -> np.ndarray:
        """Our entry for each of `part`, which sums some of our rows. `node` is our node for each of its nodes."""
        ours, theirs = self.node * self.size + self.code, part.each(node * self.size) + part.code
        if self.nodes * self.size > _SPARSE * len(self):
            return np.searchsorted(ours, theirs)
        entry = np.empty(self.nodes * self.size, np.int32)
        entry[ours] = np.arange(len(self), dtype=np.int32)
        return entry[theirs].astype(np.intp)

    def aligned(self, part: "Histogram", node: np.ndarray) -> np.ndarray:
        """The sums of `part`, entry for entry with ours."""
        return sum_by(self._find(part, node), part.stats, len(self))

    def children(self, part: "Histogram", node: np.ndarray, of_part: np.ndarray, of_rest: np.ndarray) -> "Histogram":
        """The nodes of `part` that `of_part` marks, then what it leaves of those of ours that `of_rest` marks."""
        rest = self.aligned(part, node)
        np.subtract(self.stats, rest, out=rest)
        first, second = np.flatnonzero(part.each(of_part)), np.flatnonzero((rest[0] > 0.5) & self.each(of_rest))
        length, at = len(first) + len(second), len(first)
        node, code, stats = np.empty(length, np.intp), np.empty(length, np.intp), np.empty((len(rest), length))
        # Most of a fit's sums pass through here, so each is copied only once.
        sources = zip(
            (part.each(ranks(of_part)), part.code, *part.stats),
            (self.each(ranks(of_rest) + of_part.sum()), self.code, *rest),
            strict=True,
        )
        for into, (theirs, ours) in zip((node, code, *stats), sources, strict=True):
            theirs.take(first, out=into[:at], mode="clip")
            ours.take(second, out=into[at:], mode="clip")
        return Histogram(int(of_part.sum() + of_rest.sum()), self.size, self.nullable, node, code, stats)

    def then(self, *others: "Histogram") -> "Histogram":
        """Our nodes followed by the others'."""
        parts = self, *others
        ends = np.cumsum([part.nodes for part in parts])
        node = np.concatenate([part.node + (end - part.nodes) for part, end in zip(parts, ends, strict=True)])
        code, stats = np.concatenate([part.code for part in parts]), np.hstack([part.stats for part in parts])
        return Histogram(int(ends[-1]), max(part.size for part in parts), self.nullable, node, code, stats)

    def coarsened(self, size: int) -> "Histogram":
        """With the lowest bits of the codes dropped, to leave so many."""
        coarse = replace(self, size=size, code=self.code >> (self.size.bit_length() - size.bit_length()))
        begins = np.ones(len(self), bool)
        np.not_equal(coarse.code[1:], coarse.code[:-1], out=begins[1:])
        begins[self.starts] = True
        starts = np.flatnonzero(begins)
        stats = sum_by(np.cumsum(begins) - 1, self.stats, len(starts))
        return replace(coarse, node=self.node[starts], code=coarse.code[starts], stats=stats)

    def around(self, entries: np.ndarray) -> "Histogram":
        """These entries and NULL's as they are, and the runs between them added up. Only these get a range."""
        is_kept = np.zeros(len(self), bool)
        is_kept[entries] = True
        is_kept &= ~self.is_null
        alone = is_kept | self.is_null
        begins = alone.copy()
        begins[1:] |= alone[:-1]
        begins[self.starts] = True
        starts = np.flatnonzero(begins)
        high = np.where(is_kept[starts], np.inf, np.nan)
        stats = np.add.reduceat(self.stats, starts, axis=1)
        return Histogram(self.nodes, self.size, self.nullable, self.node[starts], self.code[starts], stats, -high, high)

    def divided(self, entries: np.ndarray, parts: np.ndarray) -> tuple["Histogram", np.ndarray]:
        """With each of these entries repeated for each of its parts, and where to fill those copies in."""
        copies, is_new = np.ones(len(self), np.intp), np.zeros(len(self), bool)
        copies[entries], is_new[entries] = parts, True
        origin = np.repeat(np.arange(len(self)), copies)
        return self.select(origin), np.flatnonzero(is_new[origin])

    def gathered(self, nodes: np.ndarray, into: np.ndarray, count: int, less: "Histogram | None" = None) -> "Histogram":
        """Add each of these nodes, which may repeat, to the one among `count` that `into` names, less `less`."""
        entries = self.entries_of(nodes)
        keys = np.empty(len(entries) + len(less or ()), np.intp)
        np.add(np.repeat(into * self.size, self.counts[nodes]), self.code[entries], out=keys[: len(entries)])
        if less:
            np.add(less.node * self.size, less.code, out=keys[len(entries) :])

        def add_up(index: np.ndarray, size: int) -> np.ndarray:
            sums = np.zeros((len(self.stats), size))
            for row, values in enumerate(self.stats):
                np.add.at(sums[row], index[: len(entries)], values[entries])
                if less:
                    np.subtract.at(sums[row], index[len(entries) :], less.stats[row])
            return sums

        keys, stats = sums_at(keys, count * self.size, add_up)
        node = keys // self.size
        return Histogram(count, self.size, self.nullable, node, keys - node * self.size, stats)
