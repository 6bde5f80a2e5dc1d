"""Scoring for aggregation: each row gets one number for its tree and leaf, to group and join on."""

from collections.abc import Callable
from dataclasses import replace

from medtree_sql.columns import ColumnHints
from medtree_sql.db.source import Source
from medtree_sql.scoring.predictions import scored, scoring_hints
from medtree_sql.scoring.tree_cases import end_nodes
from medtree_sql.sql.render import Sql, render
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Tree

GROUP = Sql("t.medtree_group")


def ends(forest: Forest) -> list[tuple[Tree, Node]]:
    """Every node at which a row can end, in the order of their numbers."""
    return [(tree, node) for tree in forest.trees for node in end_nodes(tree)]


def numbered(
    forest: Forest, source: Source, outputs: list[str], number: Callable[[Tree, Node], float] | None = None
) -> Sql:
    """The table's columns, these outputs, and medtree_group: by default the row's index in `ends`."""
    for column in forest.scoring_columns():
        source.table.column(column.name)  # sums must not quietly skip a cleaning rule
    indexes = {(tree.group, node.id): float(index) for index, (tree, node) in enumerate(ends(forest))}
    value = number or (lambda tree, node: indexes[tree.group, node.id])
    return scored(forest, source, outputs, values={"medtree_group": value})


def selected(source: Source, where: str | None) -> Source:
    """The same source, with only the rows that meet a SQL condition."""
    if not where:
        return source
    rows = render("evaluate/selection", source.session.dialect, relation=source.table.sql, where=Sql(where))
    return replace(source, table=replace(source.table, sql=rows, row_number=None))


def read_column(source: Source, name: str, *, as_code: bool = False) -> Sql:
    """A column of the relation `t`, as a number or as a code."""
    dialect, column = source.session.dialect, source.table.column(name)
    raw = Sql(f"t.{dialect.ident(column.name)}")
    return dialect.code(raw, column.type) if as_code else dialect.number(raw)


def hints_with_target(forest: Forest, where: str | None = None, codes: tuple[str, ...] = ()) -> ColumnHints:
    """For reading a table that is to be scored and compared with its target."""
    hints = scoring_hints(forest)
    types = {**hints.types, forest.target.name: forest.target.type}
    needed = None if where else frozenset((*types, *codes))
    return replace(hints, needed=needed, types=types, codes=hints.codes | (frozenset(codes) - types.keys()))
