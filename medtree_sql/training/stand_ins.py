"""Finding the surrogates of a level's splits, from the sums that its children need anyway."""

from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.training.candidates import Whereabouts
from medtree_sql.training.placement import Placed
from medtree_sql.training.zoom import Histograms, refine
from medtree_sql.tree.codings import Splits
from medtree_sql.tree.search.criteria import Criterion
from medtree_sql.tree.search.histogram import TIE, Histogram
from medtree_sql.tree.search.surrogates import best_surrogate, ranked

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


def find_stand_ins(placed: Placed, where: Whereabouts, sided: list[Histogram], primary: np.ndarray) -> StandIns:
    """`primary` is the predictor of each node's own split."""
    data, most = placed.data, placed.data.roles.options.max_surrogates
    histograms = dict(enumerate(sided))
    found = {f: best_surrogate(data.codings[f].scale, histogram) for f, histogram in histograms.items()}
    weight = sided[0].totals[1:].sum(axis=0)
    majority = sided[0].totals[1:].max(axis=0) / weight

    def agreements() -> np.ndarray:
        return np.stack([np.where(primary == f, -np.inf, one.weight / weight) for f, one in found.items()])

    def promising(finer: Histograms) -> dict[int, np.ndarray]:
        for feature, histogram in finer.items():
            if histogram is not histograms[feature]:
                better = best_surrogate("values", histogram)
                found[feature] = replace(better, weight=np.maximum(better.weight, found[feature].weight))
                histograms[feature] = histogram
        shares = agreements()
        to_be_kept = np.sort(shares, axis=0)[-min(most, len(shares))]
        bars = np.maximum(np.maximum(shares, to_be_kept) * (1 - 4 * TIE), majority + 5e-12) * weight
        return {f: found[f].promising(np.where(primary == f, np.inf, bars[f])) for f in finer}

    def statistics(fetched: Arrays, index: np.ndarray, size: int) -> np.ndarray:
        weights, side = fetched["w" if data.roles.weight else "n"], fetched["side"]
        parts = fetched["n"] * (side != PENDING), weights * (side == LEFT), weights * (side == RIGHT)
        return np.stack([np.bincount(index, part, size) for part in parts])

    if data.grids:
        counts = {alias: term for alias, term in placed.terms.items() if alias in ("n", "w")}
        counted = replace(placed, terms=counts, measures=[column for column in placed.measures if column in counts])
        refine(counted, where, {grid.index: sided[grid.index] for grid in data.grids}, promising, statistics)
    shares = agreements()
    rank = ranked(shares, majority, most)
    tests: list[list[Splits]] = [[] for _ in range(rank.max(initial=-1) + 1)]
    agreement = np.zeros((len(tests), len(primary)))
    for feature in np.flatnonzero((rank >= 0).any(axis=1)).tolist():
        nodes = np.flatnonzero(rank[feature] >= 0)
        entries = histograms[feature].entries_of(nodes)
        splits = data.codings[feature].splits(histograms[feature].select(entries), found[feature].branches(entries))
        agreement[rank[feature, nodes], nodes] = shares[feature, nodes]
        for number in np.unique(rank[feature, nodes]):
            tests[number].append(splits.select(np.flatnonzero(rank[feature, nodes] == number)))
    return StandIns(tests, agreement, (agreement - majority) / (1 - majority))
