"""How a predictor's values stand as small integers while trees grow, and how splits of those become rules."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from medtree_sql.tree.forest import Feature
from medtree_sql.tree.nodes import Split
from medtree_sql.tree.search.histogram import Histogram
from medtree_sql.tree.search.rule import UNPLACED, Scale

_DAY = 86_400.0
# Of a binned number's finest code. Sums are taken by its highest bits: the smaller the nodes, the fewer.
GRID_BITS = 15


@dataclass(frozen=True)
class Splits:
    """Splits of several nodes on one predictor."""

    feature: int
    node: np.ndarray
    table: np.ndarray  # nodes by codes, or by sides of the threshold: the branch, or UNPLACED
    threshold: np.ndarray | None = None

    @property
    def is_partial(self) -> np.ndarray:
        """For each split, whether there is a code that it cannot place."""
        return (self.table == UNPLACED).any(axis=1)

    def select(self, rows: np.ndarray) -> Splits:
        threshold = None if self.threshold is None else self.threshold[rows]
        return Splits(self.feature, self.node[rows], self.table[rows], threshold)

    def renumbered(self, number: np.ndarray) -> Splits:
        """With each node's new number; those with -1 are dropped."""
        kept = self.select(np.flatnonzero(number[self.node] >= 0))
        return replace(kept, node=number[kept.node])


def between(low: np.ndarray, high: np.ndarray, is_date: bool) -> np.ndarray:
    """Thresholds above each low value and at most its high neighbour."""
    middle = (low + high) / 2
    if is_date:
        # A rule shows a day if it parts days, and else a second. No value that was seen changes sides.
        unit = np.where((low % _DAY == 0) & (high % _DAY == 0), _DAY, 1.0)
        return np.minimum(np.ceil(middle / unit) * unit, high)
    return np.where(middle > low, middle, high)


@dataclass(frozen=True)
class Coding(ABC):
    scale: ClassVar[Scale]
    index: int
    feature: Feature
    nullable: bool  # if so, NULL is code 0 and the others move up

    @property
    @abstractmethod
    def count(self) -> int:
        """The codes besides NULL's."""

    @property
    def size(self) -> int:
        return max(self.count + self.nullable, 1)

    def splits(self, histogram: Histogram, branch: np.ndarray) -> Splits:
        """From the branch of every entry of the nodes that split here."""
        nodes = histogram.occupied
        table = np.full((len(nodes), self.size), UNPLACED, np.int16 if self.size < 2**15 else np.int32)
        table[np.repeat(np.arange(len(nodes)), histogram.counts[nodes]), histogram.code] = branch
        return Splits(self.index, nodes, table)

    @abstractmethod
    def rules(self, splits: Splits, groups: np.ndarray) -> list[Split]:
        """The splits in the source's own terms. `groups` has the group of each."""

    def _null_branches(self, splits: Splits) -> list[int | None]:
        return [branch if self.nullable and branch != UNPLACED else None for branch in splits.table[:, 0].tolist()]


@dataclass(frozen=True)
class Levels(Coding):
    scale = "codes"
    levels: tuple[str, ...]

    @property
    def count(self) -> int:
        return len(self.levels)

    def rules(self, splits: Splits, groups: np.ndarray) -> list[Split]:
        rules, known, spellings = [], dict[bytes, Split](), np.array(self.levels, object)
        for row, null_branch in zip(splits.table, self._null_branches(splits), strict=True):
            if (key := row.tobytes()) not in known:
                order = np.argsort(row[self.nullable :], kind="stable")
                ends = np.searchsorted(row[self.nullable :][order], np.arange(max(row.max() + 1, 2) + 1)).tolist()
                ordered = spellings[order[ends[0] :]].tolist()
                levels = tuple(tuple(ordered[start - ends[0] : end - ends[0]]) for start, end in pairwise(ends))
                known[key] = Split(self.feature.name, levels=levels, null_branch=null_branch)
            rules.append(known[key])
        return rules


