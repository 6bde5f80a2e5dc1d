"""Telling sources apart without loading their drivers."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

from medtree_sql.errors import MedtreeError


def _comes_from(source: Any, package: str, name: str) -> bool:
    return any(kind.__name__ == name and kind.__module__.startswith(package) for kind in type(source).__mro__)


def is_spark(source: Any) -> bool:
    return source.startswith("sc://") if isinstance(source, str) else _comes_from(source, "pyspark", "SparkSession")


def is_url(source: Any) -> bool:
    """Also of text that only looks meant as one: a path is repeated in messages, and a password must not be."""
    if isinstance(source, str):
        return bool(re.search(r"..://|^\w\w[\w+]*:.*@|(?i:password|pwd)\s*=", source))
    return _comes_from(source, "sqlalchemy", "URL")


def is_engine(source: Any) -> bool:
    return _comes_from(source, "sqlalchemy", "Engine")


def existing_file(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
        raise MedtreeError(f"There is no file {path}. Check the path.")
    return path


def open_sqlite(path: Path, wait: float = 5) -> sqlite3.Connection:
    """Never creates the file. A write-protected one is opened read-only."""
    return sqlite3.connect(f"file:{quote(str(path.absolute()))}?mode=rw", timeout=wait, uri=True)


def is_sqlite_file(path: Path) -> bool:
    """SQLite reads the header itself: closing a handle of our own would release this process's locks on the file."""
    try:
        with closing(open_sqlite(path, wait=0)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorname.startswith(("SQLITE_BUSY", "SQLITE_CORRUPT", "SQLITE_READONLY"))
    return True
