"""Choosing default predictors. The first rows only name suspects; all rows decide, in whatever order."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from medtree_sql import limits
from medtree_sql.columns import Column
from medtree_sql.config import FitOptions, Task
from medtree_sql.db.source import Source
from medtree_sql.errors import listed
from medtree_sql.notes import note
from medtree_sql.sql.render import Sql
from medtree_sql.training.queries import LARGEST, column_of, figures, source_rows

_GLANCE = 5_000
_ID_NAME = re.compile(r"(^|[_ .])(id|no|key|uuid|guid|mrn|ssn)$|(?-i:[a-z](Id|ID|No))$|号$|姓名|身份证", re.IGNORECASE)
_CODE_NAME = re.compile(r"(^|[_ .])(id|code|drg|icd\d*|zip|dept|ward|provnum)($|[_ .])|编码|代码|编号", re.IGNORECASE)
_MONEY_NAME = re.compile(r"charge|cost|cst|pay|paid|amount|amt|fee|bill|price|费|金额|支付|报销|自付", re.IGNORECASE)
_RESTATES, _RESTATES_IF_MONEY = 0.9, 0.5


@dataclass
class Survey:
    usable: list[Column]
    notes: list[str] = field(default_factory=list)
    restating: list[str] = field(default_factory=list)


def looks_like_codes(name: str) -> bool:
    return bool(_CODE_NAME.search(name))


def survey(source: Source, options: FitOptions, candidates: list[Column], task: Task) -> Survey:
    typed = [column for column in candidates if column.type != "other" and not column.name.startswith("medtree_")]
    asked_for = {*options.categorical, *options.cuts, options.first_split}
    identifiers = _identifiers(source, options, [c for c in typed if c.name not in asked_for])
    found = Survey([column for column in typed if column not in identifiers])
    if unusable := [column.name for column in candidates if column.type == "other"]:
        found.notes.append(note("unusable", names=listed(unusable)))
    if identifiers:
        found.notes.append(note("identifiers", names=listed(c.name for c in identifiers)))
    if task == "regression":
        numbers = [column for column in found.usable if column.is_number and column.name not in options.categorical]
        found.restating = [column.name for column in _restating(source, options, numbers)]
    if found.restating:
        found.notes.append(note("restating", target=options.target, names=listed(found.restating)))
    return found


def _identifiers(source: Source, options: FitOptions, columns: list[Column]) -> list[Column]:
    dialect = source.session.dialect

    def counted(columns: list[Column], most: int | None) -> list[tuple[Column, Sequence[float]]]:
        rows = source_rows(source, options.where, [dialect.code(column_of(source, c), c.type) for c in columns], most)
        wanted = [
            [
                f"COUNT(c{i})",
                f"COUNT(DISTINCT c{i})",
                *([f"MIN(c{i})", f"MAX(c{i})"] if column.type == "integer" else []),
            ]
            for i, column in enumerate(columns)
        ]
        return list(zip(columns, figures(source.session, rows, wanted), strict=True))

    glanced = counted([column for column in columns if column.type in ("integer", "text")], _GLANCE)
    suspects = [column for column, (n, values, *_) in glanced if values >= n / 20]
    return [column for column, counts in counted(suspects, None) if _is_identifier(column, *counts)]


def _is_identifier(column: Column, n: float, values: float, low: float = 0, high: float = 0) -> bool:
    if _ID_NAME.search(column.name) and (values == n >= 10 or values >= max(n / 10, 50)):
        return True
    if column.type == "text":
        return values > limits.MAX_LEVELS or (n >= 20 and values > 0.9 * n)
    return values == n >= 500 and (high - low < 2 * n or low >= 10**8)


def _restating(source: Source, options: FitOptions, columns: list[Column]) -> list[Column]:
    def least(column: Column) -> float:
        return _RESTATES_IF_MONEY if _MONEY_NAME.search(column.name) else _RESTATES

    glanced = zip(columns, _correlations(source, options, columns, _GLANCE), strict=True)
    suspects = [column for column, r in glanced if not r < least(column) / 2]
    return [c for c, r in zip(suspects, _correlations(source, options, suspects, None), strict=True) if r >= least(c)]


def _correlations(source: Source, options: FitOptions, columns: list[Column], most: int | None) -> list[float]:
    """Each column's strongest correlation with the target, with either or both logged. NaN where there is none."""
    dialect = source.session.dialect
    read = []
    for column in (source.table.column(options.target), *columns):
        value = dialect.number(column_of(source, column))
        read.append(Sql(f"CASE WHEN ABS({value}) < {dialect.double_literal(LARGEST)} THEN {value} END"))
        read.append(
            Sql(f"CASE WHEN {value} > 0 AND {value} < {dialect.double_literal(LARGEST)} THEN {dialect.ln(value)} END")
        )
    pairs = [(f"c{2 * i + x}", f"c{y}") for i in range(1, len(columns) + 1) for x, y in ((0, 0), (0, 1), (1, 1))]
    # Adding 0 times the other value keeps a sum to the rows where both are present.
    sums = [
        "COUNT({x} + {y})",
        "SUM({x} + 0 * {y})",
        "SUM({x} * {x} + 0 * {y})",
        "SUM({y} + 0 * {x})",
        "SUM({y} * {y} + 0 * {x})",
        "SUM({x} * {y})",
    ]
    wanted = [[figure.format(x=x, y=y) for figure in sums] for x, y in pairs]
    found = [
        _pearson(*sums) for sums in figures(source.session, source_rows(source, options.where, read, most), wanted)
    ]
    return [
        max((r for r in found[at : at + 3] if not math.isnan(r)), default=math.nan) for at in range(0, len(found), 3)
    ]


def _pearson(n: float, x: float, xx: float, y: float, yy: float, xy: float) -> float:
    if n < 30:
        return math.nan
    spread_x, spread_y = xx - x * x / n, yy - y * y / n
    if spread_x <= 1e-12 * xx or spread_y <= 1e-12 * yy:
        return math.nan
    return abs(xy - x * y / n) / math.sqrt(spread_x * spread_y)
