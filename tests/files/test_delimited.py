"""Encodings, separators, and finding the table in a text file."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from medtree_sql import limits
from medtree_sql.errors import MedtreeError

CLEAN = 'id,ward,cost\n1,"ICU, adult",10.5\n2,general,20\n3,general,\n'
TABLE = {"id": [1, 2, 3], "ward": ["ICU, adult", "general", "general"], "cost": [10.5, 20.0, None]}
ENCODINGS = ["gbk", "gb18030", "utf-16", "utf-8-sig", "utf-8"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("header", ["科室,费用", '"科室","费用"'])
def test_chinese_encodings(read, encoding, header):
    assert read(f"{header}\n内科,100\n".encode(encoding)).columns == {"科室": ["内科"], "费用": [100]}


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("𠮷田", "gb18030"), ("男", "gbk"), ("Hôpital Général", "cp1252"), ("Müller", "cp1252"), ("✅", "utf-8")],
)
def test_a_single_word_outside_ascii(read, word, encoding):
    assert read(f"ward,cost\ngeneral,1\n{word},2\n".encode(encoding))["ward"] == ["general", word]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8"])
def test_chinese_that_first_appears_deep_in_the_file(read, encoding):
    text = "ward,cost\n" + "general surgery,100\n" * 30_000 + "心血管内科,5\n"
    assert read(text.encode(encoding))["ward"][-2:] == ["general surgery", "心血管内科"]


def test_a_stated_encoding(read):
    assert read("科室,費用\n內科,1\n".encode("big5"), encoding="big5")["科室"] == ["內科"]
    with pytest.raises(MedtreeError, match="not utf-8 text"):
        read("科室,费用\n内科,1\n".encode("gbk"), encoding="utf8")
    with pytest.raises(MedtreeError, match="Unknown encoding"):
        read(CLEAN, encoding="chinese-simplified")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.rstrip(),
        CLEAN + "\n\n,,\n   \n\x1a",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n2", "\n\n,,\n2"),
        'id , ward , cost\n1, "ICU, adult", 10.5\n 2 ,general\u3000,20\n3,general\0, \n',
        "id;ward;cost\n1;ICU, adult;10,5\n2;general;20\n3;general;\n",
        "id\tward\tcost\n1\tICU, adult\t10.5\n2\tgeneral\t20\n3\tgeneral\t\n",
        "id|ward|cost\n1|ICU, adult|10.5\n2|general|20\n3|general|\n",
        '"id","ward","cost"\n"1","ICU, adult  ","10.5"\n"2","general  ","20"\n"3","general  ",""\n',
    ],
)
def test_resaved_forms_give_the_clean_table(read, text):
    table = read(text)
    assert (table.columns, table.notes) == (TABLE, "")


@pytest.mark.parametrize(
    ("text", "noted"),
    [
        ("Claims, 2024\n\n" + CLEAN, "Took line 3"),
        ("Claims,,\nYear,2024\nBy,Li\n,,\n" + CLEAN, "Took line 5"),
        ("sep=,\n" + CLEAN, "Took line 2"),
        ("Case,,Money\n" + CLEAN, "Took line 2"),
        (CLEAN + "Total,,30.5\n", "line 5 of claims.csv as a row of totals"),
        (CLEAN + ",合计,30.5\n制表人：张三\n", "a remark below the table"),
        (CLEAN.replace("\n2", "\n小计,,10.5\n2"), "line 3 of claims.csv as a row of totals"),
        (CLEAN.replace("\n2", "\nid,ward,cost\n2"), "a repeat of the header"),
        (CLEAN + "\n(3 rows affected)\n", "line 6"),
    ],
)
def test_rows_that_are_not_data_are_skipped_with_a_note(read, text, noted):
    table = read(text)
    assert table.columns == TABLE
    assert noted in table.notes


def test_a_level_called_total_is_data(read):
    assert read("hip,cost\nTotal,9\nPartial,5\nTotal,8\n")["cost"] == [9, 5, 8]


def test_an_unlabelled_row_of_totals_is_refused(read):
    rows = "ward,sex,cost\na,F,10.25\nb,M,20\nc,F,30\nd,F,1\n"
    with pytest.raises(MedtreeError, match=r"line 6.*sum"):
        read(rows + ",,61.25\n")
    assert read(rows + ",,61\n")["cost"][-1] == 61


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("1,2,3\n4,5,6\n", "no header"),
        ("a,b\n1,2\n\n3\n4,5\n", "header has 2 fields and line 4 has 1"),
        ("a,b,c\n1,2,3\n1,2,3\n1,250.00,3,\n", "line 4 has 4"),
        ("a,b\n" + "1,2\n" * 300 + "1,2,3\n", "line 302 has 3"),
        ("a,b\n" + "1,2\n" * 300 + "1,2,3,4\n", "Line 302 of claims.csv has more fields"),
        ('a,b\n1,"2\n3,4\n', "quote that is not closed"),
        ('a,b\n1,2\n"3,4\n5,6\n', "quote that is not closed, near line 2"),
        ("PK\x03\x04rest", "Rename it to .xlsx"),
        ("," * limits.MAX_FILE_COLUMNS + "\n", "the limit is 5,000"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_files_are_refused(read, text, message):
    with pytest.raises(MedtreeError, match=message):
        read(text)


def test_rows_swallowed_between_stray_quotes_are_pointed_out(read):
    assert "on line 2 runs over" in read('id,ward,cost\n1,",5\n2,a,6\n3,",7\n').notes
    assert read('id,ward,cost\n1,"ICU,\nadult",5\n').notes == ""


def test_repeated_and_missing_names(read):
    text = ",cost,Cost\nx,1,2\n"
    assert read(text).columns == {"column_1": ["x"], "cost": [1], "Cost_3": [2]}
    with pytest.raises(MedtreeError, match="two columns named 'Cost'"):
        read(text, numbers=["cost"])


def test_names_and_paths_stay_text(read, tmp_path):
    (tmp_path / "it's 1.csv").write_text("wrong\n1\n")
    table = read('rowid,c0,"a""; --",{{ x }}\n7,8,9,it\'s\n', name="it's [1].CSV".lower())
    assert table.columns == {"rowid": [7], "c0": [8], 'a"; --': [9], "{{ x }}": ["it's"]}


def test_header_only_and_one_column(read):
    assert read("a,b\n").columns == {"a": [], "b": []}
    assert read("a\n1\n2\n").columns == {"a": [1, 2]}


def test_rows_keep_their_order_in_a_file_read_in_parallel(read):
    rows = 300_000
    table = read("Title\nid,ward\n" + "".join(f"{number},{'general ward ' * 4}x\n" for number in range(rows)))
    assert table["id"] == list(range(rows))


words = st.text("ab内科 ,;\t\"'\n%\\", max_size=6).map(lambda text: f"x{text}z")


@given(
    rows=st.lists(st.tuples(words, st.integers(-(10**9), 10**9), st.none() | st.integers(0, 10**9)), min_size=1),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(ENCODINGS),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    style=st.sampled_from([{}, {",": ""}, {",": ".", ".": ","}, {",": "\u3000", ".": ","}]),
    title=st.booleans(),
)
def test_any_table_survives_any_way_of_saving_it(read, rows, separator, encoding, quoting, style, title):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([["住院费用明细"], []] * title + [["科室", "天数", "费用"]])
    for ward, days, cents in rows:
        writer.writerow([ward, days, "" if cents is None else f"{cents / 100:,.2f}".translate(str.maketrans(style))])
    assert read(text.getvalue().encode(encoding), numbers=["费用"]).columns == {
        "科室": [row[0] for row in rows],
        "天数": [row[1] for row in rows],
        "费用": [None if row[2] is None else row[2] / 100 for row in rows],
    }
