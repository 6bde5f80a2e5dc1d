import re

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from medtree_sql import MedtreeError, compare, fit, limits
from tests.learning.oracle import FEATURES, random_table


@pytest.fixture(scope="module")
def table():
    return random_table(3, 600).assign(kind=lambda rows: np.where(rows["y"] > 3, "high", "low"))


def fitted(table, **options):
    return fit(table, **{"target": "y", "features": FEATURES} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "yy"}, "no column 'yy'.*Did you mean 'y'"),
        ({"features": ["dayz"]}, "Did you mean 'days'"),
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"max_depth": 101}, "max_depth.*100"),
        ({"target": "kind", "log": True}, "regression needs numbers"),
        ({"weight": "echo"}, "weight 'echo' is negative"),
        ({"where": "days > 99"}, "no usable rows.*filter selects none"),
        ({"where": "nonsense > 1"}, "nonsense"),
        ({"features": ["y"]}, "is the target"),
        ({"features": []}, "no usable predictor"),
        ({"fold": "id"}, "must have 2 to 50 values"),
        ({"cv": 1}, "2 or more folds"),
        ({"target": "id", "task": "classification"}, "more than 200 classes"),
        ({"target": "id", "task": "classification", "where": "id < 60"}, "looks like an identifier"),
        ({"algorithm": "chaid", "max_surrogates": 2}, "chaid does not use the option 'max_surrogates'"),
        ({"alpha_merge": 0.1}, "cart does not use the option 'alpha_merge'"),
        ({"algorithm": "id3", "target": "kind", "prune": "1se"}, "id3 does not use the option 'prune'"),
        ({"target": "kind", "priors": {"hgih": 0.5, "low": 0.5}}, "Did you mean 'high'"),
        ({"target": "kind", "priors": {"high": 0.5, "low": 0.9}}, "add up to 1.4"),
        ({"cuts": {"ward": [1]}}, "holds codes"),
        ({"cuts": {"days": ["soon"]}}, "not a number"),
        ({"first_split": "w"}, "not among the predictors"),
    ],
)
def test_refusals_name_the_cause(table, options, message):
    with pytest.raises(MedtreeError, match=re.compile(message, re.DOTALL)):
        fitted(table, **options)


@pytest.mark.parametrize(
    ("limit", "options"),
    [("MAX_GROUPS", {"by": "days"}), ("MAX_LEVELS", {}), ("MAX_PREDICTORS", {})],
)
def test_limits_are_kept(table, monkeypatch, limit, options):
    monkeypatch.setattr(limits, limit, 4)
    with pytest.raises(MedtreeError, match="limit"):
        fitted(table, **options)


@pytest.mark.parametrize("algorithm", ["cart", "id3", "chaid"])
def test_tables_with_next_to_nothing(table, algorithm):
    options = {"target": "kind", "algorithm": algorithm}
    assert list(fitted(table.head(1), **options).leaves["n"]) == [1]
    assert fitted(table.assign(days=np.nan, ward=None), **options).leaves["n"].sum() == len(table)
    for empty in (table.head(0), table.assign(kind=pd.Series(None, table.index, "str"))):
        with pytest.raises(MedtreeError, match="no usable rows"):
            fitted(empty, **options)


def test_rows_left_out_are_counted():
    frame = pd.DataFrame(
        {"x": 1, "y": [None, 0, -5, 10, 20, 60, 9, 9], "w": [1, 1, 1, 1, 1, 2, 0, 1], "g": [*"aaaaaaa", None]}
    )
    model = fit(frame, target="y", log=True, weight="w", by="g")
    assert list(model.left_out.values()) == [1, 2, 1, 1]
    assert model.leaves[["n", "prediction"]].to_numpy().tolist() == [[3, 37.5]]


def test_default_predictors(table):
    frame = table[["days", "y", "id"]].assign(name=[f"p{i}" for i in range(600)], drg_code=7, bill=table["y"] * 3 + 1)
    model = fit(frame, target="y")
    assert [feature.name for feature in model.forest.features] == ["days", "drg_code", "bill"]
    assert re.search("identifiers: id, name.*restate y: bill.*codes: drg_code", " ".join(model.notes))


