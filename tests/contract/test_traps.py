"""Faults that users have met in other tools' exports. Each model is fitted on the engine and scored by its view."""

import numpy as np
import pandas as pd
import pytest

import medtree_sql
from tests.contract.tables import LEVELS
from tests.servers import on
from tests.support import assert_same

EXACT = {"target": "y", "features": ["x"], "min_samples_leaf": 1, "min_samples_split": 2, "cv": 0, "max_depth": None}


def fitted(database, x, y, types=None, **options):
    database.put(pd.DataFrame({"id": range(len(x)), "x": x, "y": y}), types=types)
    return medtree_sql.fit(database.source, "claims", **EXACT | options)


def through_view(database, model, table="claims"):
    database.run(model.to_sql(database.engine, table, view=f"{table}_scored"))
    return database.query(f"SELECT * FROM {table}_scored ORDER BY id")


def scored(database, model, x, table="new", types=None):
    """The view's result for new values, once Python is seen to agree."""
    frame = pd.DataFrame({"id": range(len(x)), "x": x})
    database.put(frame, table, types)
    result, in_python = through_view(database, model, table), model.score(frame)
    pd.testing.assert_frame_equal(result[in_python.columns], in_python, check_dtype=False)
    return result


def test_a_cut_holds_in_every_numeric_type(database):
    x, y = [6.1, 6.3, 6.4, 6.8], ["no", "no", "yes", "yes"]
    model = fitted(database, x, y, {"x": "FLOAT"})
    for at, type in enumerate(["FLOAT", "DOUBLE", "DECIMAL(3,1)"]):
        assert scored(database, model, x, f"new{at}", {"x": type}).medtree_prediction.tolist() == y


@pytest.mark.parametrize(
    "options",
    [
        {"target": "y", "features": ["x", "holed"]},
        pytest.param({"target": "y", "features": ["x", "holed"], "categorical": "x,holed"}, marks=pytest.mark.slow),
        pytest.param({"target": "y", "features": ["holed"], "by": "x"}, marks=pytest.mark.slow),
        pytest.param({"target": "x", "features": ["holed"], "task": "classification"}, marks=pytest.mark.slow),
        pytest.param({"target": "y", "features": ["x", "holed"], "algorithm": "chaid"}, marks=pytest.mark.slow),
    ],
    ids=["numbers", "codes", "groups", "classes", "bands"],
)
def test_zero_is_one_value_whatever_its_sign(database, options):
    # Rounding -0.3 gives -0.0.
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": range(400), "x": rng.normal(size=400).round()})
    frame["holed"] = (frame["x"] + rng.normal(size=400)).round().mask(frame["id"] % 9 == 0)
    frame["y"] = frame["x"] + frame["holed"].fillna(0) + rng.normal(0, 0.1, 400)
    plain = frame.assign(x=frame["x"] + 0.0, holed=frame["holed"] + 0.0)
    options = options | {"max_depth": 2, "cv": 0, "min_samples_leaf": 5, "min_samples_split": 10}
    model, expected = medtree_sql.fit(database.put(frame), "claims", **options), medtree_sql.fit(plain, **options)
    assert_same(model, expected)
    assert through_view(database, model).medtree_leaf.tolist() == expected.score(plain).medtree_leaf.tolist()


def test_long_codes_in_a_decimal_column_stay_apart(database):
    x, y = [110101199001011230 + at for at in range(3)], [0.0, 10.0, 20.0]
    model = fitted(database, x, y, {"x": "DECIMAL(18,0)"}, categorical="x")
    assert through_view(database, model).medtree_prediction.tolist() == y


def with_long_codes(database):
    """In a type that allows decimals, as a bare NUMERIC does."""
    codes = 110101199001011230 + np.arange(90)
    frame = pd.DataFrame({"id": codes, "code": codes[0] + codes % 3, "x": codes % 2, "y": 200.0 + codes % 6})
    return database.put(frame, types=dict.fromkeys(["id", "code"], "DECIMAL(20,2)"))


@pytest.mark.parametrize(
    "options",
    [
        {"features": "x,code", "categorical": "code"},
        pytest.param({"by": "code"}, marks=pytest.mark.slow),
        pytest.param({"factors": "code", "categorical": "code"}, marks=pytest.mark.slow),
    ],
)
def test_long_codes_that_would_run_together_are_refused(database, options):
    with pytest.raises(medtree_sql.MedtreeError, match=r"'code' has a type that allows decimals.*cast it"):
        medtree_sql.standards(
            with_long_codes(database), "claims", **{"payment": "y", "features": "x", "cv": 0} | options
        )


def test_long_keys_are_not_taken_for_repeats(database):
    model = medtree_sql.standards(with_long_codes(database), "claims", payment="y", features="x", key="id", cv=0)
    assert model.forest.study.repeated_keys == 0


def test_a_rule_tells_long_decimal_codes_apart(database):
    options, ids = {"payment": "y", "features": "x", "cv": 0}, 110101199001011230 + np.arange(90)
    model = medtree_sql.standards(with_long_codes(database), "claims", drop="id > code AND x < code", **options)
    assert model.forest.study.totals.n == (ids <= ids[0] + ids % 3).sum()


