"""Payment broken down by each factor, with small cells pooled."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from medtree_sql.db.levels import level_of
from medtree_sql.db.session import Session
from medtree_sql.db.source import Source
from medtree_sql.scoring.moments import Moments
from medtree_sql.scoring.numbering import read_column
from medtree_sql.sql.dialect import EPOCH
from medtree_sql.sql.render import Sql, render
from medtree_sql.tree.forest import Feature
from medtree_sql.tree.rules import natural_order
from medtree_sql.tree.study import Cell

_MOST_CELLS = 12
_BANDS = 7
_FACTORS_PER_SCAN = 200
_MONTH = 365.25 * 86400 / 12


@dataclass(frozen=True)
class Factor:
    feature: Feature
    cell: Sql  # over the relation `t`: a level, or the index of a band
    cuts: tuple[float, ...] | None = None  # None: each value is a level
    zero_or_one: bool = False


def plan_factors(kept: Source, features: Sequence[Feature], own_cuts: dict[str, Sequence[Any]]) -> list[Factor]:
    """Codes and a few whole numbers are shown one by one; other numbers in round bands, alike for every disease."""
    dialect = kept.session.dialect
    values = {}
    for feature in features:
        if not feature.categorical:
            raw = Sql(f"t.{dialect.ident(feature.name)}")
            values[feature] = dialect.seconds(raw) if feature.type == "date" else dialect.number(raw)
    measured = list(values)
    ranges: dict[Feature, Sequence[Any]] = {}
    for start in range(0, len(measured), _FACTORS_PER_SCAN):
        batch = measured[start : start + _FACTORS_PER_SCAN]
        query = render("payments/ranges", dialect, relation=kept.table.sql, values=[values[item] for item in batch])
        (row,) = kept.session.rows(query)
        ranges |= {feature: row[1 + 5 * i : 6 + 5 * i] for i, feature in enumerate(batch)}

    def factor(feature: Feature) -> Factor:
        cuts = None
        if not feature.categorical:
            given = own_cuts.get(feature.name)
            cuts = _given_cuts(feature, given) if given else _round_cuts(feature, *ranges[feature])
        if cuts is None:
            return Factor(
                feature,
                read_column(kept, feature.name, as_code=True),
                None,
                tuple(ranges.get(feature, ())[:2]) == (0, 1),
            )
        value = values[feature]
        below = [f"WHEN {value} < {dialect.double_literal(cut)} THEN {band}" for band, cut in enumerate(cuts)]
        return Factor(feature, Sql(f"CASE {' '.join(below)} WHEN {value} IS NOT NULL THEN {len(cuts)} END"), cuts)

    return list(map(factor, features))


def _given_cuts(feature: Feature, cuts: Sequence[Any]) -> tuple[float, ...]:
    is_date = feature.type == "date"
    return tuple(sorted({_seconds(datetime.fromisoformat(str(cut))) if is_date else float(cut) for cut in cuts}))


def _round_cuts(feature: Feature, *figures: Any) -> tuple[float, ...] | None:
    if any(figure is None or not math.isfinite(figure) for figure in figures):
        return (0.0,)
    least, greatest, mean, mean_square, has_fractions = map(float, figures)
    if feature.type == "date":
        return _month_starts(least, greatest)
    if not has_fractions and greatest - least < _MOST_CELLS:
        return None
    sd = math.sqrt(max(0.0, mean_square - mean * mean))
    low, high = max(least, mean - 2 * sd), min(greatest, mean + 2 * sd)
    if not high > low:
        return ()
    rough = max((high - low) / _BANDS, 0.0 if has_fractions else 1.0)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough * 0.8)
    return tuple(sorted({float(f"{i * step:.12g}") for i in range(int(low // step) + 1, math.ceil(high / step))}))


def _month_starts(least: float, greatest: float) -> tuple[float, ...]:
    first, last = (round(seconds / _MONTH) + 1970 * 12 for seconds in (least, greatest))
    step = next(months for months in (1, 3, 6, 12, 60, 120, 1200, 24000) if last - first <= months * (_MOST_CELLS - 1))
    months = range(max(first - first % step, step * 12), min(last + 1, 10_000 * 12), step)
    starts = (_seconds(datetime(month // 12, month % 12 + 1, 1)) for month in months)
    return tuple(start for start in starts if least < start <= greatest)


def _seconds(moment: datetime) -> float:
    return (moment - EPOCH).total_seconds()


def break_down(
    session: Session, cases: Sql, factors: Sequence[Factor], diseases: Sequence[Moments], fewest: int
) -> list[dict[str, tuple[Cell, ...]]]:
    """For each disease, the cells of each factor."""
    breakdowns: list[dict[str, tuple[Cell, ...]]] = [{} for _ in diseases]
    for index, factor in enumerate(factors):
        # Small bands are fetched too, to join their neighbours.
        least, most = (fewest, _MOST_CELLS) if factor.cuts is None else (0, len(factor.cuts) + 2)
        query = render("payments/factor", session.dialect, cases=cases, index=index, fewest=least, most=most)
        found = defaultdict(list)
        for tree, value, n, amount in session.rows(query):
            found[int(tree)].append(_cell(factor, value, int(n), float(amount)))
        for tree, whole in enumerate(diseases):
            cells = with_the_rest(widened(found[tree], fewest), whole, fewest) if whole.n >= fewest else ()
            if len(cells) > 1 or any(cell.kind in ("level", "missing") for cell in cells):
                breakdowns[tree][factor.feature.name] = cells
    return breakdowns


def _cell(factor: Factor, value: Any, n: int, amount: float) -> Cell:
    if value is None:
        return Cell("missing", n, amount)
    if factor.cuts is None:
        return Cell("level", n, amount, level_of(value, factor.feature.column))
    edges = (None, *factor.cuts, None)
    return Cell("band", n, amount, low=edges[int(value)], high=edges[int(value) + 1])


def widened(cells: Sequence[Cell], fewest: int) -> list[Cell]:
    """The cells that are large enough, once each small band has joined the next, or at the end the one before."""

    def join(lower: Cell, upper: Cell) -> Cell:
        return Cell("band", lower.n + upper.n, lower.amount + upper.amount, low=lower.low, high=upper.high)

    bands: list[Cell] = []
    for band in sorted((cell for cell in cells if cell.kind == "band"), key=_order):
        bands.append(join(bands.pop(), band) if bands and bands[-1].n < fewest else band)
    if len(bands) > 1 and bands[-1].n < fewest:
        bands[-2:] = [join(*bands[-2:])]
    return [cell for cell in (*bands, *(cell for cell in cells if cell.kind != "band")) if cell.n >= fewest]


def _order(cell: Cell) -> tuple[Any, ...]:
    return cell.kind == "missing", -math.inf if cell.low is None else cell.low, natural_order(cell.level)


def with_the_rest(cells: Sequence[Cell], whole: Moments, fewest: int) -> tuple[Cell, ...]:
    """The largest cells in their natural order, then the rest as one, which takes in another if it is small too."""
    shown = sorted(cells, key=lambda cell: (-cell.n, _order(cell)))[:_MOST_CELLS]
    if 0 < whole.n - sum(cell.n for cell in shown) < fewest:
        shown.pop()
    rest = whole.n - sum(cell.n for cell in shown)
    pool = [Cell("pooled", rest, whole.total - math.fsum(cell.amount for cell in shown))] if rest else []
    return (*sorted(shown, key=_order), *pool)
