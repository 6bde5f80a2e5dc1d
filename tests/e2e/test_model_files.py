"""A model file that is cut short or edited is refused clearly, or else works whole."""

import json
from contextlib import suppress

import duckdb
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medtree_sql import MedtreeError, fit, load, write_report
from tests.learning.oracle import FEATURES, random_table

HOSTILE = "x'\"; DROP TABLE t; -- {{ 7 * 7 }} */ <b>\\"


@pytest.fixture(scope="module")
def table():
    frame = random_table(4, 200, 0.1)
    return frame.assign(kind=frame["y"] > 3, day=pd.to_datetime(frame["days"], unit="D"), site=frame["id"] % 2)


@pytest.fixture(scope="module")
def documents(table, tmp_path_factory):
    path, texts = tmp_path_factory.mktemp("models") / "model.json", []
    for options in (
        {"target": "y", "by": "site"},
        {"target": "kind", "algorithm": "id3"},
        {"target": "y", "algorithm": "chaid"},
    ):
        model = fit(table, features=["day", *FEATURES], max_depth=2, cv=2, **options)
        model.save(path)
        assert load(path) == model
        texts.append(path.read_text(encoding="utf-8"))
    return texts


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(item)


def test_a_file_cut_short_or_from_a_newer_release(documents, tmp_path):
    path, text = tmp_path / "model.json", documents[0]
    for edited, message in [
        (text[: len(text) // 2], "damaged"),
        ("", "damaged"),
        ("[" * 200_000, "damaged"),
        ('{"a": 1}', "not a medtree model"),
        (text.replace('"format_version":1', '"format_version":2'), "newer release"),
        (text.replace('"children":[2,3]', '"children":[1,3]'), "do not form a tree"),
    ]:
        path.write_text(edited, encoding="utf-8")
        with pytest.raises(MedtreeError, match=message):
            load(path)


@settings(max_examples=250)
@given(
    st.randoms(use_true_random=False),
    st.sampled_from([None, -1, 0, 1, 3, 1e308, 10**30, "", HOSTILE, [], {}, True, ...]),
)
def test_any_one_edit_is_refused_or_harmless(documents, table, tmp_path, random, value):
    document = json.loads(random.choice(documents))
    holder, key = random.choice(list(places(document)))
    if value is ...:
        del holder[key]
    else:
        holder[key] = value
    (path := tmp_path / "model.json").write_text(json.dumps(document), encoding="utf-8")
    with suppress(MedtreeError):
        model = load(path)
        assert all(
            isinstance(getattr(model, name), pd.DataFrame)
            for name in ("leaves", "pruning_table", "splits", "importance")
        )
        assert "<b>\\" not in model._repr_html_()
        assert model.show()
        write_report(model, tmp_path / "report.html", overwrite=True)
        assert len(model.predict(table.head(5))) == 5


def test_names_and_levels_from_a_file_stay_text(tmp_path):
    frame = pd.DataFrame({"patient_type": ["level", "other"] * 20, "y": [1.0, 2.0] * 20})
    fit(frame, target="y").save(path := tmp_path / "model.json")
    text = path.read_text(encoding="utf-8")
    text = text.replace('"patient_type"', json.dumps(HOSTILE)).replace('"level"', json.dumps(HOSTILE))
    path.write_text(text, encoding="utf-8")
    with duckdb.connect() as connection:
        connection.from_df(pd.DataFrame({HOSTILE: [HOSTILE, "other"]})).create("t")
        scored = connection.sql(load(path).to_sql("duckdb", "t")).df()
    assert scored[["medtree_prediction", "medtree_status"]].to_numpy().tolist() == [[1, "ok"], [2, "ok"]]
