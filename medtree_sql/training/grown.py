"""The trees of a batch as the grower leaves them: arrays by node."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from medtree_sql.training.choosing import Division
from medtree_sql.training.stand_ins import StandIns
from medtree_sql.tree.search.histogram import Histogram
from medtree_sql.tree.search.rule import SplitRule


@dataclass(frozen=True)
class Level:
    """The splits made at one depth."""

    ids: np.ndarray  # of the nodes that split
    first_child: np.ndarray
    division: Division
    default: np.ndarray


@dataclass(frozen=True)
class Grown:
    """The trees of some groups. Nodes are numbered level by level, and root t is node t."""

    groups: np.ndarray
    rule: SplitRule
    levels: list[Level]
    stand_ins: list[StandIns]
    tree: np.ndarray
    parent: np.ndarray
    depth: np.ndarray
    stats: np.ndarray
    # Growth sends a held-out row that a split cannot place to the default child, and the finished tree by surrogates.
    # So of the rows that growth brought to a node, it is sure only that they reach this ancestor, or the node itself.
    surely_reached: np.ndarray
    roots: list[Histogram]  # of the main trees

    def deeper(self, ids: np.ndarray, division: Division, default: np.ndarray, is_sure: np.ndarray) -> Grown:
        """With these nodes split. `is_sure` marks those whose rows growth sends just as the finished tree will."""
        first, parent = len(self.tree), ids[division.parent]
        above, children = self.surely_reached[parent], first + np.arange(len(parent))
        return replace(
            self,
            levels=[*self.levels, Level(ids, first + division.first_child, division, default)],
            tree=np.append(self.tree, self.tree[parent]),
            parent=np.append(self.parent, parent),
            depth=np.append(self.depth, self.depth[parent] + 1),
            stats=np.hstack([self.stats, division.children]),
            surely_reached=np.append(
                self.surely_reached, np.where(is_sure[division.parent] & (above == parent), children, above)
            ),
        )

    @cached_property
    def branches(self) -> np.ndarray:
        return np.bincount(self.parent[self.parent >= 0], minlength=len(self.parent))

    @cached_property
    def height(self) -> np.ndarray:
        """The most splits between each node and a leaf below it."""
        height = np.zeros(len(self.parent), np.intp)
        for level in reversed(self.levels):
            children = level.first_child[0] + np.arange(level.division.branches.sum())
            height[level.ids] = np.maximum.reduceat(height[children], level.division.first_child) + 1
        return height


def ancestry(parent: np.ndarray, node: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The entries with their own nodes, then with their parents, and so on up."""
    entries = np.arange(len(node))
    while len(entries):
        yield entries, node
        node = parent[node]
        entries, node = entries[node >= 0], node[node >= 0]
