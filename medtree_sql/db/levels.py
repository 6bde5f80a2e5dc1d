"""Codes as a driver returns them, and as a model spells them."""

from datetime import datetime
from typing import Any

from medtree_sql import limits
from medtree_sql.columns import Column
from medtree_sql.config import label
from medtree_sql.errors import MedtreeError


def level_of(value: Any, column: Column) -> str:
    """The model's spelling of a value of `Dialect.code` that is not NULL."""
    type = column.type
    if type == "real" and abs(float(value)) >= limits.MAX_REAL_CODE:
        raise MedtreeError(
            f"The column {column.name!r} has a type that allows decimals, in which codes of 16 or more digits run "
            "together. If it is DECIMAL or NUMERIC, cast it to text or an integer type in a view. A floating-point "
            "column has lost the digits already, so load the codes again as text."
        )
    if type == "boolean":
        return label(bool(int(value)))
    if type == "date":
        return str(datetime.fromisoformat(str(value))).removesuffix(" 00:00:00")
    if type == "integer":
        return str(int(value))
    return label(float(value)) if type == "real" else str(value)
