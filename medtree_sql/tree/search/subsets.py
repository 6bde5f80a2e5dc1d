"""The best way to divide a node's codes in two."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from medtree_sql.tree.search.criteria import Criterion
from medtree_sql.tree.search.cuts import Cuts
from medtree_sql.tree.search.histogram import TIE, Histogram

# All subsets are tried while subsets times classes stay within this: 15 codes for 3 classes, 12 for 30.
_EXHAUSTIVE_WORK = 1 << 16
_BLOCK = 1 << 17
_MOST_CLASS_ORDERS = 8


def best_subset(histogram: Histogram, criterion: Criterion, leaf_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each node's best gain, and each entry's side."""
    classes = len(criterion.centre(histogram.stats[:, :0]))
    if classes <= 2:
        # For a mean or two classes, the best subset is a cut of the codes in order of their mean.
        return _cut_in_order(histogram, criterion.level(histogram.stats), criterion, leaf_rows)
    gain, side = np.full(histogram.nodes, -np.inf), np.zeros(len(histogram), bool)
    most_codes = (_EXHAUSTIVE_WORK // classes).bit_length()
    for codes in np.unique(histogram.counts[(histogram.counts > 1) & (histogram.counts <= most_codes)]):
        alike = np.flatnonzero(histogram.counts == codes)
        for nodes in np.array_split(alike, min(len(alike), 1 + (len(alike) * classes << codes) // _BLOCK)):
            entries = histogram.entries_of(nodes).reshape(-1, codes)
            gain[nodes], side[entries] = _every_subset(histogram.stats[:, entries], criterion, leaf_rows)
    if len(nodes := np.flatnonzero(histogram.counts > most_codes)):
        gain[nodes], side[histogram.entries_of(nodes)] = _likely_subsets(
            histogram.of_nodes(nodes), criterion, leaf_rows
        )
    return gain, side


def _cut_in_order(
    histogram: Histogram, values: np.ndarray, criterion: Criterion, leaf_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    # Values are rounded, so that equal means keep the order of their codes whatever the last bits say.
    low, high = histogram.reduce(np.minimum, values, 0), histogram.reduce(np.maximum, values, 0)
    steps = (values - histogram.each(low)) * histogram.each((2**32 - 1) / np.where(high > low, high - low, 1))
    order = np.argsort((histogram.node << 32) + np.rint(steps).astype(np.int64), kind="stable")
    cuts = Cuts(histogram.select(order), criterion, leaf_rows)
    side = np.empty(len(histogram), bool)
    side[order] = np.arange(len(histogram)) > histogram.each(cuts.last)
    return cuts.gain, side


@cache
def _subsets(codes: int) -> np.ndarray:
    """Codes by subsets: every non-empty subset that leaves the last code out."""
    return ((np.arange(1, 1 << (codes - 1)) >> np.arange(codes)[:, None]) & 1).astype(float)


def _every_subset(stats: np.ndarray, criterion: Criterion, leaf_rows: int) -> tuple[np.ndarray, np.ndarray]:
    members = _subsets(stats.shape[-1])
    totals = stats.sum(axis=-1, keepdims=True)
    left = stats @ members
    right = totals - left
    gain = criterion.gain(left, right, criterion.centre(totals))
    gain[np.minimum(left[0], right[0]) < leaf_rows - 0.5] = -np.inf
    highest = gain.max(axis=1)
    return highest, members.T[(gain >= highest[:, None] * (1 - TIE)).argmax(axis=1)] == 0


def _likely_subsets(histogram: Histogram, criterion: Criterion, leaf_rows: int) -> tuple[np.ndarray, np.ndarray]:
    gain, side = np.full(histogram.nodes, -np.inf), np.zeros(len(histogram), bool)
    for values in _promising_orders(histogram, criterion):
        other_gain, other_side = _cut_in_order(histogram, values, criterion, leaf_rows)
        better = other_gain > gain * (1 + TIE)
        gain, side = np.where(better, other_gain, gain), np.where(histogram.each(better), other_side, side)
    return gain, side


def _promising_orders(histogram: Histogram, criterion: Criterion) -> Iterator[np.ndarray]:
    """The first principal component of the codes' class shares, then each class's share if classes are few."""
    shares = criterion.centre(histogram.stats)
    offsets = shares - histogram.each(criterion.centre(histogram.totals))
    weighted = offsets * criterion.weight(histogram.stats)
    scatter = np.stack([histogram.reduce(np.add, weighted * offset, 0.0) for offset in offsets])
    axis = np.linalg.eigh(scatter.transpose(2, 0, 1))[1][:, :, -1].T
    axis *= np.where(np.sqrt(np.arange(len(axis))) @ axis < 0, -1, 1)
    yield (offsets * histogram.each(axis)).sum(axis=0)
    if len(shares) <= _MOST_CLASS_ORDERS:
        yield from shares
