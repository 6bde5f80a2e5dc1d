"""What the product knows of a column, whichever engine or file it comes from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from medtree_sql.errors import MedtreeError, suggest

# "real" covers DECIMAL and floating point, "date" covers timestamps, and "other" cannot be a predictor.
ColumnType = Literal["integer", "real", "text", "boolean", "date", "other"]


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: ColumnType

    @property
    def is_number(self) -> bool:
        return self.type in ("integer", "real")


@dataclass(frozen=True)
class ColumnHints:
    """What a command will do with a source's columns, so that a file is read rightly and a copy stays narrow."""

    needed: frozenset[str] | None = None  # None: any column may be used
    codes: frozenset[str] = frozenset()  # text, exactly as written
    numbers: frozenset[str] = frozenset()  # must be numeric, such as a payment or a weight
    types: Mapping[str, ColumnType] = field(default_factory=dict)  # as a fitted model knows them
    filtered: bool = False  # by the user's own SQL, of whose columns `needed` is only a guess


def match_name(name: str, known: Iterable[str]) -> str | None:
    """The known name that is meant: the same spelling, or the only one differing in case or padding alone."""
    names = list(known)
    if name in names:
        return name
    alike = [candidate for candidate in names if candidate.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def find_column(name: str, columns: Iterable[Column], owner: str) -> Column:
    by_name = {column.name: column for column in columns}
    if (match := match_name(name, by_name)) is None:
        raise MedtreeError(f"There is no column {name!r} in {owner}. {suggest(name, by_name, 'column')}")
    return by_name[match]
