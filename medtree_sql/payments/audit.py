"""Applying a model's standards and limits to a period's claims."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from medtree_sql.columns import Column, ColumnHints
from medtree_sql.config import Language
from medtree_sql.db.levels import level_of
from medtree_sql.db.source import Source
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.notes import note, translated
from medtree_sql.payments.options import AuditOptions
from medtree_sql.payments.tables import study_of
from medtree_sql.payments.words import split_columns, word
from medtree_sql.scoring.numbering import GROUP, ends, hints_with_target, numbered, read_column, selected
from medtree_sql.scoring.predictions import kept_columns, output_columns, scored
from medtree_sql.sql.render import Sql, render
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.rules import natural_order

_COUNTS = ("claims", "n_excluded", "n_no_tree", "n", "n_fallback", "n_limited", "n_over")
_SUMS = (*_COUNTS, "excess", "paid", "expected", "weights")
Sums = dict[str, float]


@dataclass(frozen=True)
class Audit:
    """`n` claims were priced, fallbacks among them; with the excluded, no-tree and no-standard ones they make `claims`.

    `table` has a row for each unit of `group_by`, or else the total alone.
    """

    total: dict[str, Any]
    table: pd.DataFrame
    notes: tuple[str, ...]


def audit_hints(forest: Forest, options: AuditOptions, *, every_column: bool = False) -> ColumnHints:
    hints = hints_with_target(forest, options.where, options.group_by)
    return replace(hints, needed=None) if every_column else hints


def audit_forest(forest: Forest, source: Source, options: AuditOptions) -> Audit:
    study_of(forest)
    columns = list(dict.fromkeys(source.table.column(name) for name in options.group_by))
    if any(column.name.casefold() == forest.target.name.casefold() or column.type == "other" for column in columns):
        raise UsageError("Claims cannot be compared by their payment, or by a column that holds no codes.")
    language = options.lang or forest.language
    units = _unit_sums(forest, selected(source, options.where), columns, options.fewest_in_a_cell, language)
    whole = {name: math.fsum(sums[name] for _, sums in units) for name in _SUMS}
    if not whole["claims"]:
        raise MedtreeError(f"There are no claims to audit in {source.table.name}. Check the table, and any where.")
    if not math.isfinite(whole["paid"]):
        raise MedtreeError(f"The column {forest.target.name!r} holds an infinite amount. Leave it out with where.")
    fewest = options.fewest_in_a_sum
    total = _figures(whole, hide_excess=0 < whole["n_over"] < fewest, hide_money=0 < whole["n"] < fewest)
    no_excess, no_money = (_withheld([sums[count] for _, sums in units], fewest) for count in ("n_over", "n"))
    figures = [_figures(sums, i in no_excess, i in no_money) for i, (_, sums) in enumerate(units)]
    table = pd.DataFrame(figures if columns else [total])
    table = table.astype({name: float for name in table if name != "claims" and not name.startswith("n")})
    for index, column in enumerate(columns):
        name = f"{column.name}_" if column.name in table else column.name
        table.insert(index, name, [levels[index] for levels, _ in units])
    notes = _notes(forest, columns, total, bool(no_excess or no_money))
    return Audit(total, table, tuple(translated(each, language) for each in (*source.notes, *notes)))


def flagged_claims(forest: Forest, source: Source, options: AuditOptions) -> tuple[Sql, list[Column]]:
    """A SELECT of the claims over their limit, whole, with the largest excess first; and its columns."""
    rows = selected(source, options.where)
    payment = read_column(rows, forest.target.name)
    query = render("payments/flagged", source.session.dialect, scored=scored(forest, rows), payment=payment)
    return query, [*kept_columns(forest, rows, {}), *output_columns(forest), Column("medtree_excess", "real")]


def _unit_sums(
    forest: Forest, source: Source, columns: Sequence[Column], fewest: int, language: Language
) -> list[tuple[list[str], Sums]]:
    session = source.session
    groups = [study_of(forest).groups[tree.group, node.id] for tree, node in ends(forest)]
    # A group whose standard is withheld prices nothing. Group -1 only keeps the relation from being empty.
    priced = [(g, each.standard, each.limit, each.weight) for g, each in enumerate(groups) if each.standard is not None]
    numbers, standard, cap, weight = np.array([(-1, 0.0, 0.0, 0.0), *priced], dtype=float).T.copy()
    prices = session.upload({"g": numbers.astype(np.int32), "standard": standard, "cap": cap, "weight": weight})
    query = render(
        "payments/audit",
        session.dialect,
        scored=numbered(forest, source, ["medtree_status"]),
        group=GROUP,
        payment=read_column(source, forest.target.name),
        units=[read_column(source, column.name, as_code=True) for column in columns],
        prices=prices,
        sums=list(map(Sql, _SUMS)),
        fewest=fewest,
    )
    rows = session.rows(query)
    session.drop(prices)

    def level(value: Any, column: Column, small: bool) -> str:
        if value is None:
            return word("pooled cell" if small else "missing cell", language)
        code = level_of(value, column)
        return forest.value_labels.get(column.name, {}).get(code, code)

    units = []
    for small, *row in rows:
        levels = [level(value, column, bool(small)) for value, column in zip(row, columns, strict=False)]
        sums = dict(zip(_SUMS, (float(value or 0) for value in row[len(columns) :]), strict=True))
        units.append(((small, None in row[: len(columns)], list(map(natural_order, levels))), levels, sums))
    return [(levels, sums) for _, levels, sums in sorted(units, key=lambda unit: unit[0])]


def _withheld(counts: Sequence[float], fewest: int) -> set[int]:
    """The units whose sum is over too few cases, and one more if the total less the rest would give it away."""
    hidden = {i for i, count in enumerate(counts) if 0 < count < fewest}
    others = [i for i, count in enumerate(counts) if count and i not in hidden]
    if others and 0 < sum(counts[i] for i in hidden) < fewest:
        hidden.add(min(others, key=lambda i: counts[i]))
    return hidden


def _figures(sums: Sums, hide_excess: bool, hide_money: bool) -> dict[str, Any]:
    claims, excluded, no_tree, n, fallback, limited, over = (int(sums[name]) for name in _COUNTS)
    return {
        "claims": claims,
        "n": n,
        "n_over": over,
        "share_over": over / limited if limited else None,
        "excess": None if hide_excess else sums["excess"],
        "paid": None if hide_money else sums["paid"],
        "expected": None if hide_money else sums["expected"],
        "observed_expected": sums["paid"] / sums["expected"] if n and not hide_money else None,
        "case_mix_index": sums["weights"] / n if n else None,
        "n_excluded": excluded,
        "n_no_tree": no_tree,
        "n_no_standard": claims - excluded - no_tree - n,
        "n_fallback": fallback,
        "n_no_limit": n - limited,
    }


def _notes(forest: Forest, columns: Sequence[Column], total: dict[str, Any], withheld: bool) -> tuple[str, ...]:
    used = {name.casefold() for name in (*split_columns(forest), *([forest.by.name] if forest.by else []))}
    notes = [
        note("void", name=forest.column_labels.get(column.name, column.name))
        for column in columns
        if column.name.casefold() in used
    ]
    notes += [note("withheld")] * withheld + [note("not fraud")] * bool(total["n_over"])
    return tuple(notes)
