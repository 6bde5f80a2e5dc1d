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
from medtree_sql.tree.search.histogram import Histogram, distinct

# Where a split is nearly even, a cut anywhere could beat the majority, and only fine bins rule most of them out.
_MORE_BITS = 2


def recount(placed: Placed, where: Whereabouts, rows: np.ndarray, take: Take) -> int:
    """Hand on each binned predictor's histogram for the surrogate search, and give the number of bins.

    `rows` has those of each node, and parents must come before their children. Rows are counted by the deepest
    child that they reach, and then added up.
    """
    assert where.side is not None
    bits, count = bin_bits(np.median(rows) / 2, _MORE_BITS), len(rows)
    data, child = placed.data.summing(binned=True).coarsened(lambda _: bits), 2 * where.node + where.side
    positions, at = np.unique(where.position, return_inverse=True)
    deepest = np.zeros(len(positions), np.intp)
    np.maximum.at(deepest, at, child)
    slots, slot = distinct(deepest, 2 * count)
    child, source = np.divmod(np.unique(child * len(slots) + slot[at]), len(slots))
    children = np.arange(2 * count)

    def add_up(feature: int, by_slot: Histogram) -> None:
        by_child = by_slot.gathered(source, child, 2 * count)
        counted, weight = by_child.stats[0], by_child.stats[-1]
        right = weight * by_child.each(children & 1)
        sided = replace(by_child, stats=np.stack([counted, weight - right, right]))
        take(feature, sided.gathered(children, children >> 1, count))

    holders = placed.holders(positions)
    slots_held = {"slot": slot[holders.at].astype(np.int32), "lane": holders.lane}
    held = data.session.upload(holders.by_p(holders.key, slots_held))
    carried, by_fold = [*data.summed_words, *placed.measures], bool(holders.lane.any())
    scanned = placed.keyed([*carried, *names("fold") * by_fold])
    select = render("train/held", data.dialect, scanned=scanned, held=held, carried=carried, by_fold=by_fold)
    histograms(data, Tally(select, [len(slots)]), placed.terms, placed.measures, add_up)
    data.session.drop(held)
    return 1 << bits
