"""CHAID's merging of a predictor's levels, for many nodes at once."""

import numpy as np

from medtree_sql.tree.search.criteria import Criterion
from medtree_sql.tree.search.histogram import TIE
from medtree_sql.tree.search.significance import group_test


class Merging:
    """Each node's levels, gathered into groups. A group lives in the slot of its first level."""

    def __init__(self, criterion: Criterion, stats: np.ndarray, ordered: bool, floating: np.ndarray) -> None:
        """`stats` is statistics by slots by nodes. `floating` marks the slot of an ordered predictor's NULL."""
        self.criterion, self.ordered = criterion, ordered
        self.stats, self.floating = stats.copy(), floating.copy()
        slots, nodes = floating.shape
        self.home = np.repeat(np.arange(slots)[:, None], nodes, axis=1)
        # Nodes by slots by later slots: log p of each pair that may merge.
        self._likeness = np.full((nodes, slots, slots), -np.inf)
        node, first, second = np.nonzero(self._chained.T[:, :, None] & self._chained.T[:, None, :])
        wanted = second == first + 1 if ordered else second > first
        self._rate(node[wanted], first[wanted], second[wanted])

    @property
    def occupied(self) -> np.ndarray:
        return self.stats[0] > 0.5

    @property
    def _chained(self) -> np.ndarray:
        return self.occupied & ~self.floating

    def test(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return group_test(self.criterion, self.stats[:, :, nodes])

    def merge_alike(self, log_alpha: float) -> None:
        """Merge the most alike pair while it is not significantly different and more than two groups remain."""
        nodes = np.arange(self.home.shape[1])
        while len(nodes := nodes[self._chained[:, nodes].sum(axis=0) > 2]):
            log_p, first, second = self._most_alike(nodes)
            nodes = nodes[alike := log_p > log_alpha]
            self._merge(nodes, first[alike], second[alike])

    def best_stage(self) -> np.ndarray:
        """Merge down to two groups, and give each slot's home at the stage with the smallest p."""
        nodes = np.arange(self.home.shape[1])
        best, homes = np.full(len(nodes), np.inf), self.home.copy()
        while len(nodes):
            log_p = group_test(self.criterion, self.stats[:, :, nodes] * ~self.floating[:, nodes])[1]
            better = log_p < best[nodes] + TIE * np.abs(log_p)
            best[nodes[better]], homes[:, nodes[better]] = log_p[better], self.home[:, nodes[better]]
            nodes = nodes[self._chained[:, nodes].sum(axis=0) > 2]
            self._merge(nodes, *self._most_alike(nodes)[1:])
        return homes

    def adopt(self, homes: np.ndarray) -> None:
        """Merge until the slots have these homes."""
        for slot in range(len(homes)):
            nodes = np.flatnonzero(homes[slot] != slot)
            self._merge(nodes, homes[slot, nodes], np.full(len(nodes), slot))

    def place_nulls(self) -> None:
        """Join an ordered predictor's NULL to the most alike group, unless p is smaller with it apart."""
        slot, nodes = np.nonzero(self.floating & (self._chained.sum(axis=0) > 1))
        partner = self._partner(nodes, slot)
        together, each = self.stats[:, :, nodes], np.arange(len(nodes))
        together[:, partner, each] += together[:, slot, each]
        together[:, slot, each] = 0
        joins = group_test(self.criterion, together)[1] <= self.test(nodes)[1]
        self._merge(nodes[joins], partner[joins], slot[joins])

    def absorb_small(self, leaf_rows: int) -> None:
        """Merge each group that is too small for a leaf, smallest first, into its most alike allowed sibling."""
        while True:
            rows = np.where(self.occupied, self.stats[0], np.inf)
            nodes = np.flatnonzero((rows.min(axis=0) < leaf_rows - 0.5) & (self.occupied.sum(axis=0) > 1))
            if not len(nodes):
                return
            small = rows[:, nodes].argmin(axis=0)
            partner = self._partner(nodes, small)
            self._merge(nodes, np.minimum(small, partner), np.maximum(small, partner))

    def reduce_to(self, most: int) -> None:
        """Merge the most alike groups until at most so many remain."""
        while len(nodes := np.flatnonzero((self.occupied.sum(axis=0) > most) & (self._chained.sum(axis=0) > 1))):
            self._merge(nodes, *self._most_alike(nodes)[1:])

    def _pair_test(self, nodes: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        pairs = np.stack([self.stats[:, first, nodes], self.stats[:, second, nodes]], axis=1)
        return group_test(self.criterion, pairs)[1]

    def _rate(self, nodes: np.ndarray, one: np.ndarray, other: np.ndarray) -> None:
        self._likeness[nodes, np.minimum(one, other), np.maximum(one, other)] = self._pair_test(nodes, one, other)

    def _most_alike(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        slots = len(self.home)
        log_p, pair = _first_highest(self._likeness[nodes].reshape(len(nodes), slots * slots))
        return log_p, pair // slots, pair % slots

    def _siblings(self, nodes: np.ndarray, slot: np.ndarray) -> np.ndarray:
        """Nodes by slots: the groups in the chain that the one in `slot` may merge with."""
        slots = np.arange(len(self.home))
        others = self._chained[:, nodes].T & (slots != slot[:, None])
        if not self.ordered:
            return others
        before = np.where(others & (slots < slot[:, None]), slots, -1).max(axis=1, keepdims=True)
        after = np.where(others & (slots > slot[:, None]), slots, len(slots)).min(axis=1, keepdims=True)
        return np.where(self.floating[slot, nodes][:, None], others, (slots == before) | (slots == after))

    def _partner(self, nodes: np.ndarray, slot: np.ndarray) -> np.ndarray:
        allowed = self._siblings(nodes, slot) | (self.floating[:, nodes].T & ~self.floating[slot, nodes][:, None])
        which, other = np.nonzero(allowed)
        log_p = np.full(allowed.shape, -np.inf)
        log_p[which, other] = self._pair_test(nodes[which], slot[which], other)
        return _first_highest(log_p)[1]

    def _merge(self, nodes: np.ndarray, kept: np.ndarray, gone: np.ndarray) -> None:
        self.stats[:, kept, nodes] += self.stats[:, gone, nodes]
        self.stats[:, gone, nodes] = 0
        self.floating[gone, nodes] = False
        self.home[:, nodes] = np.where(self.home[:, nodes] == gone, kept, self.home[:, nodes])
        self._likeness[nodes, gone, :] = self._likeness[nodes, :, gone] = -np.inf
        which, other = np.nonzero(self._siblings(nodes, kept))
        self._rate(nodes[which], kept[which], other)


def _first_highest(log_p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    highest = log_p.max(axis=1)
    return highest, (log_p >= (highest * (1 + TIE) - 1e-7)[:, None]).argmax(axis=1)
