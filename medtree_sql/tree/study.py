"""What a payment study adds to a model. A figure is None where it is undefined, or withheld for privacy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from medtree_sql.config import Language

StandardRule = Literal["mean", "median", "mean-within-limit"]
LimitRule = Literal["iqr", "sd", "lognormal", "percentile", "multiple"]
Flag = Literal["high_cv", "no_spread", "mean_above_limit", "few_cases", "few_for_percentile", "withheld"]

FEWEST_IN_A_SUM = 3
FEWEST_IN_A_CELL = 11


@dataclass(frozen=True, slots=True)
class Group:
    """The cases of one leaf. Amounts are in money unless they say log."""

    leaf: int
    n: int
    mean: float | None = None
    sd: float | None = None
    mean_log: float | None = None
    sd_log: float | None = None
    median: float | None = None
    p25: float | None = None
    p75: float | None = None
    whiskers: tuple[float, float] | None = None  # P10 and P90, rounded
    mean_within_limit: float | None = None
    weight: float | None = None
    standard: float | None = None
    limit: float | None = None
    n_over: int | None = None
    excess: float | None = None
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
    n: int
    amount: float
    level: str = ""
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True)
class Totals:
    """Some groups taken together."""

    n: int
    mean: float | None = None
    riv: float | None = None
    riv_log: float | None = None
    n_limited: int = 0  # cases in groups that have a limit
    n_over: int = 0
    excess: float | None = None
    excess_omits: int = 0  # cases over the limit that it leaves out, since the rest is shown and they are few


@dataclass(frozen=True, slots=True)
class Disease:
    group: str | None  # as in its tree
    totals: Totals
    groups: tuple[Group, ...]
    factors: dict[str, tuple[Cell, ...]]
    kruskal_h: float | None = None
    kruskal_p: float | None = None
    quantiles: tuple[tuple[float, float], ...] = ()  # a normal score, and the rounded payment there


@dataclass(frozen=True, slots=True)
class Exclusion:
    """A line of the ledger: the rows for which this was the first reason."""

    kind: Literal["outside", "short_stay", "low_payment", "not_positive", "missing", "own", "no_tree"]
    n: int
    amount: float | None = None
    name: str = ""  # the column, or the name of the analyst's own rule
    bound: float | None = None


@dataclass(frozen=True, slots=True)
class Candidate:
    """A predictor's standing when they were screened."""

    name: str
    percent: float
    kept: bool


@dataclass(frozen=True)
class Study:
    standard_rule: StandardRule
    limit_rule: LimitRule
    limit_k: float
    min_cases: int
    totals: Totals
    diseases: tuple[Disease, ...]
    ledger: tuple[Exclusion, ...]
    language: Language = "en"
    stay: str | None = None
    date_factors: tuple[str, ...] = ()  # their bands are in seconds since 1970
    repeated_keys: int = 0
    repeated_rows: int = 0
    candidates: tuple[Candidate, ...] = ()
    restating: tuple[str, ...] = ()
    without_predictors: int = 0  # kept cases that took no part in the fit

    @cached_property
    def groups(self) -> dict[tuple[str | None, int], Group]:
        """Every group, by its tree's `group` and its leaf."""
        return {(disease.group, group.leaf): group for disease in self.diseases for group in disease.groups}
