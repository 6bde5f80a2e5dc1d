"""Scoring DataFrames whose types differ from the training table's, and scoring into files."""

from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pytest

import medtree_sql
from medtree_sql import MedtreeError
from tests.contract.tables import CLAIM_TYPES, FEATURES, claims
from tests.servers import on
from tests.support import medtree


def model_of(x, y=(1.0, 2.0), **options):
    exact = {"min_samples_leaf": 1, "min_samples_split": 2, "cv": 0, "features": ["x"]}
    return medtree_sql.fit(pd.DataFrame({"x": x, "y": y}), target="y", **exact | options)


NUMBERS = [[8, 7], [8.0, 7.0], ["8", "7"], pd.array([8, 7], "Int8"), pd.Categorical([8, 7]), pd.Categorical(["8", "7"])]
NUMBERS += [np.array([8, 7], np.float32), pd.Series([8, "7"], dtype=object)]
DAYS = [date(2024, 1, 2), date(2024, 1, 1)]


@pytest.mark.parametrize("values", NUMBERS)
@pytest.mark.parametrize(("trained", "codes"), [([7, 8], ["x"]), (["7", "8"], []), ([7.0, 8.0], ["x"]), ([7, 8], [])])
def test_codes_and_numbers_in_any_dtype(trained, codes, values):
    frame = pd.DataFrame({"X": pd.Series(values).reindex(range(3))}).set_axis(["c", "a", "a"])
    scores = models(tuple(trained), type(trained[0]), tuple(codes)).score(frame)
    assert scores.index.tolist() == ["c", "a", "a"]
    assert scores.medtree_prediction.tolist()[:2] == [2, 1]
    assert scores.medtree_status.tolist() == ["ok", "ok", "fallback"]


@cache
def models(x, kind, codes):
    return model_of(x, categorical=codes)


@pytest.mark.parametrize(
    "values",
    [DAYS, pd.to_datetime(DAYS), pd.to_datetime(DAYS).tz_localize("Asia/Shanghai"), ["2024-01-02", "2024-01-01 08:00"]],
)
def test_dates_in_any_form(values):
    assert model_of(DAYS[::-1]).predict(pd.DataFrame({"x": values})).tolist() == [2, 1]


@pytest.mark.parametrize("trained", [[1, 2], ["a", "b"], [False, True], DAYS])
def test_a_column_of_nothing_and_a_frame_of_no_rows(trained):
    model = model_of(trained)
    for nothing in (None, np.nan, pd.NaT):
        assert model.score(pd.DataFrame({"x": [nothing]})).medtree_status.tolist() == ["fallback"]
    assert model.predict(pd.DataFrame({"x": []})).empty


def test_codes_that_pandas_read_as_numbers():
    assert model_of(["0389", "250.10"]).predict(pd.DataFrame({"x": [250.1, 389]})).tolist() == [2, 1]
    with pytest.raises(MedtreeError, match="0389 and 389 cannot be told apart"):
        model_of(["0389", "389"]).predict(pd.DataFrame({"x": [389]}))


def test_boolean_classes_and_a_group_with_no_tree():
    frame = pd.DataFrame({"g": [1, 1], "x": [1, 2], "y": [False, True]})
    model = medtree_sql.fit(frame, target="y", by="g", min_samples_leaf=1, min_samples_split=2, cv=0)
    assert model.predict(frame).dtype == bool
    assert model.predict(frame.assign(g=[1.0, 5.0])).tolist() == [False, pd.NA]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"x": ["12 days"]}), "'12 days', where the model needs a number"),
        (pd.DataFrame({"xx": [1]}), "Did you mean 'xx'"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "two columns"),
        (pd.DataFrame({"x": [[1]]}), "holds other values"),
        ([[1]], "Give a DataFrame"),
    ],
)
def test_a_frame_that_does_not_suit_is_refused(frame, message):
    with pytest.raises(MedtreeError, match=message):
        model_of([1, 2]).predict(frame)


@on("duckdb", "sqlite", "postgresql", "mariadb")
def test_predict_writes_every_row_in_order(database, tmp_path):
    frame = claims(300)
    model = medtree_sql.fit(frame, target="outcome", features=FEATURES, max_depth=3, cv=0)
    model.save(tmp_path / "model.json")
    database.put(frame, types=CLAIM_TYPES)
    medtree("predict", tmp_path / "model.json", database.source, "claims", "-o", tmp_path / "scored.csv")
    written = pd.read_csv(tmp_path / "scored.csv", encoding="utf-8-sig")
    assert written.id.tolist() == frame.id.tolist()
    assert written.admitted.tolist() == frame.admitted.astype(str).tolist()
    assert written.medtree_prediction.tolist() == model.predict(frame).tolist()
    again = medtree_sql.predict(tmp_path / "model.json", tmp_path / "scored.csv")
    assert list(again.columns) == list(written.columns)
    assert again.medtree_leaf.tolist() == written.medtree_leaf.tolist()


@on("sqlite")
def test_predict_never_writes_over_its_input(database, tmp_path):
    pd.DataFrame({"x": [1]}).to_csv(tmp_path / "new.csv")
    with pytest.raises(MedtreeError, match="also an input"):
        medtree_sql.predict(model_of([1, 2]), tmp_path / "new.csv", output=tmp_path / "new.csv")
    with pytest.raises(MedtreeError, match="holds text values, but the model was fitted on integer"):
        medtree_sql.predict(model_of([1, 2]), database.put(pd.DataFrame({"x": ["n/a"]})))


def test_the_commands_of_the_guide(request, tmp_path, monkeypatch):
    guide = (request.config.rootpath / "docs/guides/scoring.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    claims(300).rename(columns={"病种": "disease", "select": "surgery", "stay %": "stay"}).to_csv(
        "claims.csv", index=False
    )
    shown = [medtree(*line.split()[1:]).output for line in guide.split("```sh\n")[1].split("```")[0].splitlines()]
    assert "300 rows" in shown[1]
    assert (tmp_path / "view.sql").read_text(encoding="utf-8").startswith('CREATE VIEW "fund"."claims_scored"')
