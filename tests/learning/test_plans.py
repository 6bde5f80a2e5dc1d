"""The short cuts of large tables change no result."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medtree_sql import compare, fit
from medtree_sql.sql.dialects import dialect_named
from medtree_sql.training import batches, cohorts, dataset, planting, strays
from tests.learning.oracle import FEATURES, random_table
from tests.support import assert_same

seeds = st.integers(0, 10**6)


def with_rare_codes(seed, rows=500):
    """Most splits meet a held-out row whose code they never saw."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.zipf(1.3, rows) % 90 for name in ("diagnosis", "procedure")})
    y = np.sin(frame).sum(axis=1) + rng.normal(0, 0.3, rows)
    return frame.map("c{}".format).assign(echo=(y + rng.normal(size=rows)).round(), y=y, id=range(rows))


@settings(max_examples=8)
@given(seeds, st.sampled_from([0, 10**6]), st.integers(2, 4))
def test_held_out_rows_with_unseen_codes_go_by_the_surrogates(seed, rows_per_cohort, depth):
    table, options = with_rare_codes(seed), {"target": "y", "key": "id", "max_depth": depth, "min_samples_leaf": 5}
    expected = fit(table, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planting, "SMALL_TABLE", 0)
        patch.setattr(planting, "SMALL_GROUP", 0)
        patch.setattr(cohorts, "ROWS_PER_COHORT", rows_per_cohort)
        patch.setattr(strays, "ROWS_PER_SEARCH", 10**9)
        assert_same(fit(table, **options), expected)


@pytest.mark.parametrize("plan", ["in cohorts"], indirect=True)
@pytest.mark.parametrize("cv", [0, 3])
def test_rows_moved_in_place_keep_the_test_rows_apart(plan, cv, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_NUMBERS", 10**9)
    monkeypatch.setattr(dataset, "_LARGE", 10**9)
    table = random_table(4, 300, 0.1)
    options = {"target": "y", "features": FEATURES, "key": "id", "algorithms": "cart,chaid", "max_depth": 2, "cv": cv}
    found = compare(table, sizes=[200], runs=2, **options)
    monkeypatch.setattr(type(dialect_named("duckdb")), "updates_columns", False)
    monkeypatch.setattr(planting, "SMALL_TABLE", 10**6)
    pd.testing.assert_frame_equal(found.runs, compare(table, sizes=[200], runs=2, **options).runs)


@settings(max_examples=6)
@given(seeds, st.sampled_from([1, 5_000, 10**9]))
def test_batches_give_each_group_its_own_tree_in_order(seed, numbers):
    table = random_table(seed, 400)
    table["site"] = np.random.default_rng(seed).choice(list("abcde"), 400, p=[0.1, 0.3, 0.15, 0.25, 0.2])
    options = {"target": "y", "features": FEATURES, "by": "site", "key": "id", "max_depth": 2, "cv": 2}
    expected = fit(table, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dataset, "_LARGE", 0)
        patch.setattr(batches, "BATCH_NUMBERS", numbers)
        assert_same(fit(table, **options), expected)


def test_a_table_may_have_a_name_like_an_uploads(tmp_path):
    table, options = random_table(1), {"target": "y", "features": FEATURES, "key": "id"}
    with duckdb.connect(tmp_path / "claims.duckdb") as connection:
        connection.from_df(table).create("medtree_arrow")
    assert_same(fit(tmp_path / "claims.duckdb", "medtree_arrow", **options), fit(table, **options))
