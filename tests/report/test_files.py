"""The six files of a study."""

import errno
import json
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import medtree_sql
from medtree_sql import MedtreeError
from medtree_sql.report.page import report_page
from medtree_sql.report.results import RESULT_FILES, write_results
from medtree_sql.tree.model_file import from_json
from tests.payments.tables import FLAGS, STUDY, claims
from tests.support import medtree


@pytest.fixture(scope="module")
def model():
    return medtree_sql.standards(claims(), **STUDY)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_command_writes_files_that_agree(tmp_path):
    frame, out = claims(), tmp_path / "out"
    with duckdb.connect(tmp_path / "claims.duckdb") as db:
        db.execute("CREATE SCHEMA fund; CREATE TABLE fund.stays AS FROM frame")
    printed = medtree("standards", tmp_path / "claims.duckdb", "fund.stays", *FLAGS, "--drop", "days >= 28", "-o", out)
    assert sorted(contents(out)) == sorted(RESULT_FILES)
    assert "days >= 28" in printed.stdout

    table = pd.read_csv(out / "standards.csv")
    columns = "group leaf rule n share mean_log sd_log mean sd median p25 p75 cv weight limit n_over excess"
    assert " ".join(table.columns).startswith(columns)
    np.testing.assert_allclose(table.groupby("group")["share"].sum(), 1)
    assert table["n"].sum() + pd.read_csv(out / "exclusions.csv")["n"].sum() == len(frame)
    sheet = pd.read_excel(out / "standards.xlsx", "Standards", engine="openpyxl")
    np.testing.assert_allclose(sheet[["Group", "Cases", "Limit", "Excess"]], table[["leaf", "n", "limit", "excess"]])
    with duckdb.connect(tmp_path / "claims.duckdb") as db:
        db.execute((out / "view.sql").read_text(encoding="utf-8"))
        counts = (
            "SELECT disease, medtree_leaf, COUNT(*) FROM fund.stays_scored WHERE medtree_status = 'ok' GROUP BY ALL"
        )
        assert set(db.execute(counts).fetchall()) == set(
            table[["group", "leaf", "n"]].itertuples(index=False, name=None)
        )

    (tmp_path / "claims.duckdb").unlink()
    medtree("report", out / "model.json", "-o", tmp_path / "again.html")
    assert (tmp_path / "again.html").read_bytes() == (out / "report.html").read_bytes()
    assert "--overwrite" in medtree("report", out / "model.json", "-o", tmp_path / "again.html", status=1).output


def test_chinese_with_display_names_from_a_file(tmp_path):
    names = (
        "column,code,label\nsurgery,,手术\nsurgery,yes,是\nDisease,A,冠心病\nelsewhere,,别处\nhospital,H1,第一医院\n"
    )
    (tmp_path / "names.csv").write_text(names, encoding="gb18030")
    out = tmp_path / "结果"
    medtree_sql.standards(
        claims(), lang="zh", labels=tmp_path / "names.csv", column_labels={"days": "天数"}, output=out, **STUDY
    )
    assert (out / "standards.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert pd.read_csv(out / "standards.csv")["rule"].str.contains("手术 = 是 且").any()
    assert pd.read_csv(out / "exclusions.csv")["reason"][0] == "天数 不足 1"
    assert pd.read_excel(out / "standards.xlsx", "支付标准", engine="openpyxl")["病种"][0] == "冠心病"
    assert "冠心病 (A)" in (out / "report.html").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore:.*extension is not supported")
def test_levels_stay_text(tmp_path):
    awkward = [
        "=1+1",
        "<script>alert(1)</script>",
        "@SUM(A1)",
        "http://example.com",
        "<r><t>x</r>",
        "{=1}",
        "{{ 7*7 }}",
    ]
    frame = claims([(name, 70) for name in awkward]).rename(columns={"surgery": "=cmd<b>"})
    medtree_sql.standards(frame, output=tmp_path, **STUDY | {"features": ["=cmd<b>"], "min_samples_leaf": 11})
    table = pd.read_csv(tmp_path / "standards.csv")
    assert set(table["group"]) == {"'=1+1", "'@SUM(A1)", *awkward[3:], awkward[1]}
    assert table["rule"].str.startswith("'=cmd").all()
    cells = [cell for sheet in openpyxl.load_workbook(tmp_path / "standards.xlsx") for row in sheet for cell in row]
    assert not [cell for cell in cells if cell.data_type == "f" or cell.hyperlink]
    assert set(awkward) <= {str(cell.value).strip() for cell in cells}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "cmd<b>" not in page
    assert "{{ 7*7 }}" in page


def test_results_are_replaced_only_on_request(tmp_path, model):
    write_results(model.forest, tmp_path)
    (tmp_path / "mine.txt").write_text("notes", encoding="utf-8")
    before = contents(tmp_path)
    with pytest.raises(MedtreeError, match="--overwrite"):
        medtree_sql.standards(claims(seed=2), output=tmp_path, **STUDY)
    assert contents(tmp_path) == before
    medtree_sql.standards(claims(seed=2), output=tmp_path, overwrite=True, **STUDY)
    assert [name for name, data in contents(tmp_path).items() if data == before[name]] in (
        ["mine.txt", "exclusions.csv"],
        ["exclusions.csv", "mine.txt"],
    )


@pytest.mark.parametrize(
    ("method", "call", "failure"),
    [
        ("write_bytes", 4, OSError(errno.ENOSPC, "No space left on device")),
        ("replace", 3, PermissionError(errno.EACCES, "In use")),
        ("replace", 10, KeyboardInterrupt()),
    ],
)
def test_a_failure_leaves_the_old_results_whole(tmp_path, model, monkeypatch, method, call, failure):
    for name in RESULT_FILES:
        (tmp_path / name).write_text(f"old {name}", encoding="utf-8")
    before, real, calls = contents(tmp_path), getattr(Path, method), iter(range(1, 99))

    def failing(path, argument):
        if next(calls) == call:
            raise failure
        return real(path, argument)

    monkeypatch.setattr(Path, method, failing)
    with pytest.raises(MedtreeError if isinstance(failure, OSError) else KeyboardInterrupt):
        write_results(model.forest, tmp_path, overwrite=True)
    assert contents(tmp_path) == before


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    model.save(path)
    return path


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(min(2, len(value))) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


@settings(max_examples=150)
@given(st.data(), st.sampled_from([None, 0, -1, 1e308, -1e308, 5e-324, 10**400, "<x>", [], {}]))
def test_an_edited_study_is_refused_or_reported(saved, data, value):
    document = json.loads(saved.read_bytes())
    *way, last = data.draw(
        st.sampled_from([path for path in places(document) if path[:1] in (("study",), ("cleaning",))])
    )
    holder = document
    for key in way:
        holder = holder[key]
    holder[last] = value
    try:
        forest = from_json(json.dumps(document), "edited")
    except MedtreeError:
        return
    assert "<x>" not in report_page(forest)
