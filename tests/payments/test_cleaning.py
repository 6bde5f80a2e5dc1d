import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import medtree_sql
from medtree_sql import MedtreeError
from medtree_sql.cleaning.ledger import repeated_keys
from medtree_sql.cleaning.own_rules import parse_rule
from medtree_sql.columns import Column, ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.db.session import Table
from medtree_sql.db.source import open_source
from medtree_sql.payments.tables import exclusions_table
from medtree_sql.payments.words import study_notes
from medtree_sql.sql.dialects import dialect_named
from medtree_sql.sql.render import Sql
from medtree_sql.sql.terms import term_sql
from tests.payments.tables import STUDY, claims

TYPES = {"a": "integer", "b": "real", "code": "text", "day": "date", "icu": "boolean"}
TABLE = Table("t", Sql("t"), tuple(Column(name, type) for name, type in TYPES.items()))


def test_each_row_is_counted_once_under_its_first_reason():
    frame = claims().astype({"days": float})
    frame.loc[0:3, "days"] = 0
    frame.loc[2:6, "paid"] = [50, 60, 70, 80, -90]
    frame.loc[7:8, "paid"] = np.nan
    frame.loc[8:11, "disease"] = [None, None, None, ""]
    frame.loc[11:15, "days"] = np.nan
    frame.loc[15:18, "hospital"] = None
    frame.loc[18:22, "ward"] = "ICU"
    frame.loc[23:26, "id"] = 5
    model = medtree_sql.standards(frame, require="hospital", drop=["intensive: ward = 'ICU'"], **STUDY)

    ledger, paid = exclusions_table(model.forest), frame["paid"]
    assert list(zip(ledger["reason"], ledger["n"], strict=True)) == [
        ("days under 1", 4),
        ("paid under 100", 3),
        ("paid missing", 2),
        ("disease missing", 3),
        ("days missing", 4),
        ("hospital missing", 3),
        ("intensive", 4),
    ]
    sums = [paid[:4].sum(), 60, np.nan, paid[9:12].sum(), paid[12:16].sum(), paid[16:19].sum(), paid[19:23].sum()]
    np.testing.assert_allclose(ledger["amount"], sums)
    assert model.forest.study.totals.n == len(frame) - 23
    assert list(np.flatnonzero(model.score(frame)["medtree_status"] == "excluded")) == list(range(23))
    assert any("1 keys occur more than once, on 4 rows" in note for note in study_notes(model.forest, "en"))


@pytest.mark.parametrize("at", [1, 2048, 122_880, 245_760, 299_999])
def test_one_repeat_among_rising_keys_is_found(at):
    """At the ends of DuckDB's vectors and row groups too."""
    with duckdb.connect() as connection:
        connection.execute(f"CREATE TABLE claims AS SELECT range - (range = {at})::INTEGER AS id FROM range(300000)")
        with open_source(connection, "claims", SourceOptions.build({}), ColumnHints()) as source:
            assert repeated_keys(source, ["id"], None) == (1, 2)
            assert repeated_keys(source, ["id"], f"id <> {at - 1}") == (0, 0)


def with_long_codes():
    frame = claims().assign(payer=110101199001011230)
    return frame.assign(patient=frame["payer"] + (frame.index == 7), charge=np.where(frame.index == 7, 1e30, 5))


@pytest.mark.parametrize(
    "rule",
    [
        "(patient) = 110101199001011231",
        "patient <> 110101199001011230",
        "patient <> payer",
        "patient > payer",
        "charge IN (1e30, -1)",
    ],
)
def test_a_rule_tells_a_long_code_from_its_neighbours(rule):
    frame = with_long_codes()
    assert medtree_sql.standards(frame, drop=rule, **STUDY).forest.study.totals.n == len(frame) - 1


def test_a_rule_does_not_round_a_long_code_to_a_float():
    frame = with_long_codes()
    with duckdb.connect() as connection:
        connection.from_df(frame).select("*, CAST(payer AS FLOAT) AS rounded").create("claims")
        model = medtree_sql.standards(connection, "claims", drop="rounded = payer", **STUDY)
    assert model.forest.study.totals.n == len(frame)


@pytest.mark.parametrize("rule", ["a > 110101199001011230", "a = 110101199001011230.0", "b IN (110101199001011230)"])
def test_a_long_number_that_would_be_rounded_is_refused(rule):
    with pytest.raises(MedtreeError, match="too long to compare exactly"):
        parse_rule(rule, TABLE)


