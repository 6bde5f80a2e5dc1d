"""The formulas of a payment standard. No database."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

lazy from scipy.special import chdtrc

from medtree_sql.payments.options import StandardsOptions
from medtree_sql.scoring.moments import Moments, pooled
from medtree_sql.tree.study import Flag, Group, Totals

FEWEST_TO_PLOT = 20  # from here on P10 and P90 owe nothing to the least and the greatest payment


@dataclass(frozen=True)
class Sample:
    """What the database said of one group."""

    leaf: int
    money: Moments
    logs: Moments
    percentiles: Mapping[float, float]


def position(n: int, percent: float) -> tuple[int, int, float]:
    """A percentile lies at (n + 1) p: the positions on either side, and how far along from the lower."""
    at = min(max((n + 1) * percent / 100, 1), n)
    return int(at), min(int(at) + 1, n), at - int(at)


def blurred(amount: float) -> float:
    """Exact enough to plot, and no longer anyone's bill."""
    return float(f"{amount:.3g}")


def upper_limit(sample: Sample, disease_cases: int, options: StandardsOptions) -> tuple[float | None, Flag | None]:
    """The limit, or why there is none."""
    money, logs, k, at = sample.money, sample.logs, options.k, sample.percentiles
    if disease_cases < options.min_cases or money.n <= max(options.fewest_in_a_sum, 1):
        return None, "few_cases"
    if options.limit_rule == "percentile":
        # Past the last position a percentile is just the greatest payment.
        is_maximum = position(money.n, k)[0] == money.n
        return (None, "few_for_percentile") if is_maximum and not options.show_small else (at[k], None)
    if options.limit_rule == "iqr":
        return at[75] + k * (at[75] - at[25]), None
    if options.limit_rule == "multiple":
        return k * money.mean, None
    if options.limit_rule == "sd" or not money.squares:
        return money.mean + k * money.sd, None
    return math.exp(min(logs.mean + k * logs.sd, 200)), None


def group_figures(
    sample: Sample,
    limit: tuple[float | None, Flag | None],
    over: tuple[int, float],
    overall_mean: float,
    options: StandardsOptions,
) -> Group:
    """A group's row of the standards table, less what would give a patient's bill away."""
    money, at, fewest = sample.money, sample.percentiles, options.fewest_in_a_sum
    (cap, no_limit), (n_over, excess) = limit, over
    if money.n < fewest:
        return Group(sample.leaf, money.n, flags=("few_cases", "withheld"))
    within = money.mean
    if cap is not None and 0 < n_over < money.n:
        within = (money.total - excess - n_over * cap) / (money.n - n_over)
    flags: dict[Flag | None, object] = {
        no_limit: True,
        "high_cv": money.n > 1 and money.sd >= money.mean,
        "no_spread": money.n > 1 and at[25] == at[75],
        "mean_above_limit": cap is not None and money.mean > cap,
    }
    group = Group(
        sample.leaf,
        money.n,
        mean=money.mean,
        sd=money.sd if money.n > 1 else None,
        mean_log=sample.logs.mean,
        sd_log=sample.logs.sd if money.n > 1 else None,
        median=at[50],
        p25=at[25],
        p75=at[75],
        whiskers=(blurred(at[10]), blurred(at[90])) if money.n >= FEWEST_TO_PLOT else None,
        weight=money.mean / overall_mean,
        standard={"mean": money.mean, "median": at[50], "mean-within-limit": within}[options.standard],
        flags=tuple(flag for flag, raised in flags.items() if flag and raised),
    )
    if money.n == fewest:
        # The quartiles of three cases are the least and the greatest.
        group = replace(group, p25=None, p75=None)
    if cap is None:
        return group
    if 0 < n_over < fewest:
        # Beside the mean, the mean within the limit would tell the same sum.
        return replace(group, limit=cap, n_over=n_over)
    return replace(group, limit=cap, n_over=n_over, excess=excess, mean_within_limit=within)


def totals(samples: Sequence[Sample], groups: Sequence[Group], fewest: int) -> Totals:
    money, logs = [sample.money for sample in samples], [sample.logs for sample in samples]
    whole = pooled(money)
    if whole.n < fewest:
        return Totals(whole.n)
    limited = [group for group in groups if group.limit is not None]
    cases, over = sum(group.n for group in limited), sum(group.n_over or 0 for group in limited)
    return Totals(whole.n, whole.mean, _riv(money), _riv(logs), cases, over)


def with_excess(whole: Totals, exact: float, shown: Iterable[float | None], untold: int, fewest: int) -> Totals:
    """The exact excess, unless that less its shown parts would tell the money of a few `untold` cases."""
    if 0 < untold < fewest:
        return replace(whole, excess=math.fsum(filter(None, shown)) or None, excess_omits=untold)
    return replace(whole, excess=exact if whole.n_limited else None)


def _riv(parts: Sequence[Moments]) -> float | None:
    total = pooled(parts).squares
    return max(0.0, 1 - sum(part.squares for part in parts) / total) if total else None


def kruskal_wallis(ranks: Sequence[tuple[int, float, float]]) -> tuple[float | None, float | None]:
    """H corrected for ties, and its p, from each group's cases, sum of ranks and sum of squared ranks."""
    n = sum(count for count, _, _ in ranks)
    middle = sum(total for _, total, _ in ranks) / n
    spread = sum(squares for _, _, squares in ranks) - n * middle**2
    if len(ranks) < 2 or spread <= 0:
        return None, None
    statistic = (n - 1) * sum(count * (total / count - middle) ** 2 for count, total, _ in ranks) / spread
    return statistic, float(chdtrc(len(ranks) - 1, statistic))
