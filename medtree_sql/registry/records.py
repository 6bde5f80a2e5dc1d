"""Statements that write the registry. Values are spelt out, so that a dry run prints just what would run."""

import getpass
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

from medtree_sql.registry.engines import TRAITS, statement
from medtree_sql.registry.priced import priced_groups
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.model_file import to_json

# Characters in one statement: well inside the 16 MB packets of MariaDB, at four bytes each and quoted.
_BATCH = 400_000


def digest_of(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def stored_text(forest: Forest) -> str:
    return to_json(forest).rstrip()


def as_json(value: Any) -> str:
    """JSON that a database can parse: NaN becomes null."""
    plain = json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)
    return json.dumps(plain, ensure_ascii=False)


def alike(first: Forest, second: Forest) -> bool:
    """Whether two fits differ only in their time, and in the last digits that a parallel sum leaves to chance."""
    return _close(*(json.loads(to_json(replace(forest, origin=first.origin))) for forest in (first, second)))


def _close(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_close(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_close, first, second, strict=True))
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-10, abs_tol=1e-10)
    return bool(first == second)


@dataclass(frozen=True)
class Records:
    dialect: Dialect

    @property
    def now(self) -> Sql:
        return Sql(TRAITS[self.dialect.name].now)

    @property
    def user(self) -> str:
        if account := TRAITS[self.dialect.name].user:
            return Sql(account)
        try:
            return getpass.getuser()
        except KeyError, OSError, ImportError:  # a container's user may have no name
            return "unknown"

    def literal(self, value: Any) -> Sql:
        if isinstance(value, Sql):
            return value
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            return Sql("NULL")
        if isinstance(value, str):
            return self.dialect.text_literal(value)
        return self.dialect.double_literal(value) if isinstance(value, float) else Sql(int(value))

    def literals(self, values: Mapping[str, Any]) -> dict[Sql, Sql]:
        return {self.dialect.ident(column): self.literal(value) for column, value in values.items()}

    def insert(self, table: str, rows: Iterable[Mapping[str, Any]]) -> Iterator[Sql]:
        batches: list[list[list[Sql]]] = []
        size = _BATCH
        for row in rows:
            values = [self.literal(value) for value in row.values()]
            if size >= _BATCH:
                columns, size = [self.dialect.ident(column) for column in row], 0
                batches.append([])
            batches[-1].append(values)
            size += sum(map(len, values))
        return (statement("insert", self.dialect, table=Sql(table), columns=columns, rows=rows) for rows in batches)

    def update(self, table: str, changes: Mapping[str, Any], **matching: Any) -> Sql:
        return statement(
            "update", self.dialect, table=Sql(table), changes=self.literals(changes), matching=self.literals(matching)
        )

    def add_version(self, name: str, version: int, forest: Forest, metrics: Mapping[str, Any]) -> list[Sql]:
        """Nothing ever updates or deletes what these statements write."""
        text, key = stored_text(forest), {"name": name, "version": version}
        groups = priced_groups(forest)
        model = {
            "created_at": self.now,
            "created_by": self.user,
            "kind": "standards" if forest.study else forest.task,
            "algorithm": forest.fit_options.algorithm,
            "target": forest.target.name,
            "group_column": forest.by.name if forest.by else None,
            "source": forest.origin.source,
            "source_table": forest.origin.table,
            "options": as_json(forest.options),
            "rows_used": forest.rows_used,
            "rows_left_out": sum(forest.left_out.values()),
            "n_trees": len(forest.trees),
            "n_groups": len(groups),
            "metrics": as_json({**_fit_metrics(forest), **metrics}),
            "digest": digest_of(text),
        }
        parts = (text[start : start + _BATCH] for start in range(0, len(text), _BATCH))
        return [
            *self.insert("medtree_models", [key | model]),
            *self.insert("medtree_model_parts", (key | {"part": i, "body": body} for i, body in enumerate(parts, 1))),
            *self.insert("medtree_groups", (key | group._asdict() for group in groups)),
        ]


def _fit_metrics(forest: Forest) -> dict[str, float | None]:
    """Risks per case on the fitted scale, over all trees; None unless every tree has the figure."""
    rows = [(tree.root.weight, tree.subtree) for tree in forest.trees]
    total = sum(weight for weight, _ in rows)
    metrics: dict[str, float | None] = {}
    for name in ("risk", "cv_risk", "cv_accuracy") if forest.classes else ("risk", "cv_risk"):
        known = [weight * value for weight, row in rows if (value := getattr(row, name, None)) is not None]
        metrics[name] = sum(known) / total if len(known) == len(rows) else None
    if forest.study:
        metrics |= {"riv": forest.study.totals.riv, "riv_log": forest.study.totals.riv_log}
    return metrics
