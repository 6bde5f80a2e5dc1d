import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import medtree_sql
from tests.learning.oracle import random_table
from tests.servers import on
from tests.support import medtree


@pytest.fixture
def claims(tmp_path):
    path = tmp_path / "claims.csv"
    random_table(2, 400).rename(columns={"ward": "科室"}).to_csv(path, index=False)
    return path


def test_flags_and_keywords_give_the_same_model(claims, tmp_path):
    options = {"target": "y", "features": "days,level,科室", "prune": "none", "min_samples_leaf": 2}
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    for more_flags, more in (([], {}), (["--max-depth", "none"], {"max_depth": None})):
        printed = json.loads(medtree("fit", claims, *flags, *more_flags, "--format", "json").stdout)
        model = medtree_sql.fit(claims, **options, **more)
        assert [row["rule"] for row in printed] == list(model.leaves["rule"])
        assert (max(len(path) for _, path in model.forest.trees[0].walk()) > 7) == bool(more)


def test_exit_statuses(claims):
    assert "Did you mean 'days'" in medtree("fit", claims, "--target", "dyas", status=1).output
    assert "--max-depth" in medtree("fit", claims, "--target", "y", "--max-depth", "deep", status=2).output
    before = claims.read_bytes()
    assert "also an input" in medtree("fit", claims, "--target", "y", "-o", claims, status=1).output
    assert claims.read_bytes() == before


def test_the_sql_log_shows_the_group_bys(claims, tmp_path):
    medtree("fit", claims, "--target", "y", "--features", "days", "--log-sql", tmp_path / "fit.sql")
    assert (tmp_path / "fit.sql").read_text(encoding="utf-8").count("GROUP BY") > 5


def test_a_notebook_shows_the_tree(claims):
    model = medtree_sql.fit(claims, target="y", features="科室", prune="none")
    assert "科室" in model._repr_html_()
    assert "└─" in repr(model)


def test_help_loads_no_data_library():
    script = (
        "import sys; from medtree_sql.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "click" in loaded
    assert not {"duckdb", "numpy", "pandas", "pydantic", "sqlalchemy"} & set(loaded)


def test_chinese_survives_an_ascii_locale(claims, tmp_path):
    model = tmp_path / "model.json"
    medtree_sql.fit(claims, target="y", features="科室", prune="none").save(model)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-X", "warn_default_encoding", "-W", "error::EncodingWarning", "-m", "medtree_sql"]
    shown = subprocess.check_output([*command, "show", model, "--lang", "zh"], env=ascii_only)
    assert "如果 科室" in shown.decode()


@on("duckdb", "postgresql")
def test_real_stays_are_grouped_and_scored(reference, database, tmp_path):
    stays, model = reference / "data" / "sparcs_msk.csv", tmp_path / "model.json"
    options = "--target total_costs --log --by disease_group --features los,severity,med_surg,age_group,procedure_code"
    assert "med_surg = Medical" in medtree("fit", stays, *options.split(), "--key", "row_id", "-o", model).stdout
    database.put(pd.read_csv(stays), "stays")
    database.run(medtree("export", model, "--dialect", database.engine, "--table", "stays", "--view", "scored").stdout)
    groups = "SELECT disease_group, medtree_leaf, COUNT(*) AS n, AVG(total_costs) - MAX(medtree_prediction) AS gap"
    found = database.query(f"{groups} FROM scored GROUP BY 1, 2")
    leaves = medtree_sql.load(model).leaves
    assert set(map(tuple, found.iloc[:, :3].to_numpy())) == set(map(tuple, leaves[["group", "leaf", "n"]].to_numpy()))
    assert found["n"].sum() == 6000
    assert found["gap"].abs().max() < 1e-6


@pytest.mark.slow
def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, root], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")

    def run(*arguments):
        installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=installed, encoding="utf-8")

    for package in ("medtree_sql", "medtree_sql.sql_templates", "medtree_sql.migrations"):
        assert str(tmp_path) in run("-c", f"import {package}; print({package}.__file__)")
    assert "synthetic" in run("-m", "medtree_sql", "demo", "demo")
    publish = "publish demo/results/model.json --db demo/warehouse.duckdb --table claims --name limits"
    assert "limits" in run("-m", "medtree_sql", *publish.split())


def test_scores_can_be_edited_like_any_frame(claims):
    model = medtree_sql.fit(claims, target="y", features="days")
    for scores in (model.score(pd.read_csv(claims)), medtree_sql.predict(model, claims)):
        scores.loc[0, "medtree_prediction"] = -1
        assert scores["medtree_prediction"].min() == -1
