"""Counting the kinds of cell in a column."""

from collections.abc import Iterable
from dataclasses import dataclass

from medtree_sql.files import spellings
from medtree_sql.files.cells import CELLS, Connection
from medtree_sql.files.spellings import Kind


@dataclass(frozen=True)
class Group:
    """A column's cells of one kind and one unit, with the first of them."""

    kind: Kind
    unit: str
    cells: int
    distinct: int
    rowid: int
    text: str
    has_time: bool


@dataclass(frozen=True)
class Survey:
    groups: tuple[Group, ...]  # in the order of their first cells

    def of(self, *kinds: Kind) -> list[Group]:
        return [group for group in self.groups if group.kind in kinds]

    def count(self, *kinds: Kind) -> int:
        return sum(group.cells for group in self.of(*kinds))

    def distinct(self, *kinds: Kind) -> int:
        return sum(group.distinct for group in self.of(*kinds))

    def other_than(self, kinds: Iterable[Kind]) -> list[Group]:
        """The cells that hold something, and not one of these kinds."""
        return self.of(*set(Kind) - {Kind.BLANK, Kind.MISSING, *kinds})


def survey(connection: Connection, indexes: list[int], every: int = 1) -> dict[int, Survey]:
    """Of all rows, or of one row in `every`. Each distinct cell is looked at once."""
    if not indexes:
        return {}
    sampled = f"WHERE hash(rowid) % {every} = 0" if every > 1 else ""
    columns = ", ".join(f"c{index}" for index in indexes)
    numbers = ", ".join(f"'{kind}'" for kind in spellings.NUMBERS)
    found = connection.execute(
        f"""WITH stacked AS (SELECT rowid AS id, unnest({indexes}) AS col, unnest([{columns}]) AS cell
                FROM {CELLS} {sampled}),
            counted AS (SELECT col, cell, count(*) AS n, min(id) AS id FROM stacked GROUP BY ALL),
            tidied AS (SELECT *, {spellings.tidy("cell")} AS text FROM counted),
            bared AS (SELECT *, {spellings.bare("text")} AS bare FROM tidied),
            sorted AS (SELECT *, {spellings.kind("text", "bare")} AS kind FROM bared)
        SELECT col, kind, CASE WHEN kind IN ({numbers}) AND bare <> text THEN {spellings.unit("text")} ELSE '' END,
            sum(n), count(*), min(id) AS first, arg_min(cell, id), bool_or(contains(text, ':'))
        FROM sorted GROUP BY ALL ORDER BY first"""
    ).fetchall()
    groups: dict[int, list[Group]] = {index: [] for index in indexes}
    for index, kind, *facts in found:
        groups[index].append(Group(Kind(kind), *facts))
    return {index: Survey(tuple(found)) for index, found in groups.items()}
