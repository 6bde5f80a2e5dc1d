from dataclasses import dataclass
from itertools import count

import duckdb
import pytest
import xlsxwriter

from medtree_sql.columns import ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.files import load_file


@dataclass
class Table:
    columns: dict[str, list]
    types: dict[str, str]
    notes: str
    value_labels: dict

    def __getitem__(self, name):
        return self.columns[name]


@pytest.fixture(scope="session")
def database():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        yield connection


@pytest.fixture
def read(database, tmp_path):
    """Load a path, or a file made of the given text or bytes, inside an open transaction."""

    def read(content, *, name="claims.csv", needed=None, codes=(), numbers=(), types=None, **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / name
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        hints = ColumnHints(needed and frozenset(needed), frozenset(codes), frozenset(numbers), types or {})
        with database.cursor() as connection:
            connection.execute("BEGIN")
            loaded = load_file(connection, path, tmp_path, SourceOptions.build(options), hints)
            types = {row[0]: row[1] for row in connection.execute(f"DESCRIBE {loaded.relation}").fetchall()}
            rows = connection.execute(f"FROM {loaded.relation}").fetchall()
        columns = {name: [row[at] for row in rows] for at, name in enumerate(types)}
        return Table(columns, types, "\n".join(loaded.notes), loaded.value_labels)

    return read


@pytest.fixture
def workbook(tmp_path):
    """Write a sheet for each keyword. `edit` is given the first sheet before the file is closed."""
    numbers = count()

    def workbook(*, edit=None, **sheets):
        path = tmp_path / f"book{next(numbers)}.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    for column, value in enumerate(row):
                        if value is not None:
                            sheet.write(at, column, value)
            if edit:
                edit(book.worksheets()[0])
        return path

    return workbook