def test_a_key_may_be_a_huge_fraction(database):
    frame = pd.DataFrame({"id": 1e13 + 0.5 + np.arange(60), "x": np.arange(60) % 3, "y": np.sin(np.arange(60))})
    options = {"target": "y", "features": ["x"], "key": "id", "cv": 3, "max_depth": 1, "min_samples_leaf": 5}
    model = medtree_sql.fit(database.put(frame), "claims", **options)
    assert_same(model, medtree_sql.fit(frame.assign(id=frame["id"].astype(int)), **options))


def test_a_value_on_the_cut_follows_the_printed_rule(database):
    model = fitted(database, [60, 64, 66, 70], ["low", "low", "high", "high"])
    (leaf,) = scored(database, model, [65]).medtree_leaf
    assert model.leaves.set_index("leaf").loc[leaf, ["rule", "prediction"]].tolist() == ["x >= 65", "high"]


def test_nulls_and_unseen_codes_take_the_majority_side(database):
    model = fitted(database, ["basic", "basic", "basic", "gold", "silver"], [1.0, 1.0, 1.0, 9.0, 9.0])
    result = scored(database, model, ["silver", None, "bronze"])
    assert result.medtree_prediction.tolist() == [9, 1, 1]
    assert result.medtree_status.tolist() == ["ok", "fallback", "fallback"]
    assert scored(database, model, ["silver"], "one").medtree_prediction.tolist() == [9]


def test_awkward_levels_stay_distinct_as_codes_and_as_classes(database):
    model = fitted(database, LEVELS, LEVELS[::-1], algorithm="id3")
    assert through_view(database, model).medtree_prediction.tolist() == LEVELS[::-1]
    assert "20%'" in model.to_sql(database.engine, "claims")


def test_forty_alternating_classes(database):
    y = ["odd", "even"] * 20
    assert through_view(database, fitted(database, range(1, 41), y)).medtree_prediction.tolist() == y


@on("postgresql", "mariadb", "mysql")
def test_forty_alternating_classes_with_select_alone(database):
    frame = pd.DataFrame({"x": range(40), "y": ["odd", "even"] * 20})
    database.put(frame)
    assert medtree_sql.fit(database.reader(), "claims", timeout=20, **EXACT).predict(frame).tolist() == frame.y.tolist()


def test_a_branch_of_1200_codes(database):
    y = ["a"] * 1200 + ["b"] * 1201
    model = fitted(database, [f"C{at}" for at in range(len(y))], y)
    assert through_view(database, model).medtree_prediction.tolist() == y
    lists = [part.split(")")[0] for part in model.to_sql("oracle", "claims").split(" IN (")[1:]]
    assert max(part.count(",") + 1 for part in lists) == 1000


def test_one_leaf_gives_doubles(database):
    model = fitted(database, [1, 1, 1], ["yes", "no", "no"])
    assert through_view(database, model).medtree_leaf.tolist() == [1, 1, 1]
    amount = database.query("SELECT medtree_p_yes * 12500 AS amount FROM claims_scored").amount[0]
    assert isinstance(amount, float)
    assert amount == pytest.approx(12500 / 3, rel=1e-12)


@on("duckdb", "sqlite", "postgresql", "spark")
def test_infinity_never_reaches_the_sql(database):
    try:
        model = fitted(database, [1, 2, np.inf], ["no", "no", "yes"])
    except medtree_sql.MedtreeError as error:
        assert "'x'" in str(error)
    else:
        assert through_view(database, model).medtree_prediction.tolist() == ["no", "no", "yes"]


def test_large_integer_amounts_do_not_overflow(database):
    model = fitted(database, [1, 1, 2, 2], [50000, 60000, 2_000_000_001, 2_000_000_002], {"y": "INTEGER"})
    assert through_view(database, model).medtree_prediction.tolist() == [55000, 55000, 2000000001.5, 2000000001.5]


def test_classes_keep_the_type_of_the_target(database):
    model = fitted(database, [1, 2, 3, 4], [10, 10, 20, 20], task="classification")
    assert scored(database, model, [1, 4]).medtree_prediction.tolist() == [10, 20]
    assert model.predict(pd.DataFrame({"x": [1]})).dtype == np.int64


def test_a_table_that_was_scored_before_is_scored_afresh_or_refused(database):
    model = fitted(database, [1, 2], [5.0, 7.0])
    database.put(pd.DataFrame({"id": [0, 1], "x": [2, 1], "MEDTREE_LEAF": 2, "medtree_prediction": -1.0}), "old")
    result = medtree_sql.predict(model, database.source, "old").sort_values("id")
    assert list(result.columns) == ["id", "x", "medtree_leaf", "medtree_prediction", "medtree_status"]
    assert result.medtree_prediction.tolist() == [7, 5]
    query = f"SELECT medtree_prediction FROM ({model.to_sql(database.engine, 'old')}) s ORDER BY id"
    if database.engine == "duckdb":
        assert database.query(query).medtree_prediction.tolist() == [7, 5]
    else:
        with pytest.raises(Exception, match=r"(?i)ambiguous|duplicate"):
            database.query(query)
