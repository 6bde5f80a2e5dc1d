"""How many bins a fine-grained predictor is summed in. This changes the work, never a split.

Finer bins make more sums to fetch, and coarser ones more rows to look into. Bins can only be merged on the way down,
since a child's sums come from its parent's.
"""

import numpy as np

from medtree_sql.tree.search.criteria import Criterion, Quadratic
from medtree_sql.tree.search.histogram import Histogram

# Nodes get about this many bins times the square root of their rows, within these powers of 2.
BINS_PER_ROOT = 3.0
BIN_BITS = 8, 10
FEWEST_BITS = 5
# A bin can hide a strength of up to about this many times the fullest bin's share of the rows.
_HIDDEN_STRENGTH = 2.5


def bin_bits(rows: float, more: int = 0) -> int:
    """For nodes of this size, with so many more than their splits need."""
    return int(np.clip(np.rint(np.log2(BINS_PER_ROOT * np.sqrt(rows))) + more, BIN_BITS[0], BIN_BITS[1] + more))


def enough_bits(criterion: Criterion, gains: np.ndarray, binned: dict[int, Histogram], levels: int) -> dict[int, int]:
    """For the predictors too weak to win in so many further levels: the fewest bits that are likely to prove it.

    `gains` has predictors by nodes. A strength is the square root of the share of impurity that a predictor removes.
    """
    if not (binned and isinstance(criterion, Quadratic) and levels < len(gains)):
        return {}
    totals = next(iter(binned.values())).totals
    strength = np.sqrt(np.maximum(gains, 0).sum(axis=1) / criterion.shattered(totals, criterion.centre(totals)).sum())
    # Each level uses up about one predictor.
    margin = np.sort(strength)[-1 - levels] - strength
    bits = {}
    for feature, histogram in binned.items():
        fullest = histogram.reduce(np.maximum, histogram.stats[0], 0).sum() / totals[0].sum()
        if (spare := margin[feature] / (_HIDDEN_STRENGTH * fullest)) >= 2:
            bits[feature] = max(histogram.size.bit_length() - int(spare).bit_length(), FEWEST_BITS)
    return bits
