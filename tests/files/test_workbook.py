from datetime import date, datetime
from pathlib import Path

import openpyxl
import pytest

from medtree_sql.errors import MedtreeError

CLAIMS = [["ward", "cost"], ["a", 1.234], ["b", 20]]


def test_title_empty_rows_and_a_column_that_starts_blank(read, workbook):
    rows = [[None, "住院费用"], [], [None, "code", "cost", "day", "time"]]
    rows += [[None, None, 1.5, date(2024, 1, 31), datetime(2024, 1, 31, 8)]] * 300 + [[]]
    rows += [[None, "I10", "1,250.00"], [None, "E11", 3]]
    table = read(workbook(claims=rows))
    assert table.types == {"code": "VARCHAR", "cost": "DOUBLE", "day": "DATE", "time": "TIMESTAMP"}
    assert table["code"] == [None] * 300 + ["I10", "E11"]
    assert table["cost"][-3:] == [1.5, 1250, 3]
    assert "Took row 3" in table.notes


def test_the_old_binary_format(read):
    assert read(Path(__file__).with_name("claims.xls")).columns == {
        "科室": ["内科", "0389"],
        "入院日期": [date(2024, 1, 31), None],
        "费用": [1250.5, 980],
    }


def test_codes_typed_as_numbers_or_text(read, workbook):
    path = workbook(claims=[["code"], ["0389"], [389], [250.1], ["250.10"]])
    assert read(path, codes=["code"])["code"] == ["0389", "389", "250.1", "250.10"]


def test_stored_numbers_ignore_the_decimal_option(read, workbook):
    assert read(workbook(claims=CLAIMS), decimal=",")["cost"] == [1.234, 20]


def test_choosing_the_sheet(read, workbook):
    table = read(workbook(notes=[["by", "Li"], ["on", "Monday"]], claims=CLAIMS, empty=[]), numbers=["cost"])
    assert table["ward"] == ["a", "b"]
    assert "not 'notes'" in table.notes
    months = workbook(jan=CLAIMS, feb=CLAIMS[:2])
    assert read(months, sheet="Feb")["ward"] == ["a"]
    with pytest.raises(MedtreeError, match=r"'jan', 'feb'.*--sheet"):
        read(months, numbers=["cost"])
    with pytest.raises(MedtreeError, match="Did you mean 'feb'"):
        read(months, sheet="febr")


def test_merged_names_are_repeated_and_merged_amounts_are_not(read, workbook):
    def merge(sheet):
        sheet.merge_range("A2:A3", "stroke")
        sheet.merge_range("C2:C3", 100)

    table = read(workbook(claims=[["disease", "id", "cost"], [None, 1], [None, 2]], edit=merge))
    assert table.columns == {"disease": ["stroke", "stroke"], "id": [1, 2], "cost": [100, None]}


def test_a_header_of_two_rows(read, workbook):
    def merge(sheet):
        sheet.merge_range("A1:A2", "病种")
        sheet.merge_range("B1:C1", "费用")

    table = read(workbook(claims=[[], [None, "药费", "床位费"], ["脑梗死", 1, 2]], edit=merge))
    assert table.columns == {"病种": ["脑梗死"], "药费": [1], "床位费": [2]}


def test_an_error_value_is_not_an_empty_cell(read, workbook):
    path = workbook(claims=[*CLAIMS, ["c"]], edit=lambda sheet: sheet.write_formula("B4", "=1/0", None, "#DIV/0!"))
    with pytest.raises(MedtreeError, match="column 'cost', row 4: '#DIV/0!'"):
        read(path)


def test_a_formula_never_calculated_is_not_an_empty_cell(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [*CLAIMS, ["c", "=B2*2"]]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(MedtreeError, match=r"row 4: '=B2\*2'"):
        read(tmp_path / "book.xlsx")


def test_a_far_off_cell_is_refused_before_it_fills_memory(read, workbook):
    with pytest.raises(MedtreeError, match="far outside the table"):
        read(workbook(claims=CLAIMS, edit=lambda sheet: sheet.write("XFD1048576", 1)))


def test_damaged_and_misnamed_workbooks(read, workbook):
    content = workbook(claims=CLAIMS).read_bytes()
    assert read(content, name="export.xls")["ward"] == ["a", "b"]
    for broken in (content[:900], b"<html><table></table></html>"):
        with pytest.raises(MedtreeError, match=r"save it as \.xlsx"):
            read(broken, name="export.xlsx")
    with pytest.raises(MedtreeError, match="is empty"):
        read(workbook(claims=[]))
