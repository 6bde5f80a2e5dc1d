"""The layouts and batches of large tables give the same trees on every engine."""

import threading

import duckdb
import pytest

from medtree_sql import MedtreeError, fit
from medtree_sql.training import batches, profile
from tests.learning.oracle import FEATURES, measured_table, random_table, varied
from tests.support import as_combinations, assert_same, bin_small_tables

OPTIONS = {"target": "y", "features": FEATURES, "by": "site", "key": "id", "max_depth": 2, "cv": 2, "prune": "none"}


@pytest.fixture(scope="module")
def table():
    return random_table(8, 400, 0.1).assign(site=lambda rows: rows["id"] % 2)


@pytest.fixture(scope="module")
def expected(table):
    return fit(table, **OPTIONS)


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["in cohorts", "in lanes"], indirect=True)
def test_each_layout_gives_the_same_trees(table, expected, plan, database, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_NUMBERS", 1)
    model = fit(database.put(table, "claims"), "claims", **OPTIONS)
    assert_same(model, expected)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "rows_per_cohort"), [("means", 0), ("classes", 30)])
def test_combinations_give_the_same_trees(kind, rows_per_cohort, database, monkeypatch):
    table, options = varied(kind, 5, 0.1)
    expected = fit(table, **options)
    summed = as_combinations(monkeypatch, rows_per_cohort)
    assert_same(fit(database.put(table, "claims"), "claims", **options), expected)
    assert summed


@pytest.mark.slow
@pytest.mark.parametrize("plan", ["summed", "in cohorts"], indirect=True)
def test_many_binned_predictors_give_the_same_trees(plan, database, monkeypatch):
    table = measured_table(2, 900)
    options = {"target": "y", "exclude": "w,site", "key": "id", "max_depth": 2, "cv": 2, "prune": "none"}
    with pytest.MonkeyPatch.context() as unbinned:
        unbinned.setattr(profile, "MOST_VALUES", len(table))
        expected = fit(table, **options)
    bin_small_tables(monkeypatch)
    model = fit(database.put(table, "claims"), "claims", **options)
    assert_same(model, expected)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MedtreeError])
def test_a_failure_in_one_batch_stops_the_other_and_leaves_nothing(table, monkeypatch, failure):
    def progress(step, done):
        if step == "Growing level 2":
            raise failure

    monkeypatch.setattr(batches, "BATCH_NUMBERS", 1)
    with duckdb.connect() as connection:
        connection.from_df(table).create("claims")
        with pytest.raises(failure):
            fit(connection, progress=progress, **OPTIONS)
        assert connection.sql("SELECT table_name FROM information_schema.tables").fetchall() == [("claims",)]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("medtree-work")]
