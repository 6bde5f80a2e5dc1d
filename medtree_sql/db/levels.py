"""Codes as a driver returns them, and as a model spells them."""

from datetime import datetime
from typing import Any

from medtree_sql.columns import Column
from medtree_sql.config import label
from medtree_sql.errors import MedtreeError

# From here on a double no longer holds every whole number.
_LONGEST_REAL_CODE = 2**53


def level_of(value: Any, column: Column) -> str:
    """The model's spelling of a value of `Dialect.code` that is not NULL."""
    type = column.type
    if type == "real" and abs(float(value)) >= _LONGEST_REAL_CODE:
        raise MedtreeError(
            f"The column {column.name!r} has a type that allows decimals, in which codes of 16 or more digits run "
            "together. Cast it to text or to an integer type, in a view."
        )
    if type == "boolean":
        return label(bool(int(value)))
    if type == "date":
        return str(datetime.fromisoformat(str(value))).removesuffix(" 00:00:00")
    if type == "integer":
        return str(int(value))
    return label(float(value)) if type == "real" else str(value)
