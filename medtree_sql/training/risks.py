"""What each node predicts, and its errors on the rows that pass through it, in sample and held out."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from medtree_sql.training.dataset import Dataset
from medtree_sql.training.grown import Grown, ancestry
from medtree_sql.training.outcomes import Outcomes
from medtree_sql.tree.losses import Losses
from medtree_sql.tree.search.histogram import sum_by

# The rows of an array of errors: weighted sums of 1, the error, its square, and being right.
WEIGHT, ERROR, SQUARE, RIGHT = range(4)


@dataclass(frozen=True)
class Errors:
    ended: np.ndarray  # by tree, of each row at the last node that it reaches
    change: np.ndarray  # what each node's split adds to the errors
    through: np.ndarray  # of all the node's rows, were it a leaf


@dataclass(frozen=True)
class Risks:
    """By node."""

    value: np.ndarray  # the mean on the fitted scale, or the class
    amount: np.ndarray | None  # the mean in the target's own units, under log
    probabilities: np.ndarray | None
    fall: np.ndarray  # in deviance, by the node's split
    fitted: Errors  # of the main trees
    held_out: Errors


def assess(data: Dataset, grown: Grown, found: Outcomes, losses: Losses | None) -> Risks:
    return _of_classes(data, grown, found, losses) if losses else _of_means(data, grown, found)


def _of_children(grown: Grown, values: np.ndarray) -> np.ndarray:
    return sum_by(grown.parent + 1, values, len(grown.parent) + 1)[:, 1:]


def _through(
    grown: Grown, found: Outcomes, sums_at: Callable[[Outcomes, np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Sums by node over the rows that end there, and over all that pass through it."""
    ended = sum_by(found.node, sums_at(found, found.node), len(grown.tree))
    through = ended.copy()
    for at, node in islice(ancestry(grown.parent, found.node), 1, None):
        for sums, added in zip(through, sums_at(found.select(at), node), strict=True):
            np.add.at(sums, node, added)
    return ended, through


def _errors(grown: Grown, found: Outcomes, errors_at: Callable[[Outcomes, np.ndarray], np.ndarray]) -> Errors:
    ended, through = _through(grown, found, errors_at)
    by_tree = sum_by(grown.tree, ended, int(grown.tree.max()) + 1)
    return Errors(by_tree, _of_children(grown, through) + ended - through, through)


def _of_means(data: Dataset, grown: Grown, found: Outcomes) -> Risks:
    criterion, fitted = grown.rule.criterion, found.select(~found.held)

    def totals_at(part: Outcomes, _: np.ndarray) -> np.ndarray:
        sums = part.sums
        return np.stack([sums["w"], sums["w"] * sums["centre"] + sums["y1"], sums.get("amount", sums["w"])])

    weight, total, amount = _through(grown, fitted, totals_at)[1]
    value = np.where(weight > 0, total / weight, data.rows.centre + criterion.level(grown.stats))
    gaps = criterion.weight(grown.stats) * (value - value[grown.parent]) ** 2

    def errors_at(part: Outcomes, node: np.ndarray) -> np.ndarray:
        w, y1, y2, y3, y4 = (part.sums[name] for name in ("w", "y1", "y2", "y3", "y4"))
        d = part.sums["centre"] - value[node]
        error = y2 + d * (2 * y1 + d * w)
        square = y4 + d * (4 * y3 + d * (6 * y2 + d * (4 * y1 + d * w)))
        # An error below the last digit of the mean is rounding.
        is_real = error > w * (4 * np.finfo(float).eps * value[node]) ** 2
        return np.stack([w, error * is_real, np.maximum(square, 0) * is_real, np.zeros(len(w))])

    return Risks(
        value,
        amount / weight if data.roles.options.log else None,
        None,
        _of_children(grown, gaps[None])[0],
        _errors(grown, fitted, errors_at),
        _errors(grown, found.select(found.held), errors_at),
    )


def _of_classes(data: Dataset, grown: Grown, found: Outcomes, losses: Losses) -> Risks:
    group = grown.tree // data.trees
    factors = losses.prior_factors(grown.stats[1:, : len(grown.groups) * data.trees : data.trees])
    weights = np.maximum(grown.stats[1:], 0) * factors[:, group]
    value, deviance = losses.best_class(weights)
    fall = (deviance - _of_children(grown, deviance[None])[0]) * (grown.branches > 0)

    def errors_at(part: Outcomes, node: np.ndarray) -> np.ndarray:
        true, w = part.sums["c"].astype(np.intp), part.sums["w"]
        error = factors[true, group[node]] * losses.costs[true, value[node]]
        return np.stack([w, w * error, w * error**2, w * (true == value[node])])

    return Risks(
        value,
        None,
        weights / weights.sum(axis=0),
        np.where(fall > 1e-11 * deviance[grown.tree], fall, 0),
        _errors(grown, found.select(~found.held), errors_at),
        _errors(grown, found.select(found.held), errors_at),
    )
