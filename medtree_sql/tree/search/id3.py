"""ID3: a branch for each code, by information gain. NULL is a value, and a number is cut in two."""

import math
from dataclasses import dataclass, field

import numpy as np

from medtree_sql.tree.search.criteria import Criterion, Entropy
from medtree_sql.tree.search.cuts import Cuts, Present
from medtree_sql.tree.search.histogram import Histogram
from medtree_sql.tree.search.rule import Found, Frontier, Scale, SplitRule

LEAST_GAIN = 1e-6  # bits


def improved_gain(information: np.ndarray, entropy: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Gain' of an attribute that takes `values` values and leaves `entropy` of a node's `information`."""
    return (information - entropy / values) * np.log10(values)


@dataclass
class Id3(SplitRule):
    leaf_rows: int
    most_branches: int
    improved: bool
    min_gain: float
    trees: int
    criterion: Criterion = field(default_factory=Entropy)
    follows_majority = False
    # By predictor, for each tree: the values that it takes in the training data, and its gain there.
    _values: dict[int, np.ndarray] = field(default_factory=dict)
    _root_gain: dict[int, np.ndarray] = field(default_factory=dict)

    def search(self, feature: int, scale: Scale, histogram: Histogram, frontier: Frontier) -> Found:
        criterion, totals = self.criterion, histogram.totals
        centre, per_bit = criterion.centre(totals), criterion.weight(totals) * math.log(2)
        present = Present(histogram)
        nulls = totals - present.histogram.totals
        if is_number := scale in ("values", "bins"):
            cuts = Cuts(present.histogram, criterion, self.leaf_rows)
            null_gain = criterion.gain(nulls, present.histogram.totals, centre)
            null_gain[(nulls[0] > 0.5) & (nulls[0] < self.leaf_rows)] = -np.inf
            # With no cut to make, the missing can still be told from the rest.
            uncut = np.isneginf(cuts.gain) & (nulls[0] > 0.5) & (present.histogram.totals[0] >= self.leaf_rows)
            spread = np.where(uncut, 0, cuts.gain) + null_gain
            values = 2 + (nulls[0] > 0.5)
        else:
            spread = histogram.reduce(np.add, criterion.spread(histogram.stats, histogram.each(centre)), 0.0)
            smallest = histogram.reduce(np.minimum, histogram.stats[0], 0.0)
            spread[(histogram.counts < 2) | (smallest < self.leaf_rows)] = -np.inf
            values = histogram.counts
        gain = spread / per_bit
        if frontier.depth == 0:
            self._values.setdefault(feature, np.full(self.trees, 2))[frontier.tree] = np.maximum(values, 2)
            np.maximum.at(self._root_gain.setdefault(feature, np.zeros(self.trees)), frontier.tree, gain)

        def score(gain: np.ndarray, node: np.ndarray) -> np.ndarray:
            if not self.improved:
                return gain
            information = (criterion.shattered(totals, centre) / per_bit)[node]
            return improved_gain(information, information - gain, self._values[feature][frontier.tree[node]])

        def branches(entries: np.ndarray) -> np.ndarray:
            node = histogram.node[entries]
            place = present.restore(np.arange(len(present.histogram)), 0)[entries]
            if is_number:
                branch, count = (place > cuts.last[node]) & ~uncut[node], 2 - uncut
            else:
                count = present.histogram.counts
                branch = place - present.histogram.bounds[node]
            return np.where(histogram.is_null[entries], count[node], branch)

        def promising(bar: np.ndarray) -> np.ndarray:
            def is_enough(spread: np.ndarray, node: np.ndarray) -> np.ndarray:
                return score((spread + null_gain[node]) / per_bit[node], node) >= bar[node]

            return present.among_all(cuts.promising(is_enough))

        acceptable = (gain >= LEAST_GAIN) & (self._root_gain[feature][frontier.tree] >= self.min_gain)
        acceptable &= values <= self.most_branches
        return Found(score(gain, np.arange(len(frontier))), gain, spread, acceptable, branches, promising)
