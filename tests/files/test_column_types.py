"""What a column of text cells becomes."""

from datetime import date, datetime

import pytest

import medtree_sql
from medtree_sql.errors import MedtreeError

# Spellings that DuckDB would cast without complaint, below the rows that suggest a column's type.
LATE_STRAYS = [("1", "0x10"), ("1", "1_000"), ("1.5", "1_0.5"), ("1.5", "inf"), ("2024-01-31", "12-03-04")]


def column(*cells, separator=","):
    return f"id{separator}x\n" + "".join(f'{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "values", "type"),
    [
        (["1,250.00", "980.50"], [1250, 980.5], "DOUBLE"),
        (["1,250", "1,250,000"], [1250, 1_250_000], "BIGINT"),
        (["1.250,00", "980,50", "1.250"], [1250, 980.5, 1250], "DOUBLE"),
        (["1\xa0250,5", "7"], [1250.5, 7], "DOUBLE"),
        (["1.250", "2.125"], [1.25, 2.125], "DOUBLE"),
        (["￥1,250.50", "-¥3", "4元", "(12.50)", "−2"], [1250.5, -3, 4, -12.5, -2], "DOUBLE"),
        (["１２．５", " 3 ", "+4", ".5", "1E-3"], [12.5, 3, 4, 0.5, 0.001], "DOUBLE"),
        (["12.0", "1.3e1", ""], [12, 13, None], "BIGINT"),
        (["85%", "0.7%"], [0.85, 0.007], "DOUBLE"),
        (["20", "22", "NaN", "", "NA", "\\N"], [20, 22, None, None, None, None], "BIGINT"),
        (["1,250.5", "NaN", ".", "NA"], [1250.5, None, None, None], "DOUBLE"),
        (["1"] * 300 + ["2.5"], [1] * 300 + [2.5], "DOUBLE"),
        (["2024-01-31", ""], [date(2024, 1, 31), None], "DATE"),
        (["2024/1/31", "2024年2月1日", "3 Feb 2024"], [date(2024, 1, 31), date(2024, 2, 1), date(2024, 2, 3)], "DATE"),
        (["31.01.2024", "01/02/2024"], [date(2024, 1, 31), date(2024, 2, 1)], "DATE"),
        (["1/31/2024 2:05 PM", "1/2/2024"], [datetime(2024, 1, 31, 14, 5), datetime(2024, 1, 2)], "TIMESTAMP"),
        (["2024-01-31T08:30:00.5+08:00"], [datetime(2024, 1, 31, 8, 30, 0, 500_000)], "TIMESTAMP"),
    ],
)
def test_numbers_and_dates(read, cells, values, type):
    table = read(column(*cells))
    assert (table["x"], table.types["x"]) == (values, type)


@pytest.mark.parametrize(
    "cells",
    [
        ["0389", "389"],
        ["250.1"] * 300 + ["038.9"],
        ["389"] * 300 + ["0389"],
        ["None", "F", "NA", "null"],
        ["T", "F"],
        ["true", "false"],
        ["12-03-04", "11-02-07"],
        ["110101199003070011", "11010119900307002X", "110101199003070012"],
        ["1", "2", "3a", "3b", "4a", "2", "1"],
        ["1_000", "0x10"],
        ["Crohn's", "Crohns", "A\\B", "ward :east", "copay 20%", "${x}", "内科", "Mg", "mg", "mg "],
    ],
)
def test_codes_and_words_keep_their_spelling(read, cells):
    assert read(column(*cells))["x"] == cells


def test_named_codes_are_as_written_whatever_the_case_of_the_header(read):
    assert read(column("250.1", "250.10", " 7 "), codes=["X", "absent"])["x"] == ["250.1", "250.10", "7"]


def test_levels_that_look_alike(read):
    table = read("x,y\nStroke,1\nstroke,2\n Stroke ,3\nMe\u0301nie\u0300re,4\n")
    assert table["x"] == ["Stroke", "stroke", "Stroke", "Ménière"]
    assert "'Stroke' and 'stroke'" in table.notes
    assert "'mg ' kept the spaces" in read(column("mg", "mg ")).notes


def test_damage_done_by_a_spreadsheet_is_pointed_out(read):
    assert "Excel rounded" in read(column("1.10101E+17"), codes=["x"]).notes
    assert "lost its format" in read(column(*range(45300, 45600, 7))).notes
    assert read(column(*range(45300, 45400))).notes == ""


