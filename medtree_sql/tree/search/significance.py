"""CHAID's tests and Bonferroni multipliers, all as natural logarithms: real tables' p-values underflow."""

from functools import lru_cache

import numpy as np
from scipy import special

from medtree_sql.tree.search.criteria import Criterion, SquaredError

_UNDERFLOW = 1e-280
_CERTAIN = 1e30  # the F of groups that differ and have no spread


def log_chi_square_tail(statistic: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    tail = special.chdtrc(degrees, statistic)
    result = np.log(np.maximum(tail, _UNDERFLOW))
    if (far := tail <= _UNDERFLOW).any():
        # Two terms of the incomplete gamma function's continued fraction, which is all that it needs this far out.
        a, z = degrees[far] / 2, statistic[far] / 2
        result[far] = a * np.log(z) - z - special.gammaln(a) - np.log(z + 1 - a - (1 - a) / (z + 3 - a))
    return result


def log_f_tail(statistic: np.ndarray, between: np.ndarray, within: np.ndarray) -> np.ndarray:
    tail = special.fdtrc(between, within, statistic)
    result = np.log(np.maximum(tail, _UNDERFLOW))
    if (far := tail <= _UNDERFLOW).any():
        # The incomplete beta function's series is geometric this far out.
        a, b = within[far] / 2, between[far] / 2
        x = a / (a + b * statistic[far])
        leading = a * np.log(x) + b * np.log1p(-x) - np.log(a) - special.betaln(a, b)
        result[far] = leading - np.log1p(-x * (a + b) / (a + 1))
    return result


def group_test(criterion: Criterion, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The F or chi-square statistic and log p of each set of groups, given as statistics by groups by sets."""
    totals = groups.sum(axis=1)
    between = criterion.spread(groups, criterion.centre(totals)[:, None]).sum(axis=0)
    degrees = (groups[0] > 0.5).sum(axis=0) - 1.0
    if isinstance(criterion, SquaredError):
        noise = 1e-12 * criterion.squares(totals)
        within = criterion.squares(totals) - criterion.total(totals) * criterion.level(totals) - between
        spare = criterion.weight(totals) - degrees - 1
        testable = (degrees > 0) & (spare > 0) & (between > noise)
        degrees, spare = np.where(testable, degrees, 1), np.where(testable, spare, 1)
        statistic = np.where(testable, np.where(within > noise, between / degrees / (within / spare), _CERTAIN), 0)
        return statistic, log_f_tail(statistic, degrees, spare)
    degrees *= (criterion.centre(totals) > 1e-12).sum(axis=0) - 1
    statistic = np.where(degrees > 0, between, 0)
    return statistic, log_chi_square_tail(statistic, np.maximum(degrees, 1))


def log_bonferroni(
    levels: np.ndarray, groups: np.ndarray, ordered: bool, has_null: np.ndarray, exhaustive: bool
) -> np.ndarray:
    """For `levels` merged into `groups`, both at least 2 and counting NULL."""
    if exhaustive:
        return np.log(levels * (levels - 1.0 if ordered else levels**2 - 1.0) / 2)
    if not ordered:
        return _log_stirling(1 << int(levels.max()).bit_length(), 1 << int(groups.max()).bit_length())[levels, groups]
    floating = special.comb(levels - 2, groups - 2) + groups * special.comb(levels - 2, groups - 1)
    return np.log(np.where(has_null, floating, special.comb(levels - 1, groups - 1)))


@lru_cache(maxsize=8)
def _log_stirling(items: int, parts: int) -> np.ndarray:
    """The ways to divide so many items into so many non-empty parts."""
    table = np.full((items, parts), -np.inf)
    table[0, 0] = 0
    log_parts = np.log(np.arange(1, parts))
    for count in range(1, items):
        table[count, 1:] = np.logaddexp(log_parts + table[count - 1, 1:], table[count - 1, :-1])
    return table
