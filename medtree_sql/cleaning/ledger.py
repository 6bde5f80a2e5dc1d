"""Counting each row once: under the first rule that claims it, or as kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from medtree_sql.columns import Column
from medtree_sql.db.source import Source
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql, render
from medtree_sql.sql.terms import term_sql
from medtree_sql.tree.cleaning_rules import CleaningRule
from medtree_sql.tree.study import Exclusion


@dataclass(frozen=True)
class Ledger:
    exclusions: tuple[Exclusion, ...]
    kept: int
    kept_amount: float


def first_reason(rules: Sequence[CleaningRule], where: str | None, dialect: Dialect) -> Sql:
    """0 for a kept row, -1 for one outside `where`, else its first rule's number from 1."""
    tests = [term_sql(rule.test, dialect, dialect.ident) for rule in rules]
    return render("clean/reason", dialect, tests=tests, where=where and Sql(where))


def count_ledger(source: Source, rules: Sequence[CleaningRule], where: str | None, payment: Column) -> Ledger:
    dialect = source.session.dialect
    query = render(
        "clean/ledger",
        dialect,
        relation=source.table.sql,
        reason=first_reason(rules, where, dialect),
        payment=dialect.number(dialect.ident(payment.name)),
    )
    found = {int(reason): (int(n), float(amount or 0)) for reason, n, amount in source.session.rows(query)}

    def line(reason: int) -> tuple[int, float | None]:
        n, amount = found.get(reason, (0, 0.0))
        return n, amount if math.isfinite(amount) else None

    exclusions = [Exclusion("outside", *line(-1))] if where else []
    exclusions += [Exclusion(rule.kind, *line(i), rule.name, rule.bound) for i, rule in enumerate(rules, 1)]
    return Ledger(tuple(exclusions), *found.get(0, (0, 0.0)))


def repeated_keys(source: Source, key: Sequence[str], where: str | None) -> tuple[int, int]:
    """How many keys occur more than once, and on how many rows."""
    columns = [source.table.column(name) for name in key]
    if not columns or {column.name for column in columns} == set(source.table.primary_key):
        return 0, 0
    dialect = source.session.dialect
    parts = [dialect.code(dialect.ident(column.name), column.type) for column in columns]
    if dialect.streams_windows and not parts[1:] and _only_rises(source, parts[0]):
        return 0, 0
    # As doubles, long keys would run together.
    parts += [dialect.ident(column.name) for column in columns if column.type == "real"]
    query = render("clean/repeated_keys", dialect, relation=source.table.sql, parts=parts, where=where and Sql(where))
    ((keys, rows),) = source.session.rows(query)
    return int(keys), int(rows or 0)


def _only_rises(source: Source, key: Sql) -> bool:
    """As claim numbers mostly do. Then none repeats, and that is twenty times quicker to see than by grouping them."""
    return not source.session.rows(
        render("clean/falling_key", source.session.dialect, relation=source.table.sql, key=key)
    )
