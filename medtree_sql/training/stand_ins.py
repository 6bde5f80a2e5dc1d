"""Finding the surrogates of a level's splits, from the sums that its children need anyway."""

from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.training.candidates import Whereabouts
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.placement import Placed
from medtree_sql.training.zoom import Entries, Histograms, Zoom
from medtree_sql.tree.codings import Splits
from medtree_sql.tree.search.criteria import Criterion
from medtree_sql.tree.search.histogram import TIE, Histogram
from medtree_sql.tree.search.surrogates import Agreement, best_surrogate, ranked

LEFT, RIGHT, PENDING = range(3)


@dataclass(frozen=True)
class StandIns:
    tests: list[list[Splits]]  # by rank
    agreement: np.ndarray  # ranks by nodes
    adjusted: np.ndarray

    @classmethod
    def none(cls, nodes: int) -> "StandIns":
        return cls([], *np.zeros((2, 0, nodes)))

    def renumbered(self, nodes: np.ndarray, count: int) -> "StandIns":
        """As the given nodes among `count`."""
        agreement, adjusted = np.zeros((2, len(self.tests), count))
        agreement[:, nodes], adjusted[:, nodes] = self.agreement, self.adjusted
        return StandIns([[splits.renumbered(nodes) for splits in rank] for rank in self.tests], agreement, adjusted)


def sides(
    criterion: Criterion, parent: Histogram, scanned: Histogram, slots: int, scanned_is_left: np.ndarray
) -> Histogram:
    """A parent's entries as the surrogate search takes them. It has `slots` in `scanned`: a child, then any pending."""

    def slim(histogram: Histogram) -> Histogram:
        return replace(histogram, stats=np.stack([histogram.stats[0], criterion.weight(histogram.stats)]))

    parent, scanned = slim(parent), slim(scanned)
    (rows, weight), owner = parent.stats, np.arange(scanned.nodes) // slots
    if slots > 1:
        pending = scanned.select(np.flatnonzero(scanned.node & 1))
        rows, weight = parent.stats - parent.aligned(pending, owner)
        scanned = scanned.select(np.flatnonzero(~scanned.node & 1))
    child = parent.aligned(scanned, owner)[1]
    left = np.where(parent.each(scanned_is_left), child, weight - child)
    return replace(parent, stats=np.stack([rows, left, weight - left]))


class StandInSearch:
    """The search for some nodes' surrogates. It is shown every predictor's `sides`, and then gives its result."""

    def __init__(self, data: Dataset, where: Whereabouts, primary: np.ndarray) -> None:
        """`primary` is the predictor of each node's own split."""
        self._data, self._where, self._primary = data, where, primary
        self._histograms, self._found = Histograms(), dict[int, Agreement]()

    def consider(self, feature: int, sided: Histogram) -> None:
        self._histograms[feature] = sided
        self._found[feature] = best_surrogate(self._data.codings[feature].scale, sided)
        if feature == 0:
            self._weight = sided.totals[1:].sum(axis=0)
            self._majority = sided.totals[1:].max(axis=0) / self._weight

    def _shares(self) -> np.ndarray:
        shares = np.stack([self._found[feature].weight for feature in range(len(self._found))]) / self._weight
        shares[self._primary, np.arange(len(self._primary))] = -np.inf
        return shares

    def _promising(self, finer: Histograms) -> Entries:
        for feature, histogram in finer.items():
            if histogram is not self._histograms[feature]:
                better, known = best_surrogate("values", histogram), self._found[feature].weight
                self._found[feature] = replace(better, weight=np.maximum(better.weight, known))
                self._histograms[feature] = histogram
        shares = self._shares()
        to_be_kept = np.sort(shares, axis=0)[-min(self._data.roles.options.max_surrogates, len(shares))]
        bars = np.maximum(np.maximum(shares, to_be_kept) * (1 - 4 * TIE), self._majority + 5e-12) * self._weight
        return {f: self._found[f].promising(np.where(self._primary == f, np.inf, bars[f])) for f in finer}

    def _statistics(self, fetched: Arrays, index: np.ndarray, size: int) -> np.ndarray:
        weights, side = fetched["w" if self._data.roles.weight else "n"], fetched["side"]
        parts = fetched["n"] * (side != PENDING), weights * (side == LEFT), weights * (side == RIGHT)
        return np.stack([np.bincount(index, part, size) for part in parts])

    def result(self, placed: Placed) -> StandIns:
        data, histograms = self._data, self._histograms
        if data.grids:
            counts = {alias: term for alias, term in placed.terms.items() if alias in ("n", "w")}
            counted = replace(placed, terms=counts, measures=[column for column in placed.measures if column in counts])
            zoom = Zoom(counted, self._where, self._promising, self._statistics)
            zoom.refine({grid.index: histograms[grid.index] for grid in data.grids})
        shares = self._shares()
        rank = ranked(shares, self._majority, data.roles.options.max_surrogates)
        tests: list[list[Splits]] = [[] for _ in range(rank.max(initial=-1) + 1)]
        agreement = np.zeros((len(tests), len(self._primary)))
        for feature in np.flatnonzero((rank >= 0).any(axis=1)).tolist():
            nodes = np.flatnonzero(rank[feature] >= 0)
            entries = histograms[feature].entries_of(nodes)
            branches = self._found[feature].branches(entries)
            splits = data.codings[feature].splits(histograms[feature].select(entries), branches)
            agreement[rank[feature, nodes], nodes] = shares[feature, nodes]
            for number in np.unique(rank[feature, nodes]):
                tests[number].append(splits.select(np.flatnonzero(rank[feature, nodes] == number)))
        return StandIns(tests, agreement, (agreement - self._majority) / (1 - self._majority))