def test_rules_can_be_eased_and_a_period_chosen():
    frame = claims().astype({"days": float})
    frame.loc[0:3, "days"] = [0, 0, np.nan, 1]
    frame.loc[4:6, "paid"] = [0, 1, 2]
    options = {"min_stay": 0, "min_payment": 0, "keep_missing_stay": True, "where": "disease <> 'C' -- not C"}
    model = medtree_sql.standards(frame, **STUDY, **options)
    assert model.left_out == {"outside the selection": 25, "paid zero or negative": 1}
    assert model.forest.rows_used == 799


def test_cases_with_no_predictor_are_priced_or_accounted_for():
    frame = claims()
    frame.loc[::10, "ward"] = None
    frame.loc[frame["disease"] == "C", "ward"] = None
    model = medtree_sql.standards(frame, **STUDY | {"features": "ward"})
    line = model.forest.study.ledger[-1]
    assert (line.kind, line.n, model.forest.study.totals.n) == ("no_tree", 25, 800)
    assert line.amount == pytest.approx(frame["paid"][800:].sum())


def test_new_claims_need_no_payment():
    frame = claims()
    model = medtree_sql.standards(frame, **STUDY)
    pd.testing.assert_frame_equal(model.score(frame.drop(columns="paid")), model.score(frame))


def test_nothing_left_says_why():
    with pytest.raises(MedtreeError, match="825 for paid under 100"):
        medtree_sql.standards(claims().assign(paid=5), **STUDY)
    with pytest.raises(MedtreeError, match="no rows"):
        medtree_sql.standards(claims().head(0), **STUDY)
    with pytest.raises(MedtreeError, match="holds text"):
        medtree_sql.standards(claims(), **STUDY | {"stay": "ward"})


tests = st.sampled_from(
    [
        *("a < 2", "a = -1", "b >= 0.5", "a / b > 1", "a - 1 <> b * 2", "a BETWEEN 0 AND 2", "a NOT IN (1, 2)"),
        *("code = 'Z1'", "code <> 'it''s'", "code IN ('z1', 'Z1')", "code LIKE 'Z%'", "code NOT LIKE 'Z%'"),
        *(
            "b IS NULL",
            '"A" IS NOT NULL',
            "day >= '2024-01-02'",
            "day < DATE '2024-01-02'",
            "icu",
            "icu = false",
            "day - DATE '2024-01-01' >= a",
        ),
    ]
)
conditions = st.recursive(
    tests,
    lambda inner: (
        inner.map("NOT ({})".format) | st.builds("({} {} {})".format, inner, st.sampled_from(["AND", "OR"]), inner)
    ),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def combinations():
    with duckdb.connect() as db:
        db.execute(
            "CREATE TABLE t AS FROM unnest([-1, 1, 2, NULL]) _(a), unnest([0.5, 2.0, NULL]) __(b), "
            "unnest(['Z1', 'z1', 'it''s', '[', NULL]) ___(code), unnest([true, false, NULL]) ____(icu), "
            "unnest([DATE '2024-01-01', DATE '2024-01-02', NULL]) _____(day)"
        )
        yield db


@given(conditions)
def test_an_own_rule_means_what_it_means_in_sql(combinations, condition):
    dialect = dialect_named("duckdb")
    stored = term_sql(parse_rule(condition, TABLE), dialect, dialect.ident)
    differing = f"SELECT COUNT(*) FROM t WHERE ({stored}) IS DISTINCT FROM ({condition})"
    assert combinations.execute(differing).fetchone() == (0,)


@pytest.mark.parametrize(
    "condition",
    [
        "a >",
        "a",
        "a > 1; DROP TABLE t",
        "a IN (SELECT 1)",
        "f(a) > 1",
        "code > 1",
        "code = Z1",
        "code LIKE '%Z'",
        "a > 1e999",
        "day > 20240101",
        "a > '2024-01-01'",
        "",
    ],
)
def test_a_rule_that_cannot_be_stored_is_refused(condition):
    with pytest.raises(MedtreeError, match="rule"):
        parse_rule(condition, TABLE)


def test_a_model_file_cannot_carry_sql(tmp_path):
    frame, path = claims(), tmp_path / "model.json"
    medtree_sql.standards(frame, drop="ward = 'ICU'", where="days > 0", **STUDY).save(path)
    document = json.loads(path.read_text(encoding="utf-8"))
    document["options"]["where"] = "error('ran')"
    document["cleaning"][-1] |= {"name": "*/ error('ran') --"}
    document["cleaning"][-1]["test"]["levels"] = ["') OR error('ran') OR ('"]
    path.write_text(json.dumps(document), encoding="utf-8")
    assert medtree_sql.audit(path, frame).total["n_excluded"] == 0

    document["cleaning"][0]["test"]["op"] = "< 0 OR error('ran') <"
    path.write_text(json.dumps(document), encoding="utf-8")
    with pytest.raises(MedtreeError, match="damaged"):
        medtree_sql.load(path)
