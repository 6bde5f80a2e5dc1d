"""Exact cost-complexity pruning, for many trees at once."""

from dataclasses import dataclass

import numpy as np

from medtree_sql.tree.search.histogram import TIE


def weakest_links(parent: np.ndarray, depth: np.ndarray, fall: np.ndarray, added: np.ndarray) -> np.ndarray:
    """The cost per leaf at which each node's split is pruned away; 0 for a leaf.

    Parents come before their children. A split lowers the deviance by `fall`, which is infinite if it must stay, and
    adds `added` leaves.
    """
    alpha = np.zeros(len(parent))
    below, top = np.zeros(0, np.intp), np.zeros(0, np.intp)  # the splits seen so far, and the ancestor of each
    for level in range(depth.max(initial=0) - 1, -1, -1):
        here = np.flatnonzero((depth == level) & (added > 0))
        top = parent[top]
        owner = np.searchsorted(here, top)
        # A split lasts as long as the best ratio of fall to leaves among the subtrees that start with it. Dropping
        # the descendants that go before the present ratio raises it, until none is left to drop.
        kept = np.flatnonzero(alpha[below] > 0)
        while True:
            falls = fall[here] + np.bincount(owner[kept], fall[below[kept]], len(here))
            ratio = falls / (added[here] + np.bincount(owner[kept], added[below[kept]], len(here)))
            lasting = alpha[below[kept]] > ratio[owner[kept]]
            if lasting.all():
                break
            kept = kept[lasting]
        alpha[here] = ratio
        alpha[below] = np.minimum(alpha[below], ratio[owner])
        below, top = np.concatenate([below, here]), np.concatenate([top, here])
    return alpha


def merge_ties(alpha: np.ndarray) -> np.ndarray:
    """One tree's alphas, with those that differ by rounding alone made equal."""
    order = np.argsort(-alpha, kind="stable")
    ranked = alpha[order]
    starts = np.flatnonzero(np.concatenate([[True], ranked[1:] < ranked[:-1] * (1 - TIE)])[: len(ranked)])
    merged = np.empty_like(alpha)
    merged[order] = np.repeat(ranked[starts], np.diff(starts, append=len(ranked)))
    return merged


@dataclass(frozen=True)
class Ladder:
    """Figures that add up over leaves, for any amount of pruning."""

    base: np.ndarray  # the figures of the trees as grown
    alpha: np.ndarray  # of each split
    change: np.ndarray  # figures by splits: what each split adds to them

    def at(self, costs: np.ndarray) -> np.ndarray:
        """Figures by costs, keeping the splits whose alpha is above the cost."""
        order = np.argsort(self.alpha, kind="stable")
        running = np.cumsum(np.column_stack([self.base, -self.change[:, order]]), axis=1)
        return running[:, np.searchsorted(self.alpha[order], costs, side="right")]


def typical_costs(alphas: np.ndarray) -> np.ndarray:
    """The cost at which the fold trees stand in for each row of a pruning table, smallest tree first."""
    return np.concatenate([[10 * alphas[0] or np.finfo(float).max], np.sqrt(alphas[1:] * alphas[:-1])])


def chosen_row(cv_risk: np.ndarray, cv_se: np.ndarray, one_se: bool) -> int:
    """The smallest tree whose risk is the least, or within one standard error of it."""
    least = int(np.argmax(cv_risk <= cv_risk.min() * (1 + TIE)))
    return int(np.argmax(cv_risk <= (cv_risk[least] + cv_se[least] * one_se) * (1 + TIE)))
