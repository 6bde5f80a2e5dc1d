"""Codes as a driver returns them, and as a model spells them."""

from datetime import datetime
from typing import Any

from medtree_sql.columns import ColumnType
from medtree_sql.config import label


def level_of(value: Any, type: ColumnType) -> str:
    """The model's spelling of a value of `Dialect.code` that is not NULL."""
    if type == "boolean":
        return label(bool(int(value)))
    if type == "date":
        return str(datetime.fromisoformat(str(value))).removesuffix(" 00:00:00")
    if type == "integer":
        return str(int(value))
    return label(float(value)) if type == "real" else str(value)
