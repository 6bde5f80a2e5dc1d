"""A count, mean and sum of squares, which pool without losing digits."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Moments(NamedTuple):
    n: int
    mean: float
    squares: float  # about the mean

    @classmethod
    def about(cls, centre: float, n: int, total: float, squares: float) -> Moments:
        """From sums of the distances to a point near the mean."""
        return cls(n, centre + total / n, max(0.0, squares - total * total / n))

    @property
    def total(self) -> float:
        return self.n * self.mean

    @property
    def sd(self) -> float:
        return math.sqrt(self.squares / (self.n - 1))


def pooled(parts: Iterable[Moments]) -> Moments:
    items = list(parts)
    n, origin = sum(item.n for item in items), items[0].mean
    mean = origin + math.fsum(item.n * (item.mean - origin) for item in items) / n
    return Moments(n, mean, math.fsum(item.squares + item.n * (item.mean - mean) ** 2 for item in items))
