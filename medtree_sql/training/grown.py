"""The trees of a batch as the grower leaves them: arrays by node."""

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
    stand_ins: StandIns
    default: np.ndarray


@dataclass(frozen=True)
class Grown:
    """The trees of some groups. Nodes are numbered level by level, and root t is node t."""

    groups: np.ndarray
    rule: SplitRule
    levels: list[Level]
    tree: np.ndarray
    parent: np.ndarray
    depth: np.ndarray
    stats: np.ndarray
    roots: list[Histogram]  # of the main trees

    @cached_property
    def branches(self) -> np.ndarray:
        return np.bincount(self.parent[self.parent >= 0], minlength=len(self.parent))
