"""What priors and misclassification costs do to class weights."""

from dataclasses import dataclass

import numpy as np

from medtree_sql.config import FitOptions
from medtree_sql.errors import UsageError, listed, suggest
from medtree_sql.tree.search.histogram import TIE


@dataclass(frozen=True)
class Losses:
    """Class weights here have a first axis of classes."""

    costs: np.ndarray  # true class by predicted class
    priors: np.ndarray | None

    @classmethod
    def of(cls, options: FitOptions, classes: tuple[str, ...]) -> Losses:
        def place(name: str, option: str) -> int:
            if name not in classes:
                raise UsageError(
                    f"{option} names the class {name!r}, which no row has. {suggest(name, classes, 'value')}"
                )
            return classes.index(name)

        costs = 1 - np.eye(len(classes))
        for true, row in (options.costs or {}).items():
            for predicted, cost in row.items():
                costs[place(true, "costs"), place(predicted, "costs")] = cost
        if options.costs and (costs.diagonal().any() or not costs.sum(axis=1).all()):
            raise UsageError(
                "In costs, a right prediction must cost 0, and each class needs some error that costs more."
            )
        if not isinstance(options.priors, dict):
            return cls(costs, np.ones(len(classes)) if options.priors else None)
        priors = np.zeros(len(classes))
        for name, prior in options.priors.items():
            priors[place(name, "priors")] = prior
        if lacking := [name for name, prior in zip(classes, priors, strict=True) if not prior]:
            raise UsageError(f"priors needs a probability above 0 for every class. Add one for: {listed(lacking)}.")
        if abs(priors.sum() - 1) > 0.011:
            raise UsageError(f"The priors add up to {priors.sum():g}. Make them add up to 1.")
        return cls(costs, priors)

    @property
    def are_plain(self) -> bool:
        return self.priors is None and np.array_equal(self.costs, 1 - np.eye(len(self.costs)))

    def prior_factors(self, totals: np.ndarray) -> np.ndarray:
        """Each class's prior over its share of the weight. A class that a group lacks gives up its prior."""
        if self.priors is None:
            return np.ones_like(totals)
        priors = self.priors[:, None] * (totals > 0)
        return np.divide(
            priors / priors.sum(axis=0) * totals.sum(axis=0), totals, out=np.zeros_like(totals), where=totals > 0
        )

    def search_factors(self, totals: np.ndarray) -> np.ndarray:
        """The same for the altered priors, by which the split search allows for costs."""
        altered = self.prior_factors(totals) * self.costs.sum(axis=1)[:, None]
        return altered * totals.sum(axis=0) / (altered * totals).sum(axis=0)

    def best_class(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class that costs least to predict, the first on a tie, and that cost."""
        cost = self.costs.T @ np.maximum(weights, 0)
        least = cost.min(axis=0)
        return (cost <= least + TIE * 1e-2 * cost.max(axis=0)).argmax(axis=0), least
