"""CHAID and exhaustive CHAID: merge alike levels, then split on the smallest Bonferroni-adjusted p."""

import math
from dataclasses import dataclass

import numpy as np

from medtree_sql.tree.search.criteria import Criterion
from medtree_sql.tree.search.histogram import Histogram, sum_by
from medtree_sql.tree.search.merging import Merging
from medtree_sql.tree.search.rule import Found, Frontier, Scale, SplitRule
from medtree_sql.tree.search.significance import log_bonferroni

# Merging takes the cube of the levels, so a node with more codes than this first pools those of similar mean.
MOST_LEVELS = 128
_BLOCK = 1 << 21


@dataclass(frozen=True)
class Chaid(SplitRule):
    criterion: Criterion
    leaf_rows: int
    most_branches: int
    exhaustive: bool
    alpha_merge: float
    alpha_split: float

    def search(self, feature: int, scale: Scale, histogram: Histogram, frontier: Frontier) -> Found:
        """The score is -log10 of the adjusted p."""
        ordered = scale != "codes"
        slot = self._slots(histogram, ordered)
        has_null = np.bincount(histogram.node[histogram.is_null], minlength=histogram.nodes) > 0
        widths = np.minimum(histogram.counts, MOST_LEVELS) if not ordered else histogram.counts
        score, statistic, spread = np.full((3, histogram.nodes), -np.inf)
        branch = np.zeros(len(histogram), np.intp)
        kinds = np.where(widths > 1, np.ceil(np.log2(np.maximum(widths, 1)) * 2), 0)
        for kind in np.unique(kinds[kinds > 0]):
            alike = np.flatnonzero(kinds == kind)
            width = widths[alike].max()
            for nodes in np.array_split(
                alike, min(len(alike), 1 + len(alike) * width**2 * len(histogram.stats) // _BLOCK)
            ):
                entries, part = histogram.entries_of(nodes), histogram.of_nodes(nodes)
                stats = sum_by(slot[entries] * len(nodes) + part.node, part.stats, width * len(nodes))
                floating = (np.arange(width)[:, None] == widths[nodes] - 1) & has_null[nodes] & ordered
                merging = self._merged(stats.reshape(-1, width, len(nodes)), ordered, floating)
                numbers = np.cumsum(merging.occupied, axis=0) - 1
                branch[entries] = numbers[merging.home[slot[entries], part.node], part.node]
                groups = numbers[-1] + 1
                statistic[nodes], log_p = merging.test(np.arange(len(nodes)))
                log_p += log_bonferroni(part.counts, np.maximum(groups, 2), ordered, has_null[nodes], self.exhaustive)
                score[nodes] = np.where(groups > 1, -log_p / math.log(10), -np.inf)
                spread[nodes] = self.criterion.spread(merging.stats, self.criterion.centre(part.totals)[:, None]).sum(0)
        acceptable = (score >= -math.log10(self.alpha_split)) | (np.isfinite(score) & (self.alpha_split == 1))
        return Found(score, statistic, spread, acceptable & (spread > frontier.noise), branch.take)

    def _slots(self, histogram: Histogram, ordered: bool) -> np.ndarray:
        """Each entry's place among its node's levels, with NULL last."""
        counts, firsts = (
            histogram.each(histogram.counts),
            histogram.each(histogram.bounds[:-1]),
        )
        nulls = histogram.each(np.bincount(histogram.node[histogram.is_null], minlength=histogram.nodes))
        slot = (np.arange(len(histogram)) - firsts - nulls) % counts
        if ordered or counts.max(initial=0) <= MOST_LEVELS:
            return slot
        order = np.lexsort((np.round(self.criterion.level(histogram.stats), 9), histogram.node))
        pooled = np.empty_like(slot)
        pooled[order] = (np.arange(len(histogram)) - firsts) * MOST_LEVELS // counts
        return np.where(counts > MOST_LEVELS, pooled, slot)

    def _merged(self, stats: np.ndarray, ordered: bool, floating: np.ndarray) -> Merging:
        merging = Merging(self.criterion, stats, ordered, floating)
        if self.exhaustive:
            homes = merging.best_stage()
            merging = Merging(self.criterion, stats, ordered, floating)
            merging.adopt(homes)
        else:
            merging.merge_alike(math.log(self.alpha_merge))
        merging.place_nulls()
        merging.absorb_small(self.leaf_rows)
        merging.reduce_to(self.most_branches)
        return merging
