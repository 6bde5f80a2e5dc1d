"""Table names as users type them."""

import csv

from medtree_sql.errors import UsageError


def split_table_name(name: str) -> tuple[str, ...]:
    """Split `schema.table` at its dots. Double quotes protect a dot within a part."""
    parts = tuple(next(csv.reader([name.replace("\n", " ").replace("\r", " ")], delimiter=".")))
    if not parts or not all(parts) or len(parts) > 3:
        raise UsageError(f'{name!r} is not a table name. Write TABLE or SCHEMA.TABLE, with "quotes" around a dot.')
    return parts
