"""Counting the binned predictors once more, for the surrogates that were postponed.

The sums of growth would not do, since a predictor that cannot split a node, and so has few bins, can still stand in.
"""

from dataclasses import replace

import numpy as np

from medtree_sql.sql.render import render
from medtree_sql.training.bins import bin_bits
from medtree_sql.training.candidates import Whereabouts
from medtree_sql.training.histograms import Tally, histograms
from medtree_sql.training.placement import Placed, Take
from medtree_sql.training.queries import names
from medtree_sql.tree.search.histogram import Histogram, distinct, ranks

# A split is nearly even if its sides differ by fewer rows than so many bins hold, and those are not nearly empty.
_EVEN_BINS = 10
FULL_BIN = 50
_MORE_BITS = 3


def recount(placed: Placed, where: Whereabouts, left: np.ndarray, right: np.ndarray, take: Take) -> np.ndarray:
    """Hand on each binned predictor's histogram for the surrogate search, and give each node's number of bins.

    `left` and `right` have the rows of each node's children. Parents must come before their children.
    """
    bits = bin_bits(np.median(left + right) / 2)
    in_a_bin = (left + right) / (1 << bits)
    # Where a split is nearly even, a cut anywhere could beat the majority, and only fine bins rule most of them out.
    is_even = (np.abs(left - right) < _EVEN_BINS * in_a_bin) & (in_a_bin > FULL_BIN)
    parts: dict[int, list[Histogram]] = {grid.index: [] for grid in placed.data.grids}
    for chosen, more in ((~is_even, 0), (is_even, _MORE_BITS)):
        if chosen.any():
            _count(placed, where, ranks(chosen), bits + more, lambda feature, part: parts[feature].append(part))
    order = np.argsort(np.argsort(is_even, kind="stable"))
    for feature in list(parts):
        take(feature, Histogram.then(*parts.pop(feature)).of_nodes(order))
    return 1 << (bits + _MORE_BITS * is_even)


def _count(placed: Placed, where: Whereabouts, number: np.ndarray, bits: int, take: Take) -> None:
    """For the nodes that have a number. Rows are counted by the deepest of their children, and then added up."""
    assert where.side is not None
    data, count = placed.data.summing(binned=True).coarsened(lambda _: bits), number.max() + 1
    kept = np.flatnonzero(number[where.node] >= 0)
    child = 2 * number[where.node[kept]] + where.side[kept]
    positions, at = np.unique(where.position[kept], return_inverse=True)
    deepest = np.zeros(len(positions), np.intp)
    np.maximum.at(deepest, at, child)
    slots, slot = distinct(deepest, 2 * count)
    child, source = np.divmod(np.unique(child * len(slots) + slot[at]), len(slots))
    children = np.arange(2 * count)

    def add_up(feature: int, by_slot: Histogram) -> None:
        by_child = by_slot.gathered(source, child, 2 * count)
        rows, weight = by_child.stats[0], by_child.stats[-1]
        right = weight * by_child.each(children & 1)
        sided = replace(by_child, stats=np.stack([rows, weight - right, right]))
        take(feature, sided.gathered(children, children >> 1, count))

    holders = placed.holders(positions)
    slots_held = {"slot": slot[holders.at].astype(np.int32), "lane": holders.lane}
    held = data.session.upload(holders.by_p(holders.key, slots_held))
    carried, by_fold = [*data.summed_words, *placed.measures], bool(holders.lane.any())
    scanned = placed.keyed([*carried, *names("fold") * by_fold])
    rows = render("train/held", data.dialect, scanned=scanned, held=held, carried=carried, by_fold=by_fold)
    histograms(data, Tally(rows, [len(slots)]), placed.terms, placed.measures, add_up)
    data.session.drop(held)
