"""A cleaning rule as a SQL condition."""

from collections.abc import Callable

from medtree_sql import limits
from medtree_sql.sql.conditions import Conditions
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql
from medtree_sql.tree.cleaning_rules import COMPARISONS, Term


def term_sql(term: Term, dialect: Dialect, column: Callable[[str], Sql]) -> Sql:
    """A test is true, or else false or NULL."""
    if term.column:
        return _of_column(term, dialect, column)
    if term.op == "number":
        return dialect.double_literal(term.number)
    args: list[str] = [term_sql(arg, dialect, column) for arg in term.args]
    columns = [arg.column for arg in term.args if arg.op == "value" and arg.column and arg.column.is_number]
    if len(columns) == 2 and term.op in COMPARISONS:
        exact = Sql(f"({f' {term.op} '.join(column(own.name) for own in columns)})")
        if all(own.type == "integer" for own in columns):
            return exact
        # Doubles cannot part neighbouring long codes. They settle the rest, which an engine might compare as floats.
        first, second = args
        are_near = f"ABS({first}) >= {limits.MAX_REAL_CODE} AND ABS({first} - {second}) < 1e-14 * ABS({first})"
        return Sql(f"({are_near} AND {exact} OR NOT ({are_near}) AND {first} {term.op} {second})")
    if term.op == "NOT":
        return Sql(f"NOT ({args[0]})")
    if term.op == "/":
        args[1] = f"NULLIF({args[1]}, 0)"
    return Sql(f"({f' {term.op} '.join(args)})")


def _of_column(term: Term, dialect: Dialect, column: Callable[[str], Sql]) -> Sql:
    assert term.column
    raw, type = column(term.column.name), term.column.type
    if term.op == "in":
        return Conditions(dialect, {}, column).among(term.column, term.levels)
    if term.op == "starts":
        # A range, because LIKE ignores case on some engines.
        first = term.levels[0]
        low, high = map(dialect.text_literal, (first, first[:-1] + chr(ord(first[-1]) + 1)))
        return Sql(f"({dialect.text(raw)} >= {low} AND {dialect.text(raw)} < {high})")
    if term.op == "value":
        return Sql(f"({dialect.seconds(raw)} / 86400)") if type == "date" else dialect.number(raw)
    if type == "text":
        return Sql(f"({raw} IS NULL OR {dialect.text(raw)} = {dialect.text_literal('')})")
    return Sql(f"{dialect.number(raw) if type == 'real' else raw} IS NULL")