@dataclass(frozen=True)
class Bands(Coding):
    scale = "bands"
    edges: np.ndarray  # groups by cut points, padded with infinity; one row if all groups share them

    @property
    def count(self) -> int:
        return self.edges.shape[1] + 1

    def splits(self, histogram: Histogram, branch: np.ndarray) -> Splits:
        splits = super().splits(histogram, branch)
        bands = splits.table[:, self.nullable :]
        # A band with no rows in the node goes with the next one up, or at the top with the one below.
        for step in (-1, 1):
            ordered = bands[:, ::step]
            for band in range(1, self.count):
                ordered[:, band] = np.where(ordered[:, band] == UNPLACED, ordered[:, band - 1], ordered[:, band])
        return splits

    def rules(self, splits: Splits, groups: np.ndarray) -> list[Split]:
        rules = []
        for row, group, null_branch in zip(splits.table, groups, self._null_branches(splits), strict=True):
            bands, edges = row[self.nullable :], self.edges[group % len(self.edges)]
            changes = np.flatnonzero(bands[1:] != bands[:-1])
            kept = (int(bands[0]), *bands[changes + 1].tolist())
            rules.append(Split(self.feature.name, tuple(edges[changes].tolist()), kept, null_branch=null_branch))
        return rules


class Ordered(Coding):
    """A number that may be cut between any two of its values. Its tables have NULL and the two sides, not codes."""

    @abstractmethod
    def _bounds(self, histogram: Histogram, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The greatest value of each entry, and the least of the next."""

    def splits(self, histogram: Histogram, branch: np.ndarray) -> Splits:
        nodes, null = histogram.occupied, histogram.is_null
        first, last = histogram.starts + null[histogram.starts], histogram.starts + histogram.counts[nodes] - 1
        cut = np.flatnonzero((branch[1:] != branch[:-1]) & (histogram.node[1:] == histogram.node[:-1]) & ~null[:-1])
        # A split of the missing from the rest has no threshold.
        threshold = np.full(len(nodes), np.finfo(float).max)
        threshold[branch[first] != branch[last]] = between(*self._bounds(histogram, cut), self.feature.type == "date")
        missing = [np.where(null[histogram.starts], branch[histogram.starts], UNPLACED)] * self.nullable
        table = np.column_stack([*missing, branch[first], branch[last]])
        return Splits(self.index, nodes, table, threshold)

    def rules(self, splits: Splits, groups: np.ndarray) -> list[Split]:
        assert splits.threshold is not None
        sides = splits.table[:, [int(self.nullable), -1]].tolist()
        return [
            Split(self.feature.name, (cut,), (below, above), (), null)
            if below != above
            else Split(self.feature.name, (), (below,), (), null)
            for cut, (below, above), null in zip(
                splits.threshold.tolist(), sides, self._null_branches(splits), strict=True
            )
        ]


@dataclass(frozen=True)
class Values(Ordered):
    """A code for each value."""

    scale = "values"
    values: np.ndarray

    @property
    def count(self) -> int:
        return len(self.values)

    def _bounds(self, histogram: Histogram, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tuple(self.values[histogram.code[entries + step] - self.nullable] for step in (0, 1))

    def by_code(self, table: np.ndarray, threshold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct tables by code that these splits make, and which is each one's."""
        keys = np.column_stack([np.searchsorted(self.values, threshold), table])
        _, first, inverse = np.unique(np.ravel_multi_index(keys.T, keys.max(axis=0) + 1), True, True)
        sides = np.where(self.values >= threshold[first, None], table[first, -1:], table[first, -2:-1])
        return np.hstack([table[first, : self.nullable], sides]), inverse


@dataclass(frozen=True)
class Grid(Ordered):
    """Bins that are narrowest at the centre, where rows crowd and most cuts fall, and widen without end from there.

    A value at `d` from the centre has the finest code `offset + factor * d / (reach + |d|)`, rounded down.
    """

    scale = "bins"
    centre: float
    reach: float
    offset: float
    factor: float
    least: float
    greatest: float
    has_ties: bool  # values repeat so often that a finest code mostly holds just one
    bits: int = GRID_BITS  # the highest of the finest code's, which are in use

    @property
    def count(self) -> int:
        return (1 << self.bits) - self.nullable

    def edge(self, code: np.ndarray) -> np.ndarray:
        """About where the values of these finest codes begin."""
        share = (code - self.offset) / self.factor
        return np.clip(
            self.centre + self.reach * share / np.maximum(1 - np.abs(share), 1e-60), self.least, self.greatest
        )

    def _bounds(self, histogram: Histogram, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert histogram.low is not None and histogram.high is not None
        low, high = histogram.high[entries], histogram.low[entries + 1]
        assert math.isfinite((low + high).sum()), "the bins beside a chosen cut must have been looked into"
        return low, high
