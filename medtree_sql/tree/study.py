"""What a payment study adds to a model. A figure is None where it is undefined, or withheld for privacy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from medtree_sql.config import Language

StandardRule = Literal["mean", "median", "mean-within-limit"]
LimitRule = Literal["iqr", "sd", "lognormal", "percentile", "multiple"]
Flag = Literal["high_cv", "no_spread", "mean_above_limit", "few_cases", "few_for_percentile", "withheld"]

# The bounds are checked when a model file is read, so that an edited one cannot break a chart.
Amount = Annotated[float, Field(gt=1e-100, lt=1e150)]
Real = Annotated[float, Field(gt=-1e150, lt=1e150)]
Cases = Annotated[int, Field(gt=0, lt=2**63)]
Count = Annotated[int, Field(ge=0, lt=2**63)]

FEWEST_IN_A_SUM = 3
FEWEST_IN_A_CELL = 11


@dataclass(frozen=True, slots=True)
class Group:
    """The cases of one leaf. Amounts are in money unless they say log."""

    leaf: Count
    n: Cases
    mean: Amount | None = None
    sd: Real | None = None
    mean_log: Real | None = None
    sd_log: Real | None = None
    median: Amount | None = None
    p25: Amount | None = None
    p75: Amount | None = None
    whiskers: tuple[Amount, Amount] | None = None  # P10 and P90, rounded
    mean_within_limit: Amount | None = None
    weight: Real | None = None
    standard: Amount | None = None
    limit: Amount | None = None
    n_over: Count | None = None
    excess: Real | None = None
    flags: tuple[Flag, ...] = ()

    @property
    def cv(self) -> float | None:
        return self.sd / self.mean if self.sd is not None and self.mean else None

    @property
    def needs_review(self) -> bool:
        return any(flag in self.flags for flag in ("high_cv", "no_spread", "mean_above_limit"))


@dataclass(frozen=True, slots=True)
class Cell:
    """The cases with one level of a factor, or with low <= value < high."""

    kind: Literal["level", "band", "missing", "pooled"]
    n: Cases
    amount: Amount
    level: str = ""
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True)
class Totals:
    """Some groups taken together."""

    n: Cases
    mean: Amount | None = None
    riv: Real | None = None
    riv_log: Real | None = None
    n_limited: Count = 0  # cases in groups that have a limit
    n_over: Count = 0
    excess: Real | None = None
    excess_omits: Count = 0  # cases over the limit that it leaves out, since the rest is shown and they are few


@dataclass(frozen=True, slots=True)
class Disease:
    group: str | None  # as in its tree
    totals: Totals
    groups: tuple[Group, ...]
    factors: dict[str, tuple[Cell, ...]]
    kruskal_h: Real | None = None
    kruskal_p: Real | None = None
    quantiles: tuple[
        tuple[Annotated[float, Field(gt=-9, lt=9)], Amount], ...
    ] = ()  # a normal score, and the rounded payment there


@dataclass(frozen=True, slots=True)
class Exclusion:
    """A line of the ledger: the rows for which this was the first reason."""

    kind: Literal["outside", "short_stay", "low_payment", "not_positive", "missing", "own", "no_tree"]
    n: Count
    amount: float | None = None
    name: str = ""  # the column, or the name of the analyst's own rule
    bound: float | None = None


@dataclass(frozen=True, slots=True)
class Candidate:
    """A predictor's standing when they were screened."""

    name: str
    percent: Real
    kept: bool


@dataclass(frozen=True)
class Study:
    standard_rule: StandardRule
    limit_rule: LimitRule
    limit_k: Real
    min_cases: Count
    totals: Totals
    diseases: tuple[Disease, ...]
    ledger: tuple[Exclusion, ...]
    language: Language = "en"
    stay: str | None = None
    date_factors: tuple[str, ...] = ()  # their bands are in seconds since 1970
    zero_or_one: tuple[str, ...] = ()  # numeric predictors that held no other value
    repeated_keys: Count = 0
    repeated_rows: Count = 0
    candidates: tuple[Candidate, ...] = ()
    restating: tuple[str, ...] = ()
    without_predictors: Count = 0  # kept cases that took no part in the fit

    @cached_property
    def groups(self) -> dict[tuple[str | None, int], Group]:
        """Every group, by its tree's `group` and its leaf."""
        return {(disease.group, group.leaf): group for disease in self.diseases for group in disease.groups}
