"""What the grower asks of a split rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from medtree_sql.tree.search.criteria import Criterion
from medtree_sql.tree.search.histogram import Histogram

# Codes have no order. Bands are a number between given cut points. Values may be cut between any two, and so may
# the values that bins hold.
Scale = Literal["codes", "bands", "values", "bins"]
UNPLACED = -1


def no_entries(bar: np.ndarray) -> np.ndarray:
    """For a predictor that has no bins to look into."""
    return np.zeros(0, np.intp)


@dataclass(frozen=True)
class Frontier:
    """The nodes that may be split next, across all trees."""

    depth: int
    tree: np.ndarray
    totals: np.ndarray
    noise: np.ndarray  # a gain that rounding alone could produce
    class_factors: np.ndarray | None  # what priors and costs make of each class's weight

    def __len__(self) -> int:
        return len(self.tree)


@dataclass(frozen=True)
class Found:
    """One predictor's best split of each node."""

    score: np.ndarray  # -inf where there is none
    detail: np.ndarray
    improvement: np.ndarray  # counts towards importance
    acceptable: np.ndarray
    # Given all the entries of some nodes: their branches, numbered from 0 in each node, or UNPLACED.
    branches: Callable[[np.ndarray], np.ndarray]
    # Given a score for each node: the entries within or beside which a cut could reach it.
    promising: Callable[[np.ndarray], np.ndarray] = no_entries

    def at_least(self, other: Found) -> Found:
        """With the other's figures at the nodes where it scores higher."""
        higher = other.score > self.score
        figures = ("score", "detail", "improvement", "acceptable")
        return replace(self, **{name: np.where(higher, getattr(other, name), getattr(self, name)) for name in figures})


class SplitRule(ABC):
    criterion: Criterion
    # Whether a row that no split can place follows the heaviest branch, or stays at its node.
    follows_majority = True

    @abstractmethod
    def search(self, feature: int, scale: Scale, histogram: Histogram, frontier: Frontier) -> Found: ...
