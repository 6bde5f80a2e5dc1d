"""Every algorithm gives on every engine, and to an account with SELECT alone, what it gives on DuckDB."""

from dataclasses import asdict
from functools import cache

import pandas as pd
import pytest

import medtree_sql
from tests.contract.tables import CLAIM_TYPES, FEATURES, accounts, assert_same_trees, claims

CLAIMS = claims()
SMALL = {"features": FEATURES, "key": "id", "max_depth": 3, "cv": 3}
JOBS = {
    "payment": SMALL | {"target": "payment", "log": True, "by": "病种", "cv": 10},
    "weighted": SMALL | {"target": "payment", "weight": "weight", "key": "ref", "where": "id <> 50"},
    "gini": SMALL | {"target": "outcome", "priors": "equal"},
    "twoing": SMALL | {"target": "outcome", "criterion": "twoing", "prune": "none", "key": ["病种", "id"]},
    "id3": SMALL | {"target": "outcome", "algorithm": "id3", "max_depth": 2},
    "id3-improved": SMALL | {"target": "outcome", "algorithm": "id3-improved", "max_depth": 2},
    "chaid": SMALL | {"target": "outcome", "algorithm": "chaid", "max_depth": 2},
    "exhaustive-chaid": SMALL | {"target": "payment", "log": True, "algorithm": "exhaustive-chaid", "max_depth": 2},
    "default features": {"target": "payment", "key": "id", "max_depth": 2, "cv": 0},
}
QUICK = ("payment", "gini", "id3", "exhaustive-chaid")
STUDY = SMALL | {"payment": "payment", "by": "病种", "stay": "stay %", "max_depth": 2}


@pytest.fixture(scope="module", params=accounts())
def warehouse(request, new_database):
    engine, account = request.param
    database = new_database(engine)
    database.put(CLAIMS.sort_values("bmi"), types=CLAIM_TYPES)
    return database, database.reader() if account == "reader" else database.source


@cache
def on_duckdb(job):
    return medtree_sql.standards(CLAIMS, **STUDY) if job == "study" else medtree_sql.fit(CLAIMS, **JOBS[job])


@pytest.mark.parametrize("job", [pytest.param(job, marks=[pytest.mark.slow] * (job not in QUICK)) for job in JOBS])
def test_the_same_trees_and_scores(warehouse, job):
    database, source = warehouse
    model = medtree_sql.fit(source, "claims", **JOBS[job])
    assert len(model.leaves) > 2
    assert_same_trees(model, on_duckdb(job))
    scores = database.query(f"SELECT * FROM ({model.to_sql(database.engine, 'claims')}) s ORDER BY id")
    expected = on_duckdb(job).score(CLAIMS.sort_values("id", ignore_index=True))
    pd.testing.assert_frame_equal(scores[expected.columns], expected, check_dtype=False)


def _figures(value):
    if isinstance(value, dict):
        return _figures(list(value.values()))
    return [figure for part in value for figure in _figures(part)] if isinstance(value, list | tuple) else [value]


def test_the_same_standards(warehouse):
    model, expected = medtree_sql.standards(warehouse[1], "claims", **STUDY), on_duckdb("study")
    assert_same_trees(model, expected)
    wanted = [
        pytest.approx(v, rel=1e-7) if isinstance(v, float) else v for v in _figures(asdict(expected.forest.study))
    ]
    assert _figures(asdict(model.forest.study)) == wanted


def test_the_same_predictions_and_column_treatments(warehouse):
    model, source = on_duckdb("study"), warehouse[1]
    found = medtree_sql.predict(model, source, "claims").sort_values("id", ignore_index=True)
    expected = medtree_sql.predict(model, CLAIMS).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(found.astype({"payment": float}), expected, check_dtype=False)
    checked = medtree_sql.check(source, "claims", target="payment", by="病种")
    pd.testing.assert_frame_equal(checked.columns, medtree_sql.check(CLAIMS, target="payment", by="病种").columns)
    assert checked.rows == len(CLAIMS)


def test_a_copy_gives_the_same_trees(warehouse, tmp_path):
    model = medtree_sql.fit(warehouse[1], "claims", copy=True, scratch_dir=tmp_path, **JOBS["weighted"])
    assert model.forest.origin.engine == "duckdb"
    assert_same_trees(model, on_duckdb("weighted"))
    assert not list(tmp_path.iterdir())
