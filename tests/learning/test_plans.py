"""The short cuts of large tables change no result."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medtree_sql import compare, fit
from medtree_sql.sql.dialects import dialect_named
from medtree_sql.training import batches, cohorts, dataset, packing, planting, profile, repeats, strays, zoom
from tests.learning.oracle import FEATURES, VARIED, random_table, varied
from tests.support import as_combinations, assert_same, bin_small_tables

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


@settings(max_examples=12)
@given(seeds, st.sampled_from(sorted(VARIED)), st.sampled_from([0, 0.1]), st.sampled_from([0, 8, 10**6]))
def test_combinations_give_the_same_trees_however_soon_they_become_copies(seed, kind, missing, rows_per_cohort):
    table, options = varied(kind, seed, missing)
    expected = fit(table, **options)
    with pytest.MonkeyPatch.context() as patch:
        summed = as_combinations(patch, rows_per_cohort)
        assert_same(fit(table, **options), expected)
    assert summed


@pytest.mark.parametrize("plan", ["in lanes"], indirect=True)
@pytest.mark.parametrize("kind", VARIED)
def test_cohorts_become_copies_where_a_table_may_be_named_only_once(plan, kind, monkeypatch):
    table, options = varied(kind, 3, 0.1)
    expected = fit(table, **options)
    monkeypatch.setattr(type(dialect_named("duckdb")), "shares_ctes", False)
    monkeypatch.setattr(type(dialect_named("duckdb")), "updates_columns", False)
    assert_same(fit(table, **options), expected)


def as_if_large(patch):
    bin_small_tables(patch)
    patch.setattr(planting, "SMALL_TABLE", 0)
    patch.setattr(planting, "SMALL_GROUP", 0)
    patch.setattr(dataset, "_LARGE", 0)


@settings(max_examples=8)
@given(seeds, st.sampled_from([0, 10**6]), st.sampled_from([0, 10**9]))
def test_rows_summed_before_the_surrogates_are_found_needed_none(seed, rows_per_cohort, rows_per_search):
    table = with_rare_codes(seed)
    table["echo"] += np.random.default_rng(seed).uniform(size=len(table))
    options = {"target": "y", "key": "id", "max_depth": 3, "min_samples_leaf": 5, "threads": 2}
    expected = fit(table, **options)
    with pytest.MonkeyPatch.context() as patch:
        as_if_large(patch)
        patch.setattr(cohorts, "ROWS_PER_COHORT", rows_per_cohort)
        patch.setattr(strays, "ROWS_PER_SEARCH", rows_per_search)
        assert_same(fit(table, **options), expected)


@settings(max_examples=10)
@given(seeds, st.sampled_from([0, 0.1]), st.sampled_from([0, 3]))
def test_bins_that_hold_one_value_give_the_exact_cuts(seed, missing, classes):
    table = random_table(seed, 600, missing, classes).round({"echo": 1, "level": 1})
    options = {"target": "y", "features": FEATURES, "key": "id", "max_depth": 3, "cv": 3}
    expected, single, marked = fit(table, **options), [], repeats.Spans.marked

    def counting(spans, histogram, coarse):
        found = marked(spans, histogram, coarse)
        single.append((found.low == found.high).sum())
        return found

    with pytest.MonkeyPatch.context() as patch:
        as_if_large(patch)
        patch.setattr(zoom, "ROWS_WORTH_SHARPENING", 0)
        patch.setattr(zoom, "_SHARE_WORTH_SHARPENING", 0)
        patch.setattr(repeats.Spans, "marked", counting)
        assert_same(fit(table, **options), expected)
    assert sum(single)


@pytest.mark.parametrize("most_members", [0, 500])
def test_text_in_a_duckdb_file_keeps_codes_that_nearly_match_apart(most_members, tmp_path, monkeypatch):
    codes = np.array(["a", "A", "a ", "", "1", "01", "o'k", "NULL", "é", "e\u0301", "甲", "a\\", None], object)
    rng = np.random.default_rng(0)
    which, site = rng.integers(len(codes), size=900), rng.integers(3, size=900)
    table = pd.DataFrame({"code": codes[which], "site": codes[site], "x": rng.normal(size=900), "id": range(900)})
    table["y"] = np.sin(which * 7.0) + site + rng.normal(0, 0.05, 900)
    options = {"target": "y", "features": ["code", "x"], "by": "site", "key": "id", "cv": 3, "min_samples_leaf": 5}
    expected = fit(table, **options)
    with duckdb.connect(tmp_path / "claims.duckdb") as connection:
        connection.from_df(table).query("t", "SELECT * REPLACE (code COLLATE NOCASE AS code) FROM t").create("claims")
    monkeypatch.setattr("medtree_sql.training.rows._SAMPLE", 30)
    monkeypatch.setattr(profile, "_MOST_MEMBERS", most_members)
    assert_same(fit(tmp_path / "claims.duckdb", "claims", log_sql=tmp_path / "log.sql", **options), expected)
    assert ("ENUM" in (tmp_path / "log.sql").read_text(encoding="utf-8")) == bool(most_members)


@given(st.lists(st.sampled_from([1, 2, 2, 2, 3, 5, 17, 120, 256, 257, 2**15, 50_001]), min_size=1, max_size=60))
def test_each_predictor_has_bits_of_its_own_within_one_pack(sizes):
    packs, fields = packing.packed(sizes)

    def bits(field):
        return [(field.word, field.shift + bit) for bit in range(field.bits)]

    taken = [bit for field in fields for bit in bits(field)]
    assert len(set(taken)) == len(taken)
    assert all(bit < 31 for _, bit in taken)
    assert all(size <= field.mask + 1 for size, field in zip(sizes, fields, strict=True))
    assert sorted(feature for pack in packs for feature in pack.features) == list(range(len(sizes)))
    for pack in packs:
        assert bits(pack.field) == [bit for feature in pack.features for bit in bits(fields[feature])]
        assert pack.field.bits <= packing.PACK_BITS or len(pack.features) == 1


def test_many_way_splits_that_differ_by_fold_do_not_list_every_possible_id(monkeypatch):
    table = with_rare_codes(3).assign(y=lambda rows: (rows["y"] > 0).map({True: "yes", False: "no"}))
    options = {"target": "y", "features": ["diagnosis", "procedure"], "key": "id", "algorithm": "id3", "cv": 6}
    expected = fit(table, **options)
    as_if_large(monkeypatch)
    monkeypatch.setattr(cohorts, "ROWS_PER_COHORT", 0)
    assert_same(fit(table, **options), expected)
