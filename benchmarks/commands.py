"""Everything else that users call, through Python and the command line, and on awkward and huge tables."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np

import medtree_sql
from benchmarks.measure import Clock, columns_of, isolated
from benchmarks.race import fit_options, in_medtree

AWKWARD = {
    "10,000 codes": ({"rows": 1_000_000, "shape": "codes"}, {}),
    "10,000 codes, CHAID": ({"rows": 1_000_000, "shape": "codes"}, {"algorithm": "chaid"}),
    "10,000 codes, ID3": (
        {"rows": 1_000_000, "shape": "codes"},
        {"algorithm": "id3", "target": "outcome", "log": False},
    ),
    "3,000 diseases": ({"rows": 1_000_000, "diseases": 3000}, {}),
    "200 predictors": ({"rows": 300_000, "shape": "many"}, {}),
    "depth 15": ({"rows": 1_000_000}, {"max_depth": 15}),
    "20 continuous, depth 11": ({"rows": 300_000, "shape": "dense"}, {"max_depth": 11}),
    "30 classes": ({"rows": 1_000_000}, {"target": "ward", "log": False}),
    "NULLs in 10 continuous": (
        {"rows": 300_000, "shape": "dense", "missing": 0.1},
        {"features": [f"lab{i}" for i in range(1, 20, 2)]},
    ),
}


def _steps(path, folder):
    """name: (command, its arguments, its options)"""
    features = ",".join(columns_of(path)[0])
    source, model, study = (path, "claims"), f"{folder}/model.json", f"{folder}/study/model.json"
    payment = {"target": "payment", "log": True, "features": features, "key": "claim_id"}
    outcome = payment | {"target": "outcome", "log": False}
    standards = {"payment": "payment", "stay": "days", "by": "disease", "features": features, "key": "claim_id"}
    return {
        "fit, CART": ("fit", source, payment | {"output": model}),
        "fit, CART, no cross-validation": ("fit", source, payment | {"cv": 0}),
        "fit, CART classes": ("fit", source, outcome),
        "fit, ID3": ("fit", source, outcome | {"algorithm": "id3"}),
        "fit, improved ID3": ("fit", source, outcome | {"algorithm": "id3-improved"}),
        "fit, CHAID": ("fit", source, payment | {"algorithm": "chaid"}),
        "fit, exhaustive CHAID": ("fit", source, payment | {"algorithm": "exhaustive-chaid"}),
        "fit, from CSV": ("fit", (f"{folder}/claims.csv",), payment),
        "fit, from Parquet": ("fit", (f"{folder}/claims.parquet",), payment),
        "fit, by disease": ("fit", source, payment | {"by": "disease", "min_samples_leaf": 30}),
        "standards, by disease": ("standards", source, standards | {"output": f"{folder}/study", "overwrite": True}),
        "audit": ("audit", (study, *source), {"group_by": "ward"}),
        "evaluate": ("evaluate", (model, *source), {}),
        "compare, 1,000 ID3 trees": ("compare", source, outcome | {"algorithms": "id3,id3-improved"}),
        "predict, to Parquet": ("predict", (model, *source), {"output": f"{folder}/scored.parquet"}),
        "report": ("report", (study,), {"output": f"{folder}/report.html", "overwrite": True}),
        "publish": ("publish", (study,), {"db": f"{folder}/copy.duckdb", "table": "claims", "name": "limits"}),
    }


def _in_python(command, arguments, options):
    options = dict(options)
    if command == "report":
        command, arguments = "write_report", (*arguments, options.pop("output"))
    output = options.pop("output", None) if command == "fit" else None
    function = getattr(medtree_sql, command)
    with Clock() as clock:
        result = function(*arguments, **options)
        if output:
            result.save(output)
    return clock.figures


def _on_command_line(command, arguments, options):
    flags = [
        word
        for name, value in options.items()
        if value is not False
        for word in ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    ]
    with Clock() as clock:
        subprocess.run(
            [sys.executable, "-m", "medtree_sql", command, *arguments, *flags], check=True, capture_output=True
        )
    return clock.figures


def run(tables, options):
    print(f"\nmedtree --help: {isolated(_on_command_line, '--help', (), {})['seconds']:.2f} s")
    for rows in (1_000, 10_000_000):
        if not tables.wants(f"{rows:,} rows"):
            continue
        path = tables.path(rows, diseases=10)
        print(f"\n{Path(path).stem:34}  Python        command")
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(path, f"{folder}/copy.duckdb")
            with duckdb.connect(path, read_only=True) as connection:
                connection.table("claims").to_csv(f"{folder}/claims.csv")
                connection.table("claims").to_parquet(f"{folder}/claims.parquet")
            for name, step in _steps(path, folder).items():
                found = [isolated(way, *step) for way in (_in_python, _on_command_line)]
                print(
                    f"  {name:32}{found[0]['seconds']:6.2f} s {found[1]['seconds']:12.2f} s {found[1]['MB']:6} MB",
                    flush=True,
                )
            for name, seconds in isolated(_scoring, path).items():
                print(f"  {name:32}{seconds:6.2f} s", flush=True)


def _scoring(path):
    """The mean prediction over the table, by a depth-7 tree of all 128 leaves."""
    from sklearn.tree import DecisionTreeRegressor

    def fetched(connection, rows="claims"):
        columns = connection.sql(f"SELECT surgery, days, level, age, marital, ln(payment) AS y FROM {rows}")
        frame = columns.to_arrow_table().to_pandas(strings_to_categorical=True)
        return frame.assign(marital=frame["marital"].cat.codes)

    options, clocks = fit_options(path) | {"by": None, "cv": 0}, {}
    models = {
        "view": medtree_sql.fit(path, **options),
        "view, no surrogates": medtree_sql.fit(path, max_surrogates=0, **options),
    }
    with duckdb.connect(path, read_only=True) as connection:
        connection.execute("SET enable_progress_bar = false")
        for name, model in models.items():
            select = model.to_sql("duckdb", "claims")
            with Clock() as clocks[name]:
                connection.execute(f"SELECT AVG(medtree_prediction) FROM ({select})").fetchall()
        sample = fetched(connection, "claims LIMIT 200000")
        peer = DecisionTreeRegressor(max_depth=7, min_samples_leaf=50).fit(sample.drop(columns="y"), sample["y"])
        with Clock() as clocks["fetch, then scikit-learn"]:
            np.mean(peer.predict(fetched(connection).drop(columns="y")))
        frame = connection.table("claims").select(*options["features"]).df()
    with Clock() as clocks["model.predict(frame)"]:
        models["view"].predict(frame)
    return {name: clock.seconds for name, clock in clocks.items()}


def _fit(name, path, **options):
    found = isolated(in_medtree, path, "claims", fit_options(path) | options)
    counts = f"{found['statements']:5} statements {found['rows fetched']:12,} rows fetched"
    print(f"  {name:26}{found['seconds']:7.2f} s {found['MB']:6} MB {counts}", flush=True)


def awkward(tables, options):
    print()
    for name, (table, changes) in AWKWARD.items():
        if tables.wants(name):
            _fit(name, tables.path(**table), **changes)


def scale(tables, options):
    print()
    if tables.wants("300 diseases"):
        path = tables.path(3_000_000, diseases=300)
        with tempfile.TemporaryDirectory() as folder:
            steps = _steps(path, folder)
            for name in ("fit, by disease", "standards, by disease"):
                found = isolated(_on_command_line, *steps[name])
                print(f"  {name + ', 300':26}{found['seconds']:7.2f} s {found['MB']:6} MB", flush=True)
    for shape, sizes, memory in (("narrow", (10**7, 10**8), "1GB"), ("wide", (10**6, 10**7), "2GB")):
        for rows in sizes if tables.wants(shape) else ():
            _fit(f"{shape} {rows // 10**6}M in {memory}", tables.path(rows, shape), memory_limit=memory)
