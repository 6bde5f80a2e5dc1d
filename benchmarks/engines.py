"""Time a fit inside each engine against fetching its table and running XGBoost, on a synthetic narrow table.

    python -m benchmarks.engines --engines postgresql --rows 1000000,10000000

The job is a depth-7 tree of log payment with 10-fold cross-validation. XGBoost gets the easier part of it: 256
thresholds, no surrogates and no pruning. Servers are the tests' own, started on this machine with default settings.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import xgboost

from benchmarks.claims import NOT_PREDICTORS, write_claims
from medtree_sql.config import FitOptions, SourceOptions
from medtree_sql.db.source import open_source
from medtree_sql.training.fit import fit_forest
from medtree_sql.training.roles import training_hints
from tests.databases import DATABASES
from tests.servers import STARTERS

DEPTH, LEAF, FOLDS = 7, 50, 10
TYPES = {"BIGINT": "BIGINT", "INTEGER": "INTEGER", "DOUBLE": "DOUBLE PRECISION"}


def load(database, path):
    """Copy the table `claims` of a DuckDB file into a database, and give its column names."""
    with duckdb.connect(path, read_only=True) as source, tempfile.TemporaryDirectory() as folder:
        claims, csv = source.table("claims"), Path(folder, "claims.csv")
        columns = (f"{c} {TYPES.get(str(t), 'VARCHAR(20)')}" for c, t in zip(claims.columns, claims.types, strict=True))
        if database.engine == "duckdb":
            database.source = str(path)
        elif database.engine == "spark":
            claims.to_parquet(f"{folder}/claims.parquet")
            database.run(f"CREATE TABLE claims USING parquet AS SELECT * FROM parquet.`{folder}/claims.parquet`")
        else:
            database.run(f"CREATE TABLE claims ({', '.join(columns)})")
            if database.engine == "postgresql":
                claims.to_csv(str(csv), header=False)
                _copy_in(database, csv)
            else:
                for batch in claims.to_arrow_reader(200_000):
                    database.append(batch.to_pandas())
        return claims.columns


def _copy_in(database, csv):
    with closing(database.connect()) as connection, csv.open("rb") as file:
        with connection.cursor().copy("COPY claims FROM STDIN (FORMAT csv)") as copy:
            while block := file.read(1 << 20):
                copy.write(block)
        connection.cursor().execute("VACUUM ANALYZE claims")


def ours(source, features, copy=False):
    """What `medtree_sql.fit` does, keeping the session's counts."""
    settings = {"target": "payment", "log": True, "features": features, "key": "claim_id", "max_depth": DEPTH}
    options = FitOptions.build(settings | {"min_samples_leaf": LEAF, "min_samples_split": 2 * LEAF, "cv": FOLDS})
    with open_source(source, "claims", SourceOptions.build({"copy": copy}), training_hints(options)) as opened:
        fit_forest(opened, options)
        return opened.session.usage


def fetch(database, features):
    """By each engine's usual quick way into pandas."""
    query = f"SELECT claim_id, payment, {', '.join(features)} FROM claims"
    if database.engine == "spark":
        return database.source.sql(query).toArrow().to_pandas(strings_to_categorical=True)
    if database.engine == "duckdb":
        with duckdb.connect(database.source, read_only=True) as connection:
            return connection.sql(query).to_arrow_table().to_pandas(strings_to_categorical=True)
    return database.query(query)


def peer(frame, features):
    coded = [frame[name].dtype.kind not in "iuf" for name in features]
    x = np.empty((len(frame), len(features)), np.float32, order="F")
    for at, name in enumerate(features):
        x[:, at] = pd.factorize(frame[name])[0] if coded[at] else frame[name]
    fold = frame["claim_id"].to_numpy() % FOLDS
    types = ["c" if is_code else "q" for is_code in coded]
    data = xgboost.QuantileDMatrix(x, np.log(frame["payment"]), feature_types=types, enable_categorical=True)
    options = {"eta": 1, "max_depth": DEPTH, "min_child_weight": LEAF, "reg_lambda": 0, "tree_method": "hist"}
    xgboost.train(options, data, 1)
    for held in range(FOLDS):
        data.set_weight((fold != held).astype(np.float32))
        xgboost.train(options, data, 1).inplace_predict(x[fold == held])


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def race(database, path, ways):
    features = [name for name in load(database, path) if name not in NOT_PREDICTORS]
    frame, fetching = timed(fetch, database, features)
    _, boosting = timed(peer, frame, features)
    rows = len(frame)
    del frame
    for way in ways:
        if way == "select-only" and not hasattr(database, "reader"):
            continue
        source = database.reader() if way == "select-only" else database.source
        usage, seconds = timed(ours, source, features, way == "copy")
        print(
            f"| {database.engine} | {way} | {rows:,} | {seconds:.1f} | {fetching:.1f} + {boosting:.1f} "
            f"| {(fetching + boosting) / seconds:.2f}x | {usage.statements} | {usage.rows_fetched:,} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--engines", default=",".join(DATABASES))
    parser.add_argument("--rows", default="1000000", help="one size, or several")
    parser.add_argument("--ways", default="in-database", help="any of in-database, select-only, copy")
    arguments = parser.parse_args()
    print("| Engine | Way | Rows | medtree, s | Fetch + XGBoost, s | Ratio | Statements | Rows fetched |")
    print("|---" * 8 + "|")
    for rows in map(int, arguments.rows.split(",")):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "claims.duckdb")
            write_claims(path, rows, "narrow")
            for engine in arguments.engines.split(","):
                with ExitStack() as stack:
                    home = stack.enter_context(STARTERS[engine]()) if engine in STARTERS else Path(folder)
                    race(DATABASES[engine](home), path, arguments.ways.split(","))


if __name__ == "__main__":
    main()
