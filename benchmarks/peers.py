"""The same job in other tools: from the DuckDB file to a depth-7 tree and the ten fold trees that validate it.

They get the easier part of it. None prunes or finds surrogates but rpart, whose surrogates are off, and XGBoost and
LightGBM try only 256 thresholds. Each gives its unpruned tree's mean squared error, or its share of wrong classes.
"""

import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks.measure import Clock, columns_of

DEPTH, LEAF, FOLDS = 7, 50, 10
WEKA = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))


def is_installed(peer):
    return {"rpart": shutil.which("Rscript"), "weka": WEKA.exists()}.get(peer) or find_spec(peer)


def grow_xgboost(x, y, fold, is_code, classes):
    import xgboost

    # One tree that fits the class indicators by least squares is a Gini tree.
    target = np.eye(classes, dtype=np.float32)[y] if classes else y
    # Such a tree cannot take codes, which are then read as numbers.
    kinds = np.where(np.array(is_code) & (not classes), "c", "q").tolist()
    matrix = xgboost.QuantileDMatrix(x, target, feature_types=kinds, enable_categorical=True)
    settings = {"max_depth": DEPTH, "eta": 1, "lambda": 0, "min_child_weight": LEAF}
    settings |= {"multi_strategy": "multi_output_tree"} if classes else {}
    whole = xgboost.train(settings, matrix, 1)
    for held_out in range(FOLDS):
        matrix.set_weight(fold != held_out)
        xgboost.train(settings, matrix, 1).inplace_predict(x[fold == held_out])
    return lambda: whole.inplace_predict(x).argmax(axis=1) if classes else whole.inplace_predict(x)


def grow_lightgbm(x, y, fold, is_code, classes):
    import lightgbm

    settings = {"max_depth": DEPTH, "num_leaves": 1 << DEPTH, "min_child_samples": LEAF, "eta": 1, "verbosity": -1}
    settings |= {"cat_l2": 0, "cat_smooth": 0, "max_cat_threshold": 256, "n_jobs": os.cpu_count()}
    # It has no single tree for several classes, and grows one for each.
    settings |= {"objective": "multiclass", "num_class": classes} if classes else {}
    rows = lightgbm.Dataset(x, y, categorical_feature=np.flatnonzero(is_code).tolist(), params=settings)
    whole = lightgbm.train(settings, rows, 1)
    for held_out in range(FOLDS):
        lightgbm.train(settings, rows.subset(np.flatnonzero(fold != held_out)), 1).predict(x[fold == held_out])
    return lambda: whole.predict(x).argmax(axis=1) if classes else whole.predict(x)


def grow_sklearn(x, y, fold, is_code, classes):
    from sklearn import tree

    def without(held_out):
        kind = tree.DecisionTreeClassifier if classes else tree.DecisionTreeRegressor
        grown = kind(max_depth=DEPTH, min_samples_leaf=LEAF).fit(x, y, sample_weight=fold != held_out)
        return grown if held_out == FOLDS else grown.predict(x[fold == held_out])

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        *_, whole = threads.map(without, range(FOLDS + 1))
    return lambda: whole.predict(x)


def in_python(peer, path, target):
    import_module({"sklearn": "sklearn.tree"}.get(peer, peer))
    import_module("pyarrow")
    features, by = columns_of(path)
    grow = {"xgboost": grow_xgboost, "lightgbm": grow_lightgbm, "sklearn": grow_sklearn}[peer]
    with Clock() as clock:
        with duckdb.connect(path, read_only=True) as connection:
            connection.execute("SET enable_progress_bar = false")
            read = [*features, f"{by or 0} AS part", f"claim_id % {FOLDS} AS fold", _target(target)]
            frame = connection.table("claims").select(", ".join(read)).to_arrow_table()
        frame = frame.to_pandas(strings_to_categorical=True)
        is_code = [isinstance(frame[name].dtype, pd.CategoricalDtype) for name in features]
        x = np.empty((len(frame), len(features)), np.float32, order="F")
        for place, (name, coded) in enumerate(zip(features, is_code, strict=True)):
            x[:, place] = frame[name].cat.codes.where(frame[name].notna()) if coded else frame[name]
        classes = 0 if target == "payment" else len(frame["y"].cat.categories)
        y, fold = (frame["y"].cat.codes if classes else frame["y"]).to_numpy(), frame["fold"].to_numpy()
        parts = frame.groupby("part", observed=True).indices.values() if by else [slice(None)]
        grown = [(rows, grow(x[rows], y[rows], fold[rows], is_code, classes)) for rows in parts]
    errors = (predict() != y[rows] if classes else (predict() - y[rows]) ** 2 for rows, predict in grown)
    return clock.figures | {"error": sum(part.sum() for part in errors) / len(y)}


def _target(name):
    return "ln(payment) AS y" if name == "payment" else f"{name} AS y"


def _as_csv(path, read, folder):
    with duckdb.connect(path, read_only=True) as connection:
        connection.table("claims").select(", ".join(read)).to_csv(f"{folder}/claims.csv")
    return f"{folder}/claims.csv"


def in_rpart(path, target):
    """Loading is not counted, which favours it."""
    features, by = columns_of(path)
    script = f"""
        claims <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE, na.strings = "")
        parts <- split(claims[names(claims) != "part"], claims$part)
        control <- rpart::rpart.control(2 * {LEAF}, {LEAF}, cp = 0, maxsurrogate = 0,
                                        xval = {FOLDS}, maxdepth = {DEPTH})
        took <- system.time(trees <- lapply(parts, function(rows) rpart::rpart(y ~ ., rows, control = control)))
        cat(took[["elapsed"]], sum(sapply(trees, function(tree) sum(residuals(tree) ^ 2))) / nrow(claims))
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.R").write_text(script, encoding="utf-8")
        csv = _as_csv(path, [*features, f"{by or 0} AS part", _target(target)], folder)
        with Clock() as clock:
            printed = subprocess.check_output(["Rscript", f"{folder}/job.R", csv], text=True)
    return clock.figures | dict(zip(("seconds", "error"), map(float, printed.split()), strict=True))


def in_weka(arff):
    """Id3 on an ARFF file, with its loading and ten-fold cross-validation."""
    with Clock() as clock:
        command = ["java", "-Xmx8g", "-cp", WEKA, "weka.classifiers.trees.Id3", "-t", arff, "-x", str(FOLDS), "-o"]
        printed = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
    wrong = re.search(r"Incorrectly Classified Instances\s+\d+\s+([\d.]+)", printed)
    return clock.figures | {"error": float(wrong[1]) / 100}


def write_coded_arff(path, arff):
    """A narrow table with its numbers in bands, as Weka's Id3 takes only codes."""
    bands = "'d' || least(days // 4, 9) AS days, 'a' || age // 10 AS age"
    read = f"'s' || surgery AS surgery, 'l' || level AS level, marital, {bands}, outcome"
    with duckdb.connect(path, read_only=True) as connection:
        frame = connection.table("claims").select(read).df()
    header = [f"@attribute {name} {{{','.join(sorted(frame[name].unique()))}}}" for name in frame]
    rows = frame.to_csv(index=False, header=False, lineterminator="\n")
    Path(arff).write_text("\n".join(["@relation synthetic", *header, "@data", rows]), encoding="utf-8")
