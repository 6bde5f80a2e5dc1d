"""Cleaning rules as data. A model file holds no SQL to run, so a rule from one cannot be anything but a test."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from medtree_sql.columns import Column

CONNECTIVES = ("AND", "OR", "NOT")
COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
ARITHMETIC = ("+", "-", "*", "/")
COLUMN_TESTS = ("missing", "in", "starts")


@dataclass(frozen=True, slots=True)
class Term:
    """An operator with its arguments, a test of a column, a column's value (dates in days), or a number."""

    op: str
    args: tuple[Term, ...] = ()
    column: Column | None = None
    levels: tuple[str, ...] = ()
    number: float = 0.0

    def walk(self) -> Iterator[Term]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    @property
    def is_test(self) -> bool:
        return self.op in (*CONNECTIVES, *COMPARISONS, *COLUMN_TESTS)

    @property
    def is_well_formed(self) -> bool:
        if not all(arg.is_well_formed and arg.is_test == (self.op in CONNECTIVES) for arg in self.args):
            return False
        if self.op in (*CONNECTIVES, *COMPARISONS, *ARITHMETIC):
            return len(self.args) >= 2 if self.op in ("AND", "OR") else len(self.args) == (1 if self.op == "NOT" else 2)
        if self.column is None:
            return self.op == "number"
        return {
            "missing": True,
            "in": bool(self.levels),
            "starts": self.column.type == "text" and len(self.levels) == 1 and "" < self.levels[0][-1:] < "\ud7ff",
            "value": self.column.is_number or self.column.type == "date",
        }.get(self.op, False)


@dataclass(frozen=True, slots=True)
class CleaningRule:
    """Leaves out the rows for which `test` is true."""

    kind: Literal["short_stay", "low_payment", "not_positive", "missing", "own"]
    name: str  # the column, or what the analyst calls her own rule
    test: Term
    bound: float | None = None

    @property
    def columns(self) -> list[Column]:
        return [term.column for term in self.test.walk() if term.column]