def test_a_whole_number_key_gives_the_same_folds_in_any_type(table):
    frames = [table.assign(id=(table["id"] - 300).astype(kind)) for kind in (int, float, str)]
    first, *others = (fitted(frame, key="id", max_depth=2).pruning_table for frame in frames)
    for other in others:
        pd.testing.assert_frame_equal(first, other)


def test_a_key_may_be_wider_than_64_bits(table):
    with duckdb.connect() as connection:
        connection.from_df(table).select("y, days, id::DECIMAL(30, 0) + 100000000000000000000 AS claim").create("t")
        assert fit(connection, target="y", key="claim").pruning_table["cv_risk"].notna().all()


def test_identical_rows_share_a_fold_only_by_their_key():
    frame = pd.DataFrame({"x": [0, 1] * 50, "y": [1.0, 2.0] * 50, "patient": "one"})
    assert list(fit(frame, target="y", features="x").pruning_table["cv_risk"])[-1] == 0
    alone = fit(frame, target="y", features="x", key="patient")
    assert len(alone.leaves) == 1
    assert "one fold" in alone.notes[0]


@pytest.mark.parametrize("algorithm", ["cart", "chaid"])
def test_shaping(plan, table, algorithm):
    assert (
        len(fitted(table, algorithm=algorithm).leaves)
        > 4
        >= len(fitted(table, algorithm=algorithm, max_leaves=4).leaves)
        > 1
    )
    assert (
        fitted(table, algorithm=algorithm, first_split="echo").splits.query("node == 1 and chosen")["feature"].item()
        == "echo"
    )
    banded = fitted(table, algorithm=algorithm, cuts={"level": [1, 2], "days": "5"}, features="days,level")
    assert set(re.findall(r"[\d.]+", " ".join(banded.leaves["rule"]))) == {"1", "2", "5"}
    assert (
        banded.score(table)["medtree_leaf"].value_counts().to_dict() == banded.leaves.set_index("leaf")["n"].to_dict()
    )


def test_a_forced_split_survives_pruning(table):
    assert len(fitted(table, features=["part"], first_split="part").leaves) == 2


def test_chaid_bins_a_number_into_tenths():
    model = fit(pd.DataFrame({"x": range(1000), "y": np.arange(1000.0)}), target="y", features="x", algorithm="chaid")
    assert list(model.leaves["n"]) == [100] * 10
    assert model.leaves["rule"][1] == "99.5 <= x < 199.5"


def test_id3_drops_predictors_of_negligible_gain_on_request(table):
    options = {"target": "kind", "algorithm": "id3", "features": ["ward", "unit", "part"]}
    assert "part" in set(fitted(table, **options).splits.query("chosen")["feature"])
    assert "part" not in set(fitted(table, min_gain=0.01, **options).splits.query("chosen")["feature"])


def test_compare_is_seeded_paired_and_held_out(table):
    options = {"target": "kind", "features": FEATURES, "key": "id", "runs": 6, "sizes": [60, 600]}
    found = compare(table, algorithms="id3,cart", max_surrogates=0, **options)
    pd.testing.assert_frame_equal(
        found.runs, compare(table[::-1], algorithms="id3,cart", max_surrogates=0, **options).runs
    )
    assert not found.runs.equals(compare(table, algorithms="id3,cart", max_surrogates=0, seed=2, **options).runs)
    # A third of each sample is tested, and an unpruned tree would be right on every row that it had seen.
    right = found.runs["value"] * found.runs["size"] / 3
    np.testing.assert_allclose(right, right.round())
    wide = found.runs.query("size == 600").pivot(index="run", columns="algorithm", values="value")
    assert 0.55 < wide["id3"].min() <= wide["id3"].max() < 0.9
    test, row = ttest_rel(wide["cart"], wide["id3"]), found.differences.iloc[1]
    assert (row["ci_low"], row["ci_high"], row["p_value"]) == pytest.approx((*test.confidence_interval(), test.pvalue))


def test_compare_on_a_payment(table):
    found = compare(table, target="y", features=FEATURES, algorithms=["cart", "chaid"], runs=3)
    assert found.metric == "mse"
    assert list(found.curve["size"].unique()[[0, -2, -1]]) == [124, 600, "all"]
    assert 1 < found.curve["mean"].iloc[-2] < table["y"].var()
    with pytest.raises(MedtreeError, match="None of these algorithms uses the option 'min_gain'"):
        compare(table, target="y", algorithms="cart,chaid", min_gain=0.1)
