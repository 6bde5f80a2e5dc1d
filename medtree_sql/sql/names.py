"""Table names as users type them."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from itertools import count

from medtree_sql.errors import UsageError

_NAME_BYTES = 63  # PostgreSQL cuts longer names
_UNUSABLE = re.compile(r'[\x00-\x1f"$\U00010000-\U0010ffff]|\s$')


def split_table_name(name: str) -> tuple[str, ...]:
    """Split `schema.table` at its dots. Double quotes protect a dot within a part."""
    parts = tuple(next(csv.reader([name.replace("\n", " ").replace("\r", " ")], delimiter=".")))
    if not parts or not all(parts) or len(parts) > 3:
        raise UsageError(f'{name!r} is not a table name. Write TABLE or SCHEMA.TABLE, with "quotes" around a dot.')
    return parts


def portable_names(names: Iterable[str]) -> list[str]:
    """Column names that every engine takes and tells apart. One that had to change ends in its place in the list."""
    taken: set[str] = set()
    portable = []
    for place, name in enumerate(names):
        usable = _UNUSABLE.sub("_", name)
        if usable != name or len(name.encode()) > _NAME_BYTES or _folded(name) in taken:
            endings = (f"_{number}" for number in count(place))
            tried = (usable.encode()[: _NAME_BYTES - len(end)].decode(errors="ignore") + end for end in endings)
            name = next(candidate for candidate in tried if _folded(candidate) not in taken)
        taken.add(_folded(name))
        portable.append(name)
    return portable


def _folded(name: str) -> str:
    return "".join(part for part in unicodedata.normalize("NFD", name.casefold()) if not unicodedata.combining(part))
