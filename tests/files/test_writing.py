import csv
from datetime import datetime

import openpyxl
import pytest

from medtree_sql.errors import MedtreeError
from medtree_sql.files import write_query

QUERY = """FROM (VALUES ('内科, "东"', '=1+1', '-12.50', -1.5::DOUBLE, 110101199003070011, DATE '2024-01-31'),
    (NULL, '-2+3', '0389', NULL, 1, NULL)) AS t("科室,名", "=note", amount, cost, id, day)"""


@pytest.mark.parametrize(("suffix", "separator"), [(".csv", ","), (".TSV", "\t")])
def test_text_files_open_safely_in_excel(database, tmp_path, suffix, separator):
    path = tmp_path / f"it's [1]{suffix}"
    write_query(database, QUERY, path)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(path.read_text("utf-8-sig").splitlines(), delimiter=separator)) == [
        ["科室,名", "'=note", "amount", "cost", "id", "day"],
        ['内科, "东"', "'=1+1", "-12.50", "-1.5", "110101199003070011", "2024-01-31"],
        ["", "'-2+3", "0389", "", "1", ""],
    ]


def test_a_large_result_keeps_every_row_in_order(database, tmp_path):
    write_query(database, "FROM range(300000) AS t(id)", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8-sig").splitlines() == ["id", *map(str, range(300_000))]


def test_workbook_cells_are_never_formulas_or_rounded(database, tmp_path):
    write_query(database, QUERY, tmp_path / "out.xlsx")
    row = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    values = ['内科, "东"', "=1+1", "-12.50", -1.5, "110101199003070011", datetime(2024, 1, 31)]
    assert [cell.value for cell in row] == values
    assert row[1].data_type == "s"


def test_parquet_is_exact(database, tmp_path):
    write_query(database, QUERY, tmp_path / "out.parquet")
    assert database.read_parquet(str(tmp_path / "out.parquet")).fetchall() == database.sql(QUERY).fetchall()


@pytest.mark.parametrize(
    ("name", "query", "message"),
    [
        ("out.csv", "SELECT if(range < 200000, range, error('late')) FROM range(300000)", "late"),
        ("out.xlsx", "FROM range(1048576)", "A sheet holds 1,048,575 rows"),
        ("out.xlsx", "SELECT repeat('x', 40000)", "32,767 characters"),
        ("out.doc", "SELECT 1", "End it in .csv"),
    ],
)
def test_a_failure_leaves_the_old_file_alone(database, tmp_path, name, query, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(MedtreeError, match=message):
        write_query(database, query, tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]
