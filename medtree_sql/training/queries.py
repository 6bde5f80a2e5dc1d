"""Small queries that the steps of training share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from medtree_sql.columns import Column
from medtree_sql.db.session import Arrays, Session
from medtree_sql.db.source import Source
from medtree_sql.sql.render import Sql, render

# Past this a number counts as infinite: sums of its fourth power could overflow.
LARGEST = 1e60
_FIGURES_PER_QUERY = 900


def column_of(source: Source, column: Column) -> Sql:
    return Sql(f"t.{source.session.dialect.ident(column.name)}")


def source_rows(source: Source, where: str | None, read: Sequence[Sql], most: int | None = None) -> Sql:
    """A relation of the expressions `read`, as c0, c1, ..., over the rows that the user's filter selects."""
    values = {"table": source.table.sql, "where": Sql(where or ""), "read": read, "most": most}
    return Sql(f"({render('train/source', source.session.dialect, **values)})")


def figures(session: Session, rows: Sql, wanted: Sequence[Sequence[str]]) -> list[list[Any]]:
    """Aggregates of ours over a relation, in the lists in which they were asked for."""
    flat = [Sql(figure) for group in wanted for figure in group]
    found: list[Any] = []
    for at in range(0, len(flat), _FIGURES_PER_QUERY):
        query = render("train/figures", session.dialect, rows=rows, figures=flat[at : at + _FIGURES_PER_QUERY])
        found += session.rows(query)[0]
    values = iter(found)
    return [[next(values) for _ in group] for group in wanted]


def sums_query(
    session: Session, rows: Sql, keys: Sequence[Sql], sums: Mapping[Sql, Sql], where: str = "", most: int = 0
) -> Sql:
    return render("train/sums", session.dialect, rows=rows, keys=keys, sums=sums, where=Sql(where), most=most)


def summed(terms: Mapping[Sql, Sql]) -> dict[Sql, Sql]:
    """The aggregate that adds up each term."""
    return {alias: Sql("COUNT(*)" if term == "1" else f"SUM({term})") for alias, term in terms.items()}


def compressed(session: Session, rows: Sql, keys: Sequence[Sql], terms: Mapping[Sql, Sql]) -> Sql:
    """One row for each combination of the keys, with each term's sum under the term's own name."""
    return sums_query(session, rows, keys, summed(terms) | {Sql("n"): session.dialect.double(Sql("COUNT(*)"))})


def names(*words: str) -> list[Sql]:
    """Column names of our own."""
    return [Sql(word) for word in words]


def by_tree(aliases: Iterable[Sql], trees: int) -> list[Sql]:
    """The columns that hold these sums for each tree."""
    return [Sql(f"{alias}_{tree}") for alias in aliases for tree in range(trees)]


def stacked(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
