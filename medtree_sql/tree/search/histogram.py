"""Sums by node and by the value of one predictor, kept only where there are rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

# Scores this close, relatively, are a tie: sums differ by less when added in another order.
TIE = 1e-9
# With more possible keys than this to each that occurs, sorting or searching them beats a table of them all.
_SPARSE = 16
_BLOCK = 30_000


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


def distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique(axis=0, return_inverse=True) for 32-bit numbers, but several times faster."""
    least, number, size = table.min(), np.zeros(len(table), np.int64), 1
    span = int(table.max()) - int(least) + 1
    for column in table.T:
        if size * span >= 2**63:
            found, number = distinct(number, size)
            size = len(found)
        number, size = number * span + column - least, size * span
    found, inverse = distinct(number, size)
    example = np.empty(len(found), np.intp)
    example[inverse] = np.arange(len(table))
    return table[example], inverse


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
    places = np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    places += np.arange(len(places))
    return places


def _counts(items: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """How many items lie from each bound up to the next. They must stand in that order."""
    ends = items.searchsorted(bounds)
    return ends[1:] - ends[:-1]


@dataclass(frozen=True)
class Histogram:
    """Entries sorted by node, then by code. `stats` has a row for each statistic, the count of rows first."""

    size: int  # codes are below this
    nullable: bool  # whether code 0 means NULL
    counts: np.ndarray  # entries per node
    code: np.ndarray
    stats: np.ndarray
    # A fine-grained predictor's entries are ranges of values, several of which may share a code. The bounds are
    # infinite until the range is looked into, and NaN if it never will be.
    low: np.ndarray | None = None
    high: np.ndarray | None = None

    @classmethod
    def keyed(cls, size: int, nullable: bool, steps: np.ndarray, keys: np.ndarray, stats: np.ndarray) -> Histogram:
        """From sorted keys, each a code plus its node's step. One more step ends the last node."""
        counts = _counts(keys, steps)
        return cls(size, nullable, counts, keys - np.repeat(steps[:-1], counts), stats)

    def __len__(self) -> int:
        return len(self.code)

    @property
    def nodes(self) -> int:
        return len(self.counts)

    @cached_property
    def node(self) -> np.ndarray:
        return self.each(np.arange(self.nodes))

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where each node's entries begin, and where the last one's end."""
        return np.concatenate([[0], self.counts.cumsum()])

    @cached_property
    def occupied(self) -> np.ndarray:
        return self.counts.nonzero()[0]

    @cached_property
    def starts(self) -> np.ndarray:
        """The first entry of each occupied node."""
        return self.bounds[self.occupied]

    @cached_property
    def totals(self) -> np.ndarray:
        return self.reduce(np.add, self.stats, 0.0)

    def running(self) -> np.ndarray:
        """Each entry's sums with those before it in its node."""
        running, starts = np.empty_like(self.stats), self.starts
        # A row at a time, since along an axis NumPy is slower and keeps other threads waiting.
        for row, (into, values, totals) in enumerate(zip(running, self.stats, self.totals, strict=True)):
            # Counts are whole, and NumPy runs through integers ten times faster.
            sums = values.astype(float if row else np.int64)
            # Restarting near zero at each node keeps a large node's rounding error out of the small ones after it.
            sums[starts[1:]] -= totals[self.occupied[:-1]].astype(sums.dtype)
            into[:] = sums.cumsum(out=sums)
            if (drift := into[starts] - values[starts]).any():
                into -= drift.repeat(self.counts[self.occupied])
        return running

    def blocks(self) -> Iterator[Histogram]:
        """Runs of nodes, each small enough that the arrays of a search stay in the processor's cache."""
        firsts = np.unique(self.bounds.searchsorted(np.arange(_BLOCK, len(self) - _BLOCK, _BLOCK)))
        for first, last in pairwise([0, *firsts[firsts < self.nodes].tolist(), self.nodes]):
            entries = slice(self.bounds[first], self.bounds[last])
            yield Histogram(
                self.size, self.nullable, self.counts[first:last], self.code[entries], self.stats[:, entries]
            )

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
        return values.repeat(self.counts, axis=-1)

    def best(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each node's highest score, and the first entry that ties with it. Scores are -inf or not negative."""
        highest = self.reduce(np.maximum, scores, -np.inf)
        tied = (scores >= self.each(highest * (1 - TIE))).nonzero()[0]
        return highest, np.append(tied, 0)[tied.searchsorted(self.bounds[:-1])]

    def select(self, entries: np.ndarray) -> Histogram:
        """These entries, which must keep their nodes in order."""
        return self._taken(entries, _counts(entries, self.bounds))

    def _taken(self, entries: np.ndarray, counts: np.ndarray) -> Histogram:
        low, high = (None if bound is None else bound[entries] for bound in (self.low, self.high))
        return Histogram(self.size, self.nullable, counts, self.code[entries], self.stats.take(entries, 1), low, high)

    def entries_of(self, nodes: np.ndarray) -> np.ndarray:
        return runs(self.counts, nodes)

    def of_nodes(self, nodes: np.ndarray) -> Histogram:
        """These nodes, in this order, numbered from 0."""
        if len(nodes) == self.nodes and np.array_equal(nodes, np.arange(self.nodes)):
            return self
        return self._taken(self.entries_of(nodes), self.counts[nodes])

    def _keys(self, node: np.ndarray) -> np.ndarray:
        """A number for each entry's code and node, given a number for each node."""
        keys = self.each(node * self.size)
        keys += self.code
        return keys

    def _find(self, part: Histogram, node: np.ndarray) -> np.ndarray:
        """Our entry for each of `part`, which sums some of our rows. `node` is our node for each of its nodes."""
        ours, theirs = self._keys(np.arange(self.nodes)), part._keys(node)
        if self.nodes * self.size > _SPARSE * len(self):
            return np.searchsorted(ours, theirs)
        entry = np.empty(self.nodes * self.size, np.int32)
        entry[ours] = np.arange(len(self), dtype=np.int32)
        return entry.take(theirs).astype(np.intp)

    def aligned(self, part: Histogram, node: np.ndarray) -> np.ndarray:
        """The sums of `part`, entry for entry with ours."""
        return sum_by(self._find(part, node), part.stats, len(self))

    def children(self, part: Histogram, node: np.ndarray, of_part: np.ndarray, of_rest: np.ndarray) -> Histogram:
        """The nodes of `part` that `of_part` marks, then what it leaves of those of ours that `of_rest` marks."""
        rest, entries = self.stats.copy(), self._find(part, node)
        for sums, theirs in zip(rest, part.stats, strict=True):
            np.subtract.at(sums, entries, theirs)
        first, second = np.flatnonzero(part.each(of_part)), np.flatnonzero((rest[0] > 0.5) & self.each(of_rest))
        length, at = len(first) + len(second), len(first)
        code, stats = np.empty(length, np.intp), np.empty((len(rest), length))
        # Most of a fit's sums pass through here, so each is copied only once.
        for into, theirs, ours in zip((code, *stats), (part.code, *part.stats), (self.code, *rest), strict=True):
            theirs.take(first, out=into[:at], mode="clip")
            ours.take(second, out=into[at:], mode="clip")
        counts = np.concatenate([part.counts[of_part], _counts(second, self.bounds)[of_rest]])
        return Histogram(self.size, self.nullable, counts, code, stats)

    def then(self, *others: Histogram) -> Histogram:
        """Our nodes followed by the others'."""
        parts = self, *others
        arrays = (np.hstack(arrays) for arrays in zip(*((p.counts, p.code, p.stats) for p in parts), strict=True))
        return Histogram(max(part.size for part in parts), self.nullable, *arrays)

    def coarsened(self, size: int) -> Histogram:
        """With the lowest bits of the codes dropped, to leave so many."""
        code = self.code >> (self.size.bit_length() - size.bit_length())
        begins = np.ones(len(self), bool)
        np.not_equal(code[1:], code[:-1], out=begins[1:])
        begins[self.starts] = True
        starts = np.flatnonzero(begins)
        stats = sum_by(np.cumsum(begins.astype(np.intp)) - 1, self.stats, len(starts))
        return Histogram(size, self.nullable, _counts(starts, self.bounds), code[starts], stats)

    def around(self, entries: np.ndarray) -> Histogram:
        """These entries and NULL's as they are, and the runs between them added up. Only these have a range."""
        is_kept = np.zeros(len(self), bool)
        is_kept[entries] = True
        is_kept &= ~self.is_null
        alone = is_kept | self.is_null
        begins = alone.copy()
        begins[1:] |= alone[:-1]
        begins[self.starts] = True
        starts = np.flatnonzero(begins)
        bounds = (-np.inf, np.inf) if self.low is None or self.high is None else (self.low[starts], self.high[starts])
        low, high = (np.where(is_kept[starts], bound, np.nan) for bound in bounds)
        stats = np.add.reduceat(self.stats, starts, axis=1)
        return Histogram(self.size, self.nullable, _counts(starts, self.bounds), self.code[starts], stats, low, high)

    def divided(self, entries: np.ndarray, parts: np.ndarray) -> tuple[Histogram, np.ndarray]:
        """With each of these entries repeated for each of its parts, and where to fill those copies in."""
        copies, is_new = np.ones(len(self), np.intp), np.zeros(len(self), bool)
        copies[entries], is_new[entries] = parts, True
        origin = np.repeat(np.arange(len(self)), copies)
        return self.select(origin), np.flatnonzero(is_new[origin])

    def gathered(self, nodes: np.ndarray, into: np.ndarray, count: int, less: Histogram | None = None) -> Histogram:
        """Add each of these nodes, which may repeat, to the one among `count` that `into` names, less `less`."""
        entries = self.entries_of(nodes)
        keys = np.empty(len(entries) + len(less or ()), np.intp)
        self.code.take(entries, out=keys[: len(entries)], mode="clip")
        keys[: len(entries)] += np.repeat(into * self.size, self.counts[nodes])
        if less:
            keys[len(entries) :] = less._keys(np.arange(less.nodes))

        def add_up(index: np.ndarray, size: int) -> np.ndarray:
            sums = np.zeros((len(self.stats), size))
            for row, values in enumerate(self.stats):
                np.add.at(sums[row], index[: len(entries)], values.take(entries))
                if less:
                    np.subtract.at(sums[row], index[len(entries) :], less.stats[row])
            return sums

        steps = np.arange(count + 1) * self.size
        return Histogram.keyed(self.size, self.nullable, steps, *sums_at(keys, count * self.size, add_up))
