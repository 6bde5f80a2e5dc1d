"""Finding the surrogates of splits, from the sums that their children need anyway."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.training.candidates import Whereabouts
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.placement import Placed
from medtree_sql.training.recount import recount
from medtree_sql.training.zoom import Entries, Histograms, Zoom
from medtree_sql.tree.codings import Ordered, Splits
from medtree_sql.tree.search.criteria import Criterion
from medtree_sql.tree.search.histogram import TIE, Histogram
from medtree_sql.tree.search.surrogates import Agreement, best_surrogate, ranked

LEFT, RIGHT, PENDING = range(3)


@dataclass(frozen=True)
class StandIns:
    """Several nodes' surrogates on one predictor."""

    splits: Splits
    rank: np.ndarray
    agreement: np.ndarray
    adjusted: np.ndarray


def by_rank(stand_ins: list[StandIns], number: np.ndarray) -> list[list[Splits]]:
    """Their tests, with each node's new number; those with -1 are dropped."""
    tests = defaultdict[int, list[Splits]](list)
    for batch in stand_ins:
        rows = np.flatnonzero(number[batch.splits.node] >= 0)
        for rank in set(batch.rank[rows].tolist()):
            tests[rank].append(batch.splits.select(rows[batch.rank[rows] == rank]).renumbered(number))
    return [tests[rank] for rank in range(len(tests))]


def sides(
    criterion: Criterion, parent: Histogram, scanned: Histogram, slots: int, scanned_is_left: np.ndarray
) -> Histogram:
    """A parent's entries as the surrogate search takes them. It has `slots` in `scanned`: a child, then any pending."""
    rows, weight, theirs = parent.stats[0], criterion.weight(parent.stats), criterion.weight(scanned.stats)
    owner, slot = np.divmod(np.arange(scanned.nodes), slots)
    is_pending = scanned.each(slot > 0)
    parts = [theirs * ~is_pending, scanned.stats[0] * is_pending, theirs * is_pending] if slots > 1 else [theirs]
    child, *pending = parent.aligned(replace(scanned, stats=np.stack(parts)), owner)
    if pending:
        rows, weight = rows - pending[0], weight - pending[1]
    left = np.where(parent.each(scanned_is_left), child, weight - child)
    return replace(parent, stats=np.stack([rows, left, weight - left]))


class Sought(NamedTuple):
    """The nodes whose surrogates are wanted."""

    node: np.ndarray
    primary: np.ndarray  # the predictor of its own split
    is_main: np.ndarray
    rows: np.ndarray  # that its split places


class StandInSearch:
    """The search for some nodes' surrogates. It is shown every predictor's `sides`, and then gives its result."""

    def __init__(self, data: Dataset, recounts: bool = False) -> None:
        self.recounts = recounts  # if so, it is not shown the binned predictors
        self._data, self._shown = data, defaultdict[int, list[Histogram]](list)
        self._histograms, self._found = Histograms(), dict[int, Agreement]()
        self._sought = Sought(*np.zeros((len(Sought._fields), 0), np.intp))

    @property
    def nodes(self) -> np.ndarray:
        return self._sought.node

    def include(self, more: Sought) -> None:
        """The nodes that will be shown next."""
        self._sought = Sought(*map(np.append, self._sought, more, strict=True))

    def consider(self, feature: int, sided: Histogram) -> None:
        self._shown[feature].append(sided)

    def _search(self, feature: int, sided: Histogram) -> None:
        self._histograms[feature] = sided
        self._found[feature] = best_surrogate(self._data.codings[feature].scale, sided)

    def _shares(self, found: dict[int, Agreement]) -> np.ndarray:
        shares = np.stack([found[feature].weight for feature in range(len(found))]) / self._weight
        shares[self._sought.primary, np.arange(len(self.nodes))] = -np.inf
        return shares

    def _least_used(self, shares: np.ndarray) -> np.ndarray:
        """In a fold's tree, which only places rows, nothing is of use after a surrogate that can place them all."""
        complete = [isinstance(coding, Ordered) and not coding.nullable for coding in self._data.codings]
        return np.where(self._sought.is_main, -np.inf, shares[complete].max(axis=0, initial=-np.inf))

    def _promising(self, at_first: dict[int, Agreement], finer: Histograms, own: list[int]) -> Entries:
        for feature, histogram in finer.items():
            if histogram is not self._histograms[feature]:
                better, known = best_surrogate("bins", histogram), self._found[feature].weight
                self._found[feature] = replace(better, weight=np.maximum(better.weight, known))
                self._histograms[feature] = histogram
        shares = self._shares(at_first | {feature: self._found[feature] for feature in own})
        to_be_kept = np.sort(shares, axis=0)[-min(self._data.roles.options.max_surrogates, len(shares))]
        to_be_kept = np.maximum(to_be_kept, self._least_used(shares))
        bars = np.maximum(np.maximum(shares, to_be_kept) * (1 - 4 * TIE), self._majority + 5e-12) * self._weight
        return {f: self._found[f].promising(np.where(self._sought.primary == f, np.inf, bars[f])) for f in finer}

    def _statistics(self, fetched: Arrays, index: np.ndarray, size: int) -> np.ndarray:
        weights, side = fetched["w" if self._data.roles.weight else "n"], fetched["side"]
        parts = fetched["n"] * (side != PENDING), weights * (side == LEFT), weights * (side == RIGHT)
        return np.stack([np.bincount(index, part, size) for part in parts])

    def result(self, placed: Placed, where: Whereabouts) -> list[StandIns]:
        data, binned = self._data, [grid.index for grid in self._data.grids]
        placed = placed.counting(data)
        if self.recounts:
            size = recount(placed, where, self._sought.rows, self._search)
            sizes = dict.fromkeys(binned, np.full(len(self.nodes), size))
        else:
            sizes = {f: np.concatenate([np.full(part.nodes, part.size) for part in self._shown[f]]) for f in binned}
        for feature in list(self._shown):
            self._search(feature, Histogram.then(*self._shown.pop(feature)))
        self._weight = self._histograms[0].totals[1:].sum(axis=0)
        self._majority = self._histograms[0].totals[1:].max(axis=0) / self._weight
        if binned:
            zoom = Zoom(placed, where, partial(self._promising, dict(self._found)), self._statistics)
            zoom.refine({feature: self._histograms[feature] for feature in binned}, sizes)
        shares = self._shares(self._found)
        rank = ranked(shares, self._majority, data.roles.options.max_surrogates)
        rank[shares < self._least_used(shares) * (1 - TIE)] = -1
        return [self._kept(f, rank[f], shares[f]) for f in np.flatnonzero((rank >= 0).any(axis=1)).tolist()]

    def _kept(self, feature: int, rank: np.ndarray, shares: np.ndarray) -> StandIns:
        nodes, histogram = np.flatnonzero(rank >= 0), self._histograms[feature]
        entries, majority = histogram.entries_of(nodes), self._majority[nodes]
        splits = self._data.codings[feature].splits(histogram.select(entries), self._found[feature].branches(entries))
        adjusted = (shares[nodes] - majority) / (1 - majority)
        return StandIns(replace(splits, node=self.nodes[nodes]), rank[nodes], shares[nodes], adjusted)
