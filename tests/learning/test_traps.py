"""Small inputs on which tree tools are known to go wrong."""

import datetime

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from medtree_sql import MedtreeError, fit
from medtree_sql.tree.search.id3 import improved_gain
from medtree_sql.tree.search.significance import log_chi_square_tail, log_f_tail


def grown(x, y, **options):
    frame = pd.DataFrame(x if isinstance(x, dict) else {"x": x}).assign(y=y)
    return fit(frame, **{"target": "y", "min_samples_leaf": 1, "min_samples_split": 2, "cv": 0} | options)


def test_a_constant_target_or_constant_predictors_give_one_leaf():
    constant = grown(range(30), [12.7] * 30, cv=10)
    assert constant.leaves[["n", "prediction"]].to_numpy().tolist() == [[30, 12.7]]
    assert constant.pruning_table[["risk", "cv_risk"]].to_numpy().tolist() == [[0, 0]]
    assert len(grown({"a": [1] * 4, "b": ["k"] * 4}, [1.0, 2, 3, 4]).leaves) == 1


def test_pure_nodes_of_a_large_table_are_not_split_on_rounding():
    rng = np.random.default_rng(0)
    x = {"a": rng.integers(0, 50, 200_000), "b": rng.random(200_000)}
    assert list(grown(x, np.where(x["a"] < 20, 12.7, 1234.1)).leaves["prediction"]) == [12.7, 1234.1]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("order", [["a", "b"], ["b", "a"]])
def test_the_earlier_predictor_wins_a_tie(order, threads):
    rng = np.random.default_rng(1)
    a = rng.integers(0, 40, 150_000)
    model = grown({"a": a, "b": -3.5 * a}, a * 0.1 + rng.normal(size=len(a)), features=order, threads=threads)
    assert set(model.splits.query("chosen")["feature"]) == {order[0]}


def test_large_amounts_keep_their_precision():
    model = grown([1, 2, 3, 4], [4000000001, 4000000001, 4000000003, 4000000003])
    assert list(model.pruning_table["risk"]) == [1, 0]
    assert model.leaves[["rule", "prediction"]].to_numpy().tolist() == [
        ["x < 2.5", 4000000001],
        ["x >= 2.5", 4000000003],
    ]


def test_a_group_of_small_amounts_beside_one_of_huge_amounts():
    x = {"x": [1, 2, 3, 4] * 2, "g": list("aaaabbbb")}
    model = grown(x, [0.1, 0.1, 0.3, 0.3, 4000000001, 4000000001, 4000000003, 4000000003], by="g")
    assert list(model.pruning_table["risk"]) == pytest.approx([0.01, 0, 1, 0], rel=1e-10, abs=1e-20)
    assert list(model.leaves["prediction"]) == [0.1, 0.3, 4000000001, 4000000003]


def test_integer_amounts_neither_overflow_nor_truncate():
    assert grown([1, 1], np.array([50000, 60000], "int32")).leaves["prediction"].item() == 55000


def test_neighbouring_doubles_are_separated():
    x = [1.0, np.nextafter(1.0, 2)]
    assert list(grown(x, [0.0, 1.0]).predict(pd.DataFrame({"x": x}))) == [0, 1]


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_many_codes(task):
    frame = pd.DataFrame({"x": [f"K{code}" for code in range(130)] * 2, "y": [code % 3 for code in range(130)] * 2})
    assert list(grown(frame["x"], frame["y"], max_depth=2, task=task).predict(frame)) == list(frame["y"])


