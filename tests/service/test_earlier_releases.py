"""What any release has written, every later one must open, and price just the same."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import medtree_sql
from tests.databases import DATABASES
from tests.service.funds import job_file, statuses

FIXTURES = Path(__file__).parents[1] / "fixtures"


def each(pattern):
    paths = sorted(FIXTURES.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def assert_scores(found, path):
    expected = pd.read_csv(path, encoding="utf-8")
    for name, column in expected.items():
        assert list(found[name].isna()) == list(column.isna())
        values = list(column.dropna())
        assert list(found[name].dropna()) == (pytest.approx(values, rel=1e-12) if column.dtype.kind == "f" else values)


@each("*.json")
def test_a_model_file(path):
    model = medtree_sql.load(path)
    assert_scores(model.score(pd.read_csv(path.with_name("claims.csv"), encoding="utf-8")), path.with_suffix(".csv"))
    assert all(f"[{leaf}]" in model.show() for leaf in model.leaves.leaf)


@each("registry.*")
def test_a_registry(path, tmp_path):
    database = DATABASES[path.suffix[1:]](tmp_path)
    source = shutil.copyfile(path, database.source)
    assert statuses(source) == ["retired", "live"]
    assert_scores(database.query("SELECT * FROM limits ORDER BY id"), path.with_name("regression.csv"))
    assert medtree_sql.rollback("limits", source).version == 1
    assert_scores(database.query("SELECT * FROM limits ORDER BY id"), path.with_name("standards.csv"))
    database.run("DELETE FROM limits_scored WHERE id <= 10")
    assert medtree_sql.run(job_file(tmp_path, source, score={"key": "id"})).rows_scored == 10
    assert_scores(database.query("SELECT * FROM limits_scored ORDER BY id"), path.with_name("standards.csv"))
    assert medtree_sql.publish(path.with_name("chaid.json"), source, name="limits").version == 3
    assert list(medtree_sql.history(source)["runs"].outcome) == ["ok", "ok"]
