"""Counting the rows by group and fold, and learning the groups, classes and folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from medtree_sql import limits
from medtree_sql.columns import Column
from medtree_sql.db.levels import level_of
from medtree_sql.db.session import Session
from medtree_sql.errors import MedtreeError
from medtree_sql.sql.render import Sql
from medtree_sql.training.queries import names, summed, sums_query
from medtree_sql.training.rows import Reader, Rows, too_many_classes
from medtree_sql.tree.rules import spelt_date

_CLASSES_OF_A_SMALL_TABLE = 20


def spelt(value: Any, column: Column) -> str:
    """The model's spelling of a code, as the training rows hold it."""
    return spelt_date(float(value)) if column.type == "date" else level_of(value, column)


@dataclass(frozen=True)
class Listing:
    """A column's distinct values, in the order of their spelling."""

    values: tuple[Any, ...]
    levels: tuple[str, ...]

    @classmethod
    def of(cls, values: set[Any], column: Column) -> Listing:
        if column.type == "real" and not np.isfinite(list(values)).all():
            raise infinite(column.name)
        pairs = sorted((spelt(value, column), value) for value in values)
        return cls(tuple(value for _, value in pairs), tuple(level for level, _ in pairs))


def infinite(name: str) -> MedtreeError:
    return MedtreeError(f"The column {name!r} holds an infinite or absurdly large value. Correct it, or make it NULL.")


def distinct_values(session: Session, rows: Sql, value: Sql, most: int, where: str = "") -> set[Any]:
    """Up to one more than `most` of them, without NULL."""
    query = sums_query(session, rows, [value], {}, f"{value} IS NOT NULL{where and ' AND '}{where}", most + 1)
    return {row[0] for row in session.rows(query)}


@dataclass(frozen=True)
class Census:
    groups: Listing | None
    classes: Listing | None
    ready_folds: Listing | None
    folds: int  # 0 without cross-validation
    rows: np.ndarray  # training rows in each group
    stored: np.ndarray  # the rows that hold them, once summed by combination
    scale: np.ndarray  # the root mean square of each group's centred target
    left_out: dict[str, int]


def take_census(reader: Reader, rows: Rows) -> Census:
    session, roles = reader.source.session, reader.roles
    # Without weights, each row weighs 1. A class target has no squares.
    terms = {Sql("stored_rows"): Sql("1"), Sql("w"): rows.terms[Sql("n")], Sql("y2"): Sql("1")} | rows.terms
    sums = summed({alias: terms[alias] for alias in names("n", "w", "y2", "stored_rows")})
    most = (limits.MAX_GROUPS + 2) * (roles.options.cv + len(reader.reasons) + 2)
    counted = session.rows(sums_query(session, rows.relation, names("fold", *["g"] * bool(roles.by)), sums, most=most))
    table = [(row[0], row[1] if roles.by else None, dict(zip(sums, row[-len(sums) :], strict=True))) for row in counted]
    left_out = _left_out(reader, [(int(fold), int(found[Sql("n")])) for fold, _, found in table])
    used = [(group, found) for fold, group, found in table if fold > 0]
    values = {group for group, _ in used}
    if roles.by and (len(values) > limits.MAX_GROUPS or len(counted) == most):
        raise MedtreeError(
            f"{roles.by.name!r} has more than {limits.MAX_GROUPS:,} values, which is the limit for `by`. "
            "Use a coarser column, or fit part of the table with `where`."
        )
    groups = Listing.of(values, roles.by) if roles.by else None
    number = {value: index for index, value in enumerate(groups.values if groups else [None])}
    group = [number[value] for value, _ in used]
    n, weight, squares, stored = (np.bincount(group, [float(found[alias]) for _, found in used]) for alias in sums)
    classes = _classes(reader, rows, int(n.sum())) if roles.task == "classification" else None
    ready = _ready_folds(reader, rows) if roles.fold and roles.options.cv else None
    folds = len(ready.values) if ready else roles.options.cv
    return Census(groups, classes, ready, folds, n, stored, np.sqrt(squares / weight), left_out)


def _left_out(reader: Reader, counts: list[tuple[int, int]]) -> dict[str, int]:
    totals = np.bincount([max(-fold, 0) for fold, _ in counts], [n for _, n in counts], len(reader.reasons) + 1)
    found = {reason: int(total) for reason, total in zip(reader.reasons, totals[1:], strict=True) if total}
    for reason, n in found.items():
        if reason.fatal:
            raise MedtreeError(f"In {n:,} row(s) {reason.text}. Correct them, or leave them out with `where`.")
    if not any(fold > 0 for fold, _ in counts):
        causes = "; ".join(f"in {n:,}, {reason.text}" for reason, n in found.items())
        empty = "the filter selects none" if reader.roles.options.where else "it is empty"
        raise MedtreeError(
            f"There are no usable rows in {reader.source.table.name}: {causes or empty}. Check the data and options."
        )
    return {reason.text: n for reason, n in found.items()}


def _classes(reader: Reader, rows: Rows, n: int) -> Listing:
    target = reader.roles.target
    values = distinct_values(reader.source.session, rows.relation, Sql("c"), limits.MAX_CLASSES, "fold >= 0")
    if len(values) > limits.MAX_CLASSES:
        raise too_many_classes(target.name)
    if len(values) > max(_CLASSES_OF_A_SMALL_TABLE, n / 2):
        raise MedtreeError(
            f"The target {target.name!r} has {len(values)} classes in {n} rows, so it looks like an identifier. "
            "Choose another target, or pool its codes in a view."
        )
    return Listing.of(values, target)


def _ready_folds(reader: Reader, rows: Rows) -> Listing:
    column = reader.roles.fold
    assert column
    values = distinct_values(reader.source.session, rows.relation, Sql("ready"), limits.MAX_FOLDS, "fold > 0")
    if not 2 <= len(values) <= limits.MAX_FOLDS:
        raise MedtreeError(
            f"The fold column {column.name!r} must have 2 to {limits.MAX_FOLDS} values. "
            "To hash a column into folds, use key."
        )
    return Listing.of(values, column)