def test_a_semicolon_file_settles_one_column_by_another(read):
    assert read("a;b\n980,50;1.250\n")["b"] == [1250]
    assert read('a,b\n980.50,"1,250"\n')["b"] == [1250]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column("1,250", "980"), r"column 'x', line 2: '1,250'.*--decimal"),
        (column("980", "1.250", separator=";"), r"column 'x', line 3: '1.250'.*--decimal"),
        (column("1.5", "2.5", "3,5"), r"line 4: '3,5' is not a number"),
        ('a,x\n1.5,"1,2"\n2.5,3\n', "a number or a list"),
        (column("$5", "¥6"), "same unit"),
        (column("5%", "0.5"), "same unit"),
        (column("01/02/2024"), r"'01/02/2024'.*--date-order"),
        (column("31/01/2024", "01/31/2024"), "one way"),
        (column("2024-01-01", "2024-01-02", "2024-02-30"), "line 4: '2024-02-30' is not a date"),
        (column("1", "2", "inf"), "'inf' is not a number"),
        *[(column(*[cell] * 300, late), f"line 302: '{late}'") for cell, late in LATE_STRAYS],
        (column("days", "1", "2"), "Delete the row if it holds units"),
        (column("1", "2", "-"), "'-' is not a number"),
        (column(*range(9000), "about 5"), r"line 9002: 'about 5'.*--categorical.*--exclude"),
        (column(*range(30), *["<0.1"] * 20), r"'<0.1' is not a number \(nor are 19 more\)"),
        (column(*range(3000), *["未查"] * 9000), "'未查' is not a number"),
    ],
    ids=lambda value: value[:24],
)
def test_doubtful_cells_are_refused_unless_their_column_is_unused(read, text, message):
    with pytest.raises(MedtreeError, match=message):
        read(text)
    assert "x" not in read(text, needed=["id", "a"]).types


def test_options_settle_doubts(read):
    assert read(column("1,250"), decimal=".")["x"] == [1250]
    assert read(column("1,250"), decimal=",")["x"] == [1.25]
    assert read(column("01/02/2024"), date_order="dmy")["x"] == [date(2024, 2, 1)]
    assert read(column("01/02/2024"), date_order="mdy")["x"] == [date(2024, 1, 2)]


@pytest.mark.parametrize(
    "where",
    ["类别（新） > 0", "age >= 0 /* don't */ AND ward = 'east'", "COLUMNS('^wa') = 'east'", '"a ""b""" = \'1\''],
)
def test_a_filter_may_read_any_column_of_a_file(tmp_path, where):
    rows = "".join(f"{n},{n % 3},{n % 5},{n % 2},{['west', 'east'][n % 2]},{n % 2}\n" for n in range(60))
    (path := tmp_path / "claims.csv").write_text('y,x,age,类别（新）,ward,"a ""b"""\n' + rows, encoding="utf-8")
    assert medtree_sql.fit(path, target="y", features="x", where=where, cv=0).forest.rows_used == 30


def test_a_filter_is_not_blamed_for_a_file_without_rows(tmp_path):
    (path := tmp_path / "claims.csv").write_text("y,x,age\n")
    with pytest.raises(MedtreeError, match="no rows"):
        medtree_sql.fit(path, target="y", features="x", where="age > 30")


def test_a_column_that_was_not_read_is_still_suggested(tmp_path):
    (path := tmp_path / "claims.csv").write_text("y,ward\n1,east\n")
    with pytest.raises(MedtreeError, match="Did you mean 'ward'"):
        medtree_sql.fit(path, target="y", features="wardd")


def test_a_payment_must_be_numeric(read):
    assert read(column("007", "9007199254740993"), numbers=["x"])["x"] == [7, 9007199254740993]
    with pytest.raises(MedtreeError, match="column 'x', line 2: 'free' is not a number"):
        read(column("free", "free", "5"), numbers=["x"])


@pytest.mark.parametrize(
    ("type", "cells", "values", "stored"),
    [
        ("text", ["389", "250.10"], ["389", "250.10"], "VARCHAR"),
        ("integer", ["007", "1.5"], [7, 1.5], "DOUBLE"),
        ("real", ["", ""], [None, None], "BIGINT"),
        ("date", ["20240131", ""], [date(2024, 1, 31), None], "DATE"),
        ("date", [""], [None], "DATE"),
        ("boolean", ["TRUE", "0", "", "f"], [True, False, None, False], "BOOLEAN"),
    ],
)
def test_a_file_to_score_takes_the_models_types(read, type, cells, values, stored):
    table = read(column(*cells), types={"x": type})
    assert (table["x"], table.types["x"]) == (values, stored)


@pytest.mark.parametrize(("type", "cell"), [("date", "45322"), ("boolean", "maybe"), ("real", "high")])
def test_cells_that_do_not_suit_the_model(read, type, cell):
    with pytest.raises(MedtreeError, match=f"line 2: '{cell}' is not"):
        read(column(cell), types={"x": type})
