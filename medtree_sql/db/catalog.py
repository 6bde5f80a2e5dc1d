"""Finding the table that a user means."""

from collections.abc import Sequence

from medtree_sql.columns import match_name
from medtree_sql.errors import MedtreeError, listed, suggest
from medtree_sql.sql.names import split_table_name

TablePath = tuple[str, ...]


def find_table(name: str | None, tables: Sequence[TablePath], visible: Sequence[TablePath]) -> TablePath:
    """`tables` are full paths. `visible` are those that a bare name reaches, in the engine's search order."""
    shown = [path[-1] for path in visible] + [".".join(path[-2:]) for path in tables if path not in visible]
    if name is None:
        if len(visible or tables) == 1:
            return (visible or tables)[0]
        own = [table for table in shown if not table.startswith("medtree_")] or shown
        raise MedtreeError(
            f"Name the table to read, one of: {listed(own, 30)}." if tables else "The database has no tables to read."
        )
    for parts in (split_table_name(name), (name,)):
        candidates = visible if len(parts) == 1 else [*visible, *tables]
        spelt = {"\0".join(path[-len(parts) :]): path for path in reversed(candidates)}
        if match := match_name("\0".join(parts), spelt):
            return spelt[match]
    raise MedtreeError(f"There is no table or view {name!r} that this account can see. {suggest(name, shown, 'table')}")
