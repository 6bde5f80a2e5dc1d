"""Which bins of a fine-grained predictor could hold a cut with enough gain.

Each ceiling is a gain that no cut through an entry's rows, or at either end of them, can exceed. A gain is convex in
the sums on its left, so over a region of possible sums it peaks at a corner.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from medtree_sql.tree.search.criteria import ClassCriterion, Criterion, Quadratic
from medtree_sql.tree.search.histogram import Histogram

_MOST_CORNER_CLASSES = 4
# Given gains and the node of each: which would be enough.
IsEnough = Callable[[np.ndarray, np.ndarray], np.ndarray]


def promising_entries(
    histogram: Histogram, criterion: Criterion, leaf_rows: int, is_enough: IsEnough, among: np.ndarray | None = None
) -> np.ndarray:
    """The cheaper ceiling goes first, and the other sees only the entries that are left."""
    entries, centres = np.arange(len(histogram)) if among is None else among, criterion.centre(histogram.totals)
    node, inside, running = (
        histogram.node[entries],
        *(s.take(entries, 1) for s in (histogram.stats, histogram.running())),
    )
    before, after, centre = running - inside, histogram.totals.take(node, 1) - running, centres.take(node, 1)
    apart = criterion.spread(before, centre) + criterion.shattered(inside, centre) + criterion.spread(after, centre)
    kept = np.flatnonzero(is_enough(apart, node) & (np.minimum(before[0], after[0]) + inside[0] > leaf_rows - 0.5))
    if isinstance(criterion, ClassCriterion) and len(centre) <= _MOST_CORNER_CLASSES:
        sorted_by_class = _sorted_by_class(criterion, *(sums.take(kept, 1) for sums in (before, inside, after, centre)))
        kept = kept[is_enough(sorted_by_class, node[kept])]
    return entries[kept]


def band_ceilings(
    histogram: Histogram, criterion: Quadratic, running: np.ndarray, totals: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """By Cauchy-Schwarz, the sum of some of an entry's rows strays from their share of its total by at most `stray`.

    This is the cheapest ceiling. All the arrays are by entry.
    """
    stray = np.sqrt(np.maximum(criterion.scatter(histogram.stats), 0)) / 2
    excess = np.sqrt(criterion.squared_excess(running, centres))
    left, whole = criterion.weight(running), criterion.weight(totals)
    factor = whole / np.maximum(left * (whole - left), 0)
    ceiling = np.square(excess + stray) * factor
    np.maximum(ceiling[1:], np.square(excess[:-1] + stray[1:]) * factor[:-1], out=ceiling[1:])
    # A node's outer entries have nothing on one side, and the band says nothing of them.
    outer = np.concatenate([histogram.starts, histogram.starts - 1])
    inside, centre = histogram.stats.take(outer, 1), centres.take(outer, 1)
    rest = totals.take(outer, 1) - criterion.linear(inside)
    ceiling[outer] = criterion.shattered(inside, centre) + criterion.spread(rest, centre)
    return np.fmin(ceiling, np.inf, out=ceiling)


def _sorted_by_class(
    criterion: ClassCriterion, before: np.ndarray, inside: np.ndarray, after: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """The best gain if each class inside went wholly to one side."""
    corners = (np.array([1, *goes_left])[:, None] * inside for goes_left in product((0, 1), repeat=len(centre)))
    return np.max([criterion.gain(before + part, after + (inside - part), centre) for part in corners], axis=0)
