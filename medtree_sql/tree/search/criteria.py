"""Impurity criteria.

Each is stated as a spread: the weight of a part of a node times its distance from the whole node. A split's gain is the
sum of its parts' spreads. That equals the fall in impurity, but has no large terms that cancel.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

_TINY = 1e-300
_ROUNDING = 1e-11


class Criterion(ABC):
    """Arguments have a first axis of statistics, the count of rows first. A centre is from `centre`."""

    @abstractmethod
    def weight(self, stats: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def centre(self, stats: np.ndarray) -> np.ndarray:
        """The mean, or the class shares, along a first axis."""

    @abstractmethod
    def spread(self, part: np.ndarray, centre: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def shattered(self, part: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The spread if each row were a part of its own. No way of dividing the rows has more."""

    @abstractmethod
    def level(self, stats: np.ndarray) -> np.ndarray:
        """The mean target or class index, which orders codes and tells left from right."""

    def gain(self, left: np.ndarray, right: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return self.spread(left, centre) + self.spread(right, centre)

    def blur(self, part: np.ndarray) -> np.ndarray:
        """How much rounding may have hidden of what `shattered` gives, which therefore includes it."""
        return np.zeros_like(part[0])

    def linear(self, stats: np.ndarray) -> np.ndarray:
        """The statistics that a gain reads."""
        return stats


class Quadratic(Criterion):
    """A criterion whose spread is a squared excess over a weight, which bounds the gain within a bin cheaply."""

    @abstractmethod
    def squared_excess(self, part: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The squared length of the part's sums, less what its weight would have at the centre."""

    @abstractmethod
    def scatter(self, part: np.ndarray) -> np.ndarray:
        """The part's weight times its sum of squares about its own mean."""


@dataclass(frozen=True)
class SquaredError(Quadratic):
    """Statistics: rows, the weight if there are weights, the weighted sum, and if needed the sum of squares."""

    weighted: bool

    def weight(self, stats: np.ndarray) -> np.ndarray:
        return stats[int(self.weighted)]

    def total(self, stats: np.ndarray) -> np.ndarray:
        return stats[self.weighted + 1]

    def linear(self, stats: np.ndarray) -> np.ndarray:
        return stats[: self.weighted + 2]

    def squares(self, stats: np.ndarray) -> np.ndarray:
        return stats[self.weighted + 2]

    def level(self, stats: np.ndarray) -> np.ndarray:
        return self.total(stats) / np.maximum(self.weight(stats), _TINY)

    def centre(self, stats: np.ndarray) -> np.ndarray:
        return self.level(stats)[None]

    def squared_excess(self, part: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return np.square(self.total(part) - self.weight(part) * centre[0])

    def scatter(self, part: np.ndarray) -> np.ndarray:
        return self.squares(part) * self.weight(part) * (1 + _ROUNDING) - np.square(self.total(part))

    def spread(self, part: np.ndarray, centre: np.ndarray) -> np.ndarray:
        excess = self.squared_excess(part, centre)
        return np.divide(excess, self.weight(part), out=np.zeros_like(excess), where=part[0] > 0.5)

    def gain(self, left: np.ndarray, right: np.ndarray, centre: np.ndarray) -> np.ndarray:
        one, other = self.weight(left), self.weight(right)
        return self.squared_excess(left, centre) * (one + other) / (one * other)

    def blur(self, part: np.ndarray) -> np.ndarray:
        return _ROUNDING * np.abs(self.squares(part))

    def shattered(self, part: np.ndarray, centre: np.ndarray) -> np.ndarray:
        within = np.maximum(self.squares(part) - self.total(part) * self.level(part), 0)
        return within + self.blur(part) + self.spread(part, centre)


class ClassCriterion(Criterion):
    """Statistics: rows, then the weight of each class."""

    @abstractmethod
    def distance(self, shares: np.ndarray, centre: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def pure_distance(self, centre: np.ndarray) -> np.ndarray:
        """For each class, the distance of a part that holds it alone."""

    def weight(self, stats: np.ndarray) -> np.ndarray:
        return stats[1:].sum(axis=0)

    def centre(self, stats: np.ndarray) -> np.ndarray:
        weights = np.maximum(stats[1:], 0)
        return weights / np.maximum(weights.sum(axis=0), _TINY)

    def level(self, stats: np.ndarray) -> np.ndarray:
        return np.tensordot(np.arange(len(stats) - 1.0), self.centre(stats), 1)

    def spread(self, part: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return np.maximum(self.weight(part) * self.distance(self.centre(part), centre), 0)

    def shattered(self, part: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return (part[1:] * self.pure_distance(centre)).sum(axis=0)


class Gini(ClassCriterion, Quadratic):
    def squared_excess(self, part: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return np.square(part[1:] - self.weight(part) * centre).sum(axis=0)

    def scatter(self, part: np.ndarray) -> np.ndarray:
        return np.square(self.weight(part)) - np.square(part[1:]).sum(axis=0)

    def gain(self, left: np.ndarray, right: np.ndarray, centre: np.ndarray) -> np.ndarray:
        one, other = self.weight(left), self.weight(right)
        whole = one + other
        # A side that weighs next to nothing can come out of the subtraction as 0 or less.
        return self.squared_excess(left, centre) * whole / np.maximum(one * other, 1e-15 * whole * whole + _TINY)

    def distance(self, shares: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return np.square(shares - centre).sum(axis=0)

    def pure_distance(self, centre: np.ndarray) -> np.ndarray:
        return 1 - 2 * centre + np.square(centre).sum(axis=0)


class Entropy(ClassCriterion):
    """In natural logarithms."""

    def distance(self, shares: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return (shares * np.log(np.maximum(shares, _TINY) / np.maximum(centre, _TINY))).sum(axis=0)

    def pure_distance(self, centre: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(centre, _TINY))


class Twoing(ClassCriterion):
    """Two spreads add up to the node's weight times Breiman's pL pR / 4 (sum of |p(j|L) - p(j|R)|) squared."""

    def distance(self, shares: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return np.square(np.abs(shares - centre).sum(axis=0) / 2)

    def pure_distance(self, centre: np.ndarray) -> np.ndarray:
        return np.square(1 - centre)


class Pearson(ClassCriterion):
    """Spreads add up to the chi-square statistic."""

    def distance(self, shares: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return (np.square(shares - centre) / np.maximum(centre, 1e-15)).sum(axis=0)

    def pure_distance(self, centre: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(centre, 1e-15) - 1


CLASS_CRITERIA: dict[str, ClassCriterion] = {"gini": Gini(), "entropy": Entropy(), "twoing": Twoing()}
