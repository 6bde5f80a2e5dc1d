"""The trees of a batch as the grower leaves them: arrays by node."""

from collections.abc import Iterator
from dataclasses import dataclass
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
    is_sure: np.ndarray  # growth sent each of the node's rows, even a held-out one, where the finished tree does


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
    roots: list[Histogram]  # of the main trees

    @cached_property
    def branches(self) -> np.ndarray:
        return np.bincount(self.parent[self.parent >= 0], minlength=len(self.parent))

    @cached_property
    def surely_reached(self) -> np.ndarray:
        """For each node, the deepest node that the rows which growth brought to it also reach in the finished tree."""
        reached = np.arange(len(self.parent))
        for level in self.levels:
            split, above = level.division.parent, reached[level.ids]
            unsure = np.flatnonzero(~(level.is_sure & (above == level.ids))[split])
            reached[level.first_child[0] + unsure] = above[split[unsure]]
        return reached


def ancestry(parent: np.ndarray, node: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The entries with their own nodes, then with their parents, and so on up."""
    entries = np.arange(len(node))
    while len(entries):
        yield entries, node
        node = parent[node]
        entries, node = entries[node >= 0], node[node >= 0]
