"""A job's gates and drift bounds, set against what was measured."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from medtree_sql.errors import UsageError
from medtree_sql.jobs.options import DriftOptions, PublishOptions
from medtree_sql.tree.forest import Forest


@dataclass(frozen=True)
class Check:
    name: str  # the job file's key
    bound: float
    value: float | None  # None: it could not be measured, and so it fails

    @property
    def passed(self) -> bool:
        if self.value is None:
            return False
        return self.value >= self.bound if self.name.startswith("min_") else self.value <= self.bound

    def __str__(self) -> str:
        found = (
            "not measurable"
            if self.value is None
            else f"{self.value:,.0f}"
            if self.value >= 100
            else f"{self.value:.4g}"
        )
        return f"{self.name} = {self.bound:.12g} {'passed' if self.passed else 'FAILED'}: {found}"


def gate_checks(options: PublishOptions, draft: Forest, figures: Mapping[str, Any]) -> list[Check]:
    """A gate that compares with the live version is left out while there is none."""
    gates = options.gates
    if unfit := gates.keys() & ({"min_riv", "max_money_change"} if draft.classes else {"min_accuracy"}):
        kind = "classes" if draft.classes else "amounts"
        raise UsageError(f"The gate {min(unfit)} does not apply to a model that predicts {kind}. Leave it out.")
    new, old, impact = figures.get("draft", {}), figures.get("live"), figures.get("impact")
    values = {"min_rows": draft.rows_used, "min_riv": new.get("riv"), "min_accuracy": new.get("accuracy")}
    if old and impact:
        money = impact.get("money_change_share")
        values["max_error_increase"] = _increase(_error(old), _error(new))
        values["max_money_change"] = None if money is None else abs(money)
        values["max_changed_group"] = impact["changed_group"] / impact["claims"]
    return [Check(name, bound, values[name]) for name, bound in gates.items() if name in values]


def drift_checks(options: DriftOptions, drift: Mapping[str, Any]) -> list[Check]:
    bounds = options.model_dump(exclude={"table", "where"}, exclude_none=True)
    return [Check(name, bound, drift[name.removeprefix("max_")]) for name, bound in bounds.items()]


def _error(metrics: Mapping[str, Any]) -> float | None:
    return 1 - metrics["accuracy"] if "accuracy" in metrics else metrics["rmse"]


def _increase(old: float | None, new: float | None) -> float | None:
    if old is None or new is None:
        return None
    return new / old - 1 if old else math.inf if new else 0.0