def test_id3_with_more_branches_than_a_byte_holds():
    frame = pd.DataFrame({"x": [f"K{row // 4}" for row in range(1600)], "z": ["p", "q"] * 800})
    y = [(row // 4 + row % 2 * (row % 20 < 4)) % 3 for row in range(1600)]
    assert list(grown(dict(frame), y, algorithm="id3", cv=3).predict(frame)) == y


def test_neighbouring_days_separate():
    days = [datetime.date(2024, 2, 27) + datetime.timedelta(day) for day in range(4)]
    assert list(grown(days, [1.0, 1, 1, 5]).leaves["rule"]) == ["x < 2024-03-01", "x >= 2024-03-01"]
    as_numbers = pd.DataFrame({"x": [int(day.strftime("%Y%m%d")) for day in days]})
    assert list(grown(as_numbers["x"], [1.0, 5, 5, 5]).predict(as_numbers)) == [1, 5, 5, 5]


def test_nan_and_null_are_both_missing(tmp_path):
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t AS FROM (VALUES (20::DOUBLE, 1), (22, 2), ('NaN', 3), (NULL, 4)) v(x, y)")
        connection.sql("FROM t").write_parquet(str(tmp_path / "t.parquet"))
        for source in (connection, tmp_path / "t.parquet", connection.sql("FROM t").df()):
            assert fit(source, target="y").left_out == {"every predictor is NULL": 2}
            assert fit(source, target="x").left_out == {"x is NULL": 2}


def test_infinity_is_refused_by_name():
    with pytest.raises(MedtreeError, match="'x' holds an infinite"):
        grown([1, 2, np.inf], ["no", "no", "yes"])


def test_a_rare_event_keeps_its_split_until_pruned():
    x, y = {"smoker": [True] * 4 + [False] * 8}, ["event"] + ["none"] * 11
    assert sorted(grown(x, y).leaves["p_event"]) == [0, 0.25]
    pruned = grown(x, y, cv=4)
    assert len(pruned.leaves) == 1
    assert "priors" in pruned.notes[0]


def test_no_depth_limit():
    frame = pd.DataFrame({"x": range(1, 41), "y": ["a", "b"] * 20})
    assert list(grown(frame["x"], frame["y"], max_depth=None).predict(frame)) == list(frame["y"])


@pytest.mark.parametrize("algorithm", ["id3", "id3-improved"])
def test_id3_ends_on_exclusive_or(algorithm):
    x = {"same": list("kkkk"), "a": list("0011"), "b": list("0101")}
    assert len(grown(x, list("nyyn"), algorithm=algorithm).leaves) == 1


@pytest.mark.parametrize("order", [["strong", "weak"], ["weak", "strong"]])
def test_chaid_tells_underflowing_p_values_apart(order):
    row = np.arange(10_000)
    y = row % 2
    model = grown(
        {"strong": y ^ (row < 1000), "weak": y ^ (row < 2000)},
        y,
        algorithm="chaid",
        task="classification",
        features=order,
    )
    root = model.splits.query("node == 1").set_index("feature")
    assert root.loc[["strong", "weak"], "statistic"].tolist() == pytest.approx([6400, 3600])
    assert root.loc["strong", "chosen"]


def test_far_tails_agree_with_closed_forms():
    far = np.array([1500.0, 6400.0])
    np.testing.assert_allclose(
        log_chi_square_tail(far, np.ones(2)), np.log(2) + special.log_ndtr(-np.sqrt(far)), rtol=1e-9
    )
    np.testing.assert_allclose(
        log_f_tail(far, np.full(2, 2.0), np.full(2, 5e3)), -2500 * np.log1p(far / 2500), rtol=1e-9
    )
    assert log_f_tail(*np.array([[3.0], [4], [50]])).item() == pytest.approx(stats.f.logsf(3, 4, 50))


CARIES = {"deep": (255, 47, 42), "shallow": (26, 96, 5), "none": (15, 26, 48)}


def test_the_dental_studys_figures_come_out_of_a_fit():
    rows = [(x, y) for x, counts in CARIES.items() for y, n in zip("udh", counts, strict=True) for _ in range(n)]
    root = grown(*zip(*rows, strict=True), algorithm="id3-improved").splits.iloc[0]
    expected = {"node_entropy": 1.4419917, "entropy": 1.1099369, "gain": 0.3320548, "score": 0.51148006}
    assert root[list(expected)].to_dict() == pytest.approx(expected, abs=1e-7)


def test_the_improved_gain_gives_the_studys_six_figures():
    entropy = np.array([1.1099369, 1.3813614, 1.4419608, 1.2467398, 1.297892, 1.4256026])
    printed = [0.51148006, 0.226167147, 0.217046029, 0.48972287, 0.238730544, 0.219508183]
    np.testing.assert_allclose(improved_gain(1.4419917, entropy, np.array([3, 2, 2, 3, 2, 2])), printed, atol=5e-8)
