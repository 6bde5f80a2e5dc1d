"""Reading an analyst's own rule, written as a SQL condition, into a `Term`."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlglot
from sqlglot import exp

from medtree_sql import limits
from medtree_sql.columns import Column
from medtree_sql.config import label
from medtree_sql.db.levels import level_of
from medtree_sql.db.session import Table
from medtree_sql.errors import UsageError
from medtree_sql.sql.dialect import EPOCH
from medtree_sql.tree.cleaning_rules import Term

Parsed = Any  # a node of sqlglot, whose base class differs by release
_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}
_HELP = (
    "A rule may use columns, numbers, 'text', dates such as '2024-01-31', + - * /, comparisons, IN, BETWEEN, "
    "LIKE 'prefix%', IS NULL, AND, OR and NOT. For any other SQL, use where."
)


def parse_rule(condition: str, table: Table) -> Term:
    try:
        if len(condition) > limits.MAX_RULE_LENGTH:
            raise ValueError(f"it is over {limits.MAX_RULE_LENGTH:,} characters long")
        parsed = sqlglot.parse_one(condition)
        if max(node.depth for node in parsed.walk()) > limits.MAX_RULE_DEPTH:
            raise ValueError("it has too many parts; use IN, or several rules")
        term = _Reader(table).test(parsed)
        if not term.is_well_formed:
            raise ValueError("it compares things of different kinds")
    except sqlglot.errors.SqlglotError, RecursionError:
        raise UsageError(f"The rule {condition[:200]!r} is not a SQL condition. {_HELP}") from None
    except ValueError as error:
        raise UsageError(f"The rule {condition[:200]!r} cannot be used: {error}. {_HELP}") from None
    return term


@dataclass(frozen=True)
class _Reader:
    table: Table

    def test(self, node: Parsed) -> Term:
        node = node.unnest()
        if isinstance(node, exp.And | exp.Or):
            return Term(node.key.upper(), tuple(map(self.test, node.flatten())))
        if isinstance(node, exp.Not):
            return Term("NOT", (self.test(node.this),))
        term = self._positive_test(node)
        return Term("NOT", (term,)) if node.args.get("negate") else term

    def _positive_test(self, node: Parsed) -> Term:
        if isinstance(node, exp.Column) and self._column(node).type == "boolean":
            return Term("in", column=self._column(node), levels=("true",))
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return Term("missing", column=self._column(node.this))
        if isinstance(node, exp.In) and node.expressions:
            return self._among(node.this, node.expressions)
        if isinstance(node, exp.Like) and node.expression.is_string:
            prefix, ending = node.expression.name[:-1], node.expression.name[-1:]
            if ending == "%" and not set(prefix) & set("%_\\"):
                return Term("starts", column=self._column(node.this), levels=(prefix,))
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            bounds = ((">=", node.args["low"]), ("<=", node.args["high"]))
            return Term("AND", tuple(self._compared(op, node.this, bound) for op, bound in bounds))
        if op := _COMPARISONS.get(type(node)):
            left, right = node.this.unnest(), node.expression.unnest()
            for side, other in ((left, right), (right, left)):
                kind = self._column(side).type if isinstance(side, exp.Column) else None
                is_long_code = kind == "integer" and other.is_int and _is_long(other.sql())
                if (kind in ("text", "boolean") or is_long_code) and op in ("=", "<>"):
                    among = self._among(side, [other])
                    return among if op == "=" else Term("NOT", (among,))
            return self._compared(op, left, right)
        raise ValueError(f"{node.sql()[:80]} is not a test that a model can store")

    def _compared(self, op: str, *sides: Parsed) -> Term:
        (left, left_dates), (right, right_dates) = map(self._value, sides)
        if left_dates != right_dates:
            raise ValueError("it compares a date with a number")
        return Term(op, (left, right))

    def _among(self, subject: Parsed, items: list[Parsed]) -> Term:
        column = self._column(subject)
        return Term("in", column=column, levels=tuple(self._level(item, column) for item in items))

    def _level(self, node: Parsed, column: Column) -> str:
        if isinstance(node, exp.Boolean) and column.type == "boolean":
            return level_of(node.this, column)
        if not (node.is_string or node.is_number):
            raise ValueError(f"{node.sql()[:80]} is not a value of {column.name}; put text in 'single quotes'")
        spelt = node.name if isinstance(node, exp.Literal) else node.sql()
        return label(_number(spelt)) if column.type == "real" else level_of(spelt, column)

    def _value(self, node: Parsed) -> tuple[Term, int]:
        """With it, 1 for a date, and 0 for a number such as the days between two dates."""
        node = node.unnest()
        if isinstance(node, exp.Cast) and node.this.is_string and node.is_type("date", "timestamp"):
            node = node.this
        if node.is_number:
            return Term("number", number=_number(node.sql())), 0
        if node.is_string:
            moment = datetime.fromisoformat(node.name).replace(tzinfo=None)
            return Term("number", number=(moment - EPOCH).total_seconds() / 86400), 1
        if op := _ARITHMETIC.get(type(node)):
            (left, left_dates), (right, right_dates) = map(self._value, (node.this, node.expression))
            return Term(op, (left, right)), left_dates - right_dates if op == "-" else left_dates + right_dates
        column = self._column(node)
        return Term("value", column=column), int(column.type == "date")

    def _column(self, node: Parsed) -> Column:
        if not isinstance(node, exp.Column):
            raise ValueError(f"{node.sql()[:80]} is not a column")
        return self.table.column(node.name)


def _is_long(number: str) -> bool:
    """Whether it is written out in full, and as a double would equal its neighbours."""
    return "e" not in number.lower() and abs(float(number)) >= limits.MAX_REAL_CODE


def _number(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(f"{text} is not a finite number")
    if _is_long(text):
        raise ValueError(
            f"{text[:80]} is too long to compare exactly. Match a code in an integer column with =, <> or IN, "
            "and write an amount with an exponent, such as 1e16"
        )
    return float(text)
