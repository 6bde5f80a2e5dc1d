"""Things go wrong around a command: it says what, and leaves everything as it was."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

import medtree_sql
from tests import servers
from tests.databases import DATABASES, DuckDB
from tests.learning.oracle import random_table
from tests.support import medtree

COMMAND = [sys.executable, "-B", "-m", "medtree_sql"]
STUDY = "--payment paid --by ward --features days,level --cv 0"


@pytest.fixture
def warehouse(tmp_path, monkeypatch):
    """In the current folder, with the table claims and a study of it under results/."""
    monkeypatch.chdir(tmp_path)
    frame = random_table(2, 300)
    database = DuckDB(tmp_path)
    database.put(frame.assign(paid=frame["y"].abs() * 100 + 200))
    medtree(*f"standards warehouse.duckdb claims {STUDY} -o results".split())
    return database


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("rows", ["FROM claims LIMIT 0", "SELECT CASE WHEN false THEN COLUMNS(*) END FROM claims"])
def test_a_table_with_no_rows_or_no_values(warehouse, tmp_path, rows):
    warehouse.run(f"CREATE TABLE bare AS {rows}")
    before = files(tmp_path)
    for command in (
        "fit warehouse.duckdb bare --target paid -o model.json",
        "fit warehouse.duckdb bare --target ward --features days -o model.json",
        f"standards warehouse.duckdb bare {STUDY} -o results --overwrite",
        "evaluate results/model.json warehouse.duckdb bare -o page.html",
        "compare warehouse.duckdb bare --target ward --features days --algorithms cart,id3 -o page.html",
    ):
        assert "Check the" in medtree(*command.split(), status=1).output
    assert files(tmp_path) == before
    medtree("check", "warehouse.duckdb", "bare")
    assert set(medtree_sql.predict("results/model.json", "warehouse.duckdb", "bare")["medtree_status"]) <= {"excluded"}


def test_one_row_makes_one_group_and_its_bill_stays_private(warehouse, tmp_path):
    warehouse.run("CREATE TABLE lone AS SELECT * REPLACE (4321.0 AS paid) FROM claims LIMIT 1")
    assert list(medtree_sql.fit(warehouse.source, "lone", target="paid").leaves["prediction"]) == [4321]
    for command in (
        f"standards warehouse.duckdb lone {STUDY} -o lone",
        "audit results/model.json warehouse.duckdb lone",
        "evaluate results/model.json warehouse.duckdb lone",
    ):
        assert "4,321" not in medtree(*command.split()).output


@pytest.mark.parametrize(
    "command",
    [
        "fit warehouse.duckdb claims --target paid -o results/model.json",
        "fit warehouse.duckdb claims --target paid -o results/standards.xlsx",
        "predict results/model.json warehouse.duckdb claims -o results/standards.csv",
        "predict results/model.json warehouse.duckdb claims -o results/standards.xlsx",
        "publish results/model.json --db warehouse.duckdb --table claims --name v --dry-run -o results/standards.csv",
        "check warehouse.duckdb claims --log-sql results/model.json",
        "export results/model.json --dialect duckdb --table claims -o warehouse.duckdb",
        "compare warehouse.duckdb claims --target ward --algorithms cart,id3 -o results/model.json",
    ],
)
def test_a_mistyped_output_costs_no_file(warehouse, tmp_path, command):
    before = files(tmp_path)
    assert "Choose another name" in medtree(*command.split(), status=1).output
    assert files(tmp_path) == before


def test_a_fit_replaces_a_fit_and_anything_else_on_request(warehouse):
    for more in (["--target", "paid", "--overwrite"], ["--target", "y"]):
        medtree("fit", "warehouse.duckdb", "claims", "--features", "days", "--cv", 0, *more, "-o", "results/model.json")
        assert medtree_sql.load("results/model.json").forest.target.name == more[1]


@pytest.mark.parametrize("output", ["scores.csv", "scores.xlsx", "scores.parquet"])
def test_scores_replace_scores(warehouse, output):
    for rows in (300, 7):
        warehouse.run(f"CREATE OR REPLACE VIEW few AS FROM claims LIMIT {rows}")
        medtree("predict", "results/model.json", "warehouse.duckdb", "few", "-o", output)
        assert medtree_sql.check(output).rows == rows


def test_a_duckdb_file_that_is_being_written(warehouse):
    with warehouse.connect():
        done = subprocess.run([*COMMAND, "fit", warehouse.source, "claims", "--target", "paid"], capture_output=True)
    assert done.returncode == 1
    assert b"Close" in done.stderr
    assert b"Traceback" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "fit warehouse.duckdb claims --target paid -o results/model.json --overwrite",
        f"standards warehouse.duckdb claims {STUDY} -o results --overwrite",
        "predict results/model.json warehouse.duckdb claims -o results/standards.csv --overwrite",
        "predict results/model.json warehouse.duckdb claims -o results/standards.xlsx --overwrite",
        "predict results/model.json warehouse.duckdb claims -o new.parquet",
        "report results/model.json -o results/report.html --overwrite",
        "demo . --overwrite",
    ],
)
def test_no_room_to_write(warehouse, tmp_path, command):
    """A cap on the size of files fails a write midway, as a full disk does."""
    resource = pytest.importorskip("resource")
    before, cap = files(tmp_path), 75_000 if command.startswith("demo") else 200
    done = subprocess.run(
        [*COMMAND, *command.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (cap, cap)),
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ")
    assert "space" in done.stderr
    assert files(tmp_path) == before


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_leaves_the_old_results_and_no_scratch_file(warehouse, tmp_path, tmp_path_factory):
    warehouse.run("CREATE VIEW many AS SELECT claims.* FROM claims, range(1000000)")
    before, log = files(tmp_path), tmp_path_factory.mktemp("log") / "log.sql"
    command = f"standards warehouse.duckdb many {STUDY} -o results --overwrite --threads 1 --scratch-dir ."
    with subprocess.Popen([*COMMAND, *command.split(), "--log-sql", log], stderr=subprocess.PIPE) as process:
        try:
            while process.poll() is None and not (log.exists() and log.stat().st_size):
                time.sleep(0.05)
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert said.split() == [b"Aborted!"]
    assert files(tmp_path) == before
    assert {path.name for path in tmp_path.iterdir()} == {"results", "warehouse.duckdb"}


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["postgresql", "mariadb"])
def test_the_server_stops_in_mid_fit(engine, tmp_path):
    with ExitStack() as server:
        source = DATABASES[engine](server.enter_context(servers.STARTERS[engine]())).put(random_table(2, 300))

        def stop(step, done):
            if step == "Growing level 2":
                server.close()

        with pytest.raises(medtree_sql.MedtreeError, match="Check the server"):
            study = {"payment": "y", "min_payment": 0, "features": "days,level"}
            medtree_sql.standards(source, "claims", output=tmp_path, progress=stop, **study)
    assert not list(tmp_path.iterdir())
