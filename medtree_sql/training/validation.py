"""Each group's pruning table, and the choice among its subtrees."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from medtree_sql.config import FitOptions
from medtree_sql.training.grown import Grown
from medtree_sql.training.risks import ERROR, RIGHT, SQUARE, WEIGHT, Errors, Risks
from medtree_sql.tree.nodes import Subtree
from medtree_sql.tree.pruning import Ladder, chosen_row, merge_ties, typical_costs, weakest_links

_AS_GROWN = -1.0  # a cost that prunes nothing


@dataclass(frozen=True)
class Verdict:
    subtrees: tuple[Subtree, ...]
    cost: float | None  # per case, at which to prune; None keeps the tree as grown
    test_errors: np.ndarray  # of the chosen tree on the test rows


def tidy(values: np.ndarray) -> np.ndarray:
    """To 13 digits: the rest depends on the order in which the database added."""
    digits = 12 - np.floor(np.log10(np.abs(np.where(np.isfinite(values) & (values != 0), values, 1))))
    up, down = 10.0 ** np.clip(digits, 0, 300), 10.0 ** np.maximum(-digits, 0)
    return np.rint(values * up / down) / up * down


class Validation:
    def __init__(self, grown: Grown, risks: Risks, options: FitOptions, trees: int) -> None:
        self.grown, self.risks, self.options, self.trees = grown, risks, options, trees
        fall = risks.fall.copy()
        for level in grown.levels[:1]:
            fall[level.ids[level.division.forced]] = np.inf
        self.added = np.maximum(grown.branches - 1, 0)
        # Per case of the node's own tree, which scales a fold's tree to the main one.
        self.alpha = weakest_links(grown.parent, grown.depth, fall, self.added)
        self.alpha /= np.maximum(grown.rule.criterion.weight(grown.stats)[grown.tree], np.finfo(float).tiny)

    def verdicts(self) -> Iterator[Verdict]:
        """For each group. It also settles the alphas of the group's main tree."""
        grown = self.grown
        count, inner = len(grown.groups) * self.trees, np.flatnonzero(self.added)
        inner = inner[np.argsort(grown.tree[inner], kind="stable")]
        ends = np.searchsorted(grown.tree[inner], np.arange(count + 1))
        for root in range(0, count, self.trees):
            yield self._verdict(
                root, inner[ends[root] : ends[root + 1]], inner[ends[root + 1] : ends[root + self.trees]]
            )

    def _ladder(self, errors: Errors, roots: slice, inner: np.ndarray) -> Ladder:
        return Ladder(errors.ended[:, roots].sum(axis=1), self.alpha[inner], errors.change.take(inner, 1))

    def _verdict(self, root: int, inner: np.ndarray, inner_of_folds: np.ndarray) -> Verdict:
        options, risks, main, folds = (
            self.options,
            self.risks,
            slice(root, root + 1),
            slice(root + 1, root + self.trees),
        )
        alpha = self.alpha[inner] = tidy(merge_ties(self.alpha[inner]))
        costs = np.unique(np.append(alpha[np.isfinite(alpha)], 0.0))[::-1]
        tested = typical_costs(costs)
        if options.family != "cart":
            # These trees are not pruned, unless a cap on their leaves asks for it.
            rows = slice(None) if options.max_leaves else slice(0)
            costs, tested = np.append(costs[rows], _AS_GROWN), np.append(tested[rows], _AS_GROWN)
        added = self.added[inner]
        leaves = Ladder(np.array([1 + added.sum()]), alpha, added[None]).at(costs)[0]
        distinct = np.append(leaves[1:] != leaves[:-1], True)
        costs, tested, leaves = costs[distinct], tested[distinct], leaves[distinct]
        columns = [*_per_case(self._ladder(risks.fitted, main, inner).at(costs))[:2]]
        # A fold that holds all of a group's rows leaves its tree nothing to learn from.
        is_validated = self.trees > 1 and bool(self.grown.stats[0, folds].all())
        if is_validated:
            columns += _per_case(self._ladder(risks.held_out, folds, inner_of_folds).at(tested))[
                : 2 + (risks.probabilities is not None)
            ]
        table = tidy(np.stack(columns))
        allowed = max(int((leaves <= (options.max_leaves or np.inf)).sum()), 1)
        if options.pruning != "none":
            cost = costs[
                chosen_row(table[2, :allowed], table[3, :allowed], options.pruning == "1se") if is_validated else 0
            ]
        else:
            cost = _AS_GROWN if 1 + added.sum() <= (options.max_leaves or np.inf) else costs[allowed - 1]
        rows_of_table = zip(leaves.tolist(), np.maximum(costs, 0).tolist(), *table.tolist(), strict=True)
        test_errors = self._ladder(risks.held_out, main, inner).at(np.array([cost]))[:, 0]
        return Verdict(
            tuple(Subtree(*row) for row in rows_of_table), None if cost == _AS_GROWN else float(cost), test_errors
        )


def _per_case(errors: np.ndarray) -> list[np.ndarray]:
    """The risk, its standard error, and the accuracy."""
    weight = errors[WEIGHT]
    risk = np.maximum(errors[ERROR], 0) / weight
    variance = errors[SQUARE] / weight - risk**2
    return [risk, np.sqrt(np.where(variance > 1e-13 * risk**2, variance, 0) / weight), errors[RIGHT] / weight]
