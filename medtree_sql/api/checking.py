"""Trying a source before a fit."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from medtree_sql.columns import Column, ColumnHints
from medtree_sql.config import FitOptions, SourceOptions
from medtree_sql.db.source import Source, open_source
from medtree_sql.errors import UsageError
from medtree_sql.sql.render import Sql
from medtree_sql.training.queries import column_of, figures, source_rows
from medtree_sql.training.roles import resolve_roles, training_hints
from medtree_sql.training.survey import survey

_WITHOUT_TARGET = ("categorical", "where")
_GLANCE = 100_000


@dataclass(frozen=True)
class Checked:
    source: str
    engine: str
    version: str
    table: str
    rows: int
    temporary_tables: bool
    columns: pd.DataFrame  # column, type, treatment, and from the first 100,000 rows: missing, distinct
    notes: tuple[str, ...]


def check(source: Any, table: str | None = None, *, target: str | None = None, **options: Any) -> Checked:
    """Connect, read the table, and say how a fit with these options would treat each column."""
    source_options = SourceOptions.take(options)
    fit_options = FitOptions.build(options | {"target": target or ""})
    if not target and (unused := [name for name in options if name not in _WITHOUT_TARGET]):
        raise UsageError(f"{unused[0]} means nothing without a target. Name the column to predict too.")
    hints = training_hints(fit_options)
    with open_source(source, table, source_options, ColumnHints(None, hints.codes, hints.numbers)) as opened:
        session = opened.session
        treatments, notes = _with_target(opened, fit_options) if target else _without_target(opened, fit_options)
        ((rows,),) = figures(session, source_rows(opened, fit_options.where, [Sql(1)]), [["COUNT(*)"]])
        columns = _described(opened, treatments, fit_options.where)
        if rows > _GLANCE:
            notes.append(f"Missing and distinct values are counted in the first {_GLANCE:,} rows.")
        if not session.can_store:
            notes.append(
                "This account cannot make temporary tables. Results are the same, but each step of a fit reads the "
                "table again. On a large table, ask for that right or use --copy."
            )
        name, engine = opened.table.name, session.dialect.name
        all_notes = (*opened.notes, *notes)
        return Checked(opened.description, engine, session.version(), name, rows, session.can_store, columns, all_notes)


def _predictor(column: Column, as_codes: bool) -> str:
    return f"predictor: {'codes' if as_codes else 'date' if column.type == 'date' else 'number'}"


def _with_target(source: Source, options: FitOptions) -> tuple[dict[str, str], list[str]]:
    roles = resolve_roles(source, options)
    treatments = {column.name: "key" for column in roles.key}
    treatments |= {feature.name: _predictor(feature.column, feature.categorical) for feature in roles.features}
    named = {"one tree for each": roles.by, "fold": roles.fold, "weight": roles.weight}
    named[f"target: {roles.task}{', log' * options.log}"] = roles.target
    return treatments | {column.name: role for role, column in named.items() if column}, list(roles.notes)


def _without_target(source: Source, options: FitOptions) -> tuple[dict[str, str], list[str]]:
    table = source.table
    codes = tuple(table.column(name).name for name in options.categorical)
    candidates = [column for column in table.columns if column.name not in table.primary_key]
    found = survey(source, options.model_copy(update={"categorical": codes}), candidates, "classification")
    treatments = {c.name: _predictor(c, c.name in codes or c.type in ("text", "boolean")) for c in found.usable}
    return treatments | dict.fromkeys(table.primary_key, "key"), found.notes


def _described(source: Source, treatments: dict[str, str], where: str | None) -> pd.DataFrame:
    typed = [column for column in source.table.columns if column.type != "other"]
    values = [source.session.dialect.code(column_of(source, column), column.type) for column in typed]
    wanted = [[f"COUNT(*) - COUNT(c{at})", f"COUNT(DISTINCT c{at})"] for at in range(len(typed))]
    counts = dict(zip(typed, figures(source.session, source_rows(source, where, values, _GLANCE), wanted), strict=True))
    described = [
        (column.name, column.type, treatments.get(column.name, "left out"), *counts.get(column, (None, None)))
        for column in source.table.columns
    ]
    frame = pd.DataFrame(described, columns=["column", "type", "treatment", "missing", "distinct"])
    return frame.astype({"missing": "Int64", "distinct": "Int64"})
