"""Processes that are killed, processes that race, and readers meanwhile."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest
import sqlalchemy

import medtree_sql
from medtree_sql.api.publishing import database_at
from tests.servers import engines, on
from tests.service.funds import (
    ONE_QUICK,
    REGISTRIES,
    STUDY,
    claims,
    job_file,
    live_version,
    published,
    standards,
    statuses,
    with_registry,
    with_registry_slowly,
)
from tests.support import medtree

KILLED = 77
FORKS = "forkserver" in multiprocessing.get_all_start_methods()
PROCESSES = multiprocessing.get_context("forkserver" if FORKS else "spawn")
if FORKS:
    preloaded = ["alembic.command", "duckdb_sqlalchemy", "psycopg", "pymysql", "scipy.stats"]
    PROCESSES.set_forkserver_preload([*preloaded, __name__, "medtree_sql.jobs.running", "medtree_sql.api.publishing"])


def _die_at(step, function, arguments):
    """Run a command, and die without any clean-up just after its `step`th change."""
    steps = count()

    def maybe_die(connection, cursor, statement, *_):
        changes = statement.split()[0] in ("BEGIN", "COMMIT", "CREATE", "DROP", "INSERT", "UPDATE")
        if changes and " TEMPORARY " not in statement and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL) if FORKS else os._exit(KILLED)

    sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", maybe_die)
    getattr(medtree_sql, function)(*arguments)


def start(step, function, *arguments):
    process = PROCESSES.Process(target=_die_at, args=(step, function, arguments))
    process.start()
    return process


def killed_at(step, function, *arguments):
    """False once the command has fewer steps, and so has finished."""
    process = start(step, function, *arguments)
    process.join()
    assert process.exitcode in (0, KILLED, -9)
    return process.exitcode != 0


def assert_whole(database):
    """The view answers, the registry agrees with it, and each version has all of its groups."""
    version = live_version(database)
    versions = medtree_sql.models(database.source, "limits")
    assert list(versions.version[versions.status == "live"]) == [version]
    groups = database.query("SELECT * FROM medtree_groups WHERE name = 'limits'")
    assert list(groups.groupby("version").size()) == list(versions.n_groups)
    return version


def assert_mended(database):
    assert database.query("SELECT * FROM medtree_publications WHERE state = 'pending'").empty
    assert database.query("SELECT * FROM medtree_runs WHERE outcome = 'running'").empty


def fresh_databases(new_database, engine):
    while True:
        yield (database := new_database(engine))
        if engine in ("mariadb", "mysql"):  # their catalogs slow down with each database
            database.run(f"DROP DATABASE {database.name}")


each_engine = pytest.mark.parametrize("engine", engines(*REGISTRIES))


@pytest.mark.slow
@each_engine
def test_killed_during_the_migration_and_first_publish(new_database, engine):
    for step, database in enumerate(fresh_databases(new_database, engine)):
        source = database.put(claims(60))
        was_killed = killed_at(step, "publish", standards(1), source, "claims", "limits")
        if "live" in set(medtree_sql.models(source).status):
            assert_whole(database)
        medtree_sql.publish(standards(1), source, "claims", "limits")
        assert (assert_whole(database), statuses(source)) == (1, ["live"])
        assert_mended(database)
        if not was_killed:
            break
    assert step >= 16


@pytest.mark.parametrize("engine", ONE_QUICK)
@pytest.mark.parametrize("command", [pytest.param("publish", marks=pytest.mark.slow), "rollback"])
def test_killed_during_a_switch(new_database, engine, command):
    seen = set()
    for step, database in enumerate(fresh_databases(new_database, engine)):
        source = published(database, 1, 2)
        arguments, wanted = (
            ((standards(3), source, None, "limits"), 3) if command == "publish" else (("limits", source), 1)
        )
        if not killed_at(step, command, *arguments):
            break
        seen.add(version := assert_whole(database))
        if version == 2:
            getattr(medtree_sql, command)(*arguments)
        assert not medtree_sql.publish(f"limits@{wanted}", source).changed
        assert assert_whole(database) == wanted
        assert_mended(database)
    assert seen == {2, wanted}


@pytest.mark.slow
@each_engine
def test_killed_during_a_run(new_database, engine, tmp_path):
    for step, database in enumerate(fresh_databases(new_database, engine)):
        source = published(database, 1)
        job = job_file(
            tmp_path,
            source,
            standards=STUDY | {"cv": 0, "max_depth": 2},
            publish={"automatic": True, "min_rows": 1},
            score={"key": "id"},
        )
        was_killed = killed_at(step, "run", job)
        assert assert_whole(database) in (1, 2)
        medtree_sql.run(job)
        assert (assert_whole(database), statuses(source)) == (2, ["retired", "live"])
        scored = database.query("SELECT id FROM limits_scored WHERE medtree_version = 2 ORDER BY id")
        assert list(scored.id) == list(range(1, 601))
        assert_mended(database)
        if not was_killed:
            break
    assert step >= 20


@with_registry_slowly
def test_publishes_at_once_take_turns(database):
    source = database.put(claims())
    processes = [start(None, "publish", standards(version), source, "claims", "limits") for version in (1, 2, 3)]
    processes.append(start(None, "publish", standards(1), source, "claims", "other"))
    assert [process.join() or process.exitcode for process in processes] == [0] * 4
    assert assert_whole(database) == 3
    history = medtree_sql.history(source, "limits")["publications"]
    assert history[["number", "version", "state"]].values.tolist() == [[n, n, "done"] for n in (1, 2, 3)]


@pytest.mark.slow
@with_registry
def test_runs_at_once_take_turns(database, tmp_path):
    source = published(database, 1)
    job = job_file(
        tmp_path,
        source,
        standards=STUDY | {"cv": 0, "max_depth": 2},
        publish={"automatic": True, "min_rows": 1},
        score={"key": "id"},
    )
    processes = [start(None, "run", job) for _ in range(3)]
    assert [process.join() or process.exitcode for process in processes] == [0] * 3
    runs = database.query("SELECT * FROM medtree_runs ORDER BY started_at")
    assert list(runs.rows_scored) == [600, 0, 0]
    assert all(runs.started_at[1:].values >= runs.finished_at[:-1].values)
    assert statuses(source) == ["retired", "live"]


@with_registry_slowly
def test_a_held_lock_gives_its_own_exit_status(database, tmp_path):
    source = published(database, 1, 2)
    job = job_file(tmp_path, source, wait=0, score={"key": "id"})
    with database_at(source, {}).locked("limits"):
        assert "Another medtree command" in medtree("run", job, status=4).output
        medtree("rollback", "limits", "--db", source, "--wait", 0, status=1)
    assert medtree_sql.history(source)["runs"].empty
    assert medtree_sql.run(job).version == 2


@pytest.mark.parametrize("database", ONE_QUICK[1:], indirect=True)  # DuckDB allows no reader beside a writer
def test_a_reader_always_sees_one_whole_version(database):
    source = published(database, 1, 2)
    query = (
        "SELECT MIN(medtree_version), MAX(medtree_version), COUNT(*) FROM limits v JOIN medtree_groups g "
        "ON g.version = v.medtree_version AND g.upper_limit = v.medtree_limit AND g.leaf = v.medtree_leaf"
    )
    stop, seen = threading.Event(), []

    def read():
        with closing(database.connect()) as connection:
            while not stop.wait(0.002):
                cursor = connection.cursor()
                cursor.execute(query)
                seen.extend(cursor.fetchall())

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            for _ in range(4):
                medtree_sql.rollback("limits", source)
                medtree_sql.publish("limits@2", source)
        finally:
            stop.set()
        reader.result()
    assert set(seen) == {(1, 1, 600), (2, 2, 600)}


@pytest.mark.slow
@on("postgresql", "mariadb", "mysql")
def test_a_switch_gives_up_behind_a_long_query(database):
    source = published(database, 1)
    with closing(database.connect()) as connection:
        connection.cursor().execute("BEGIN")
        connection.cursor().execute("SELECT COUNT(*) FROM limits")
        with pytest.raises(medtree_sql.MedtreeError, match="raise `wait`"):
            medtree_sql.publish(standards(2), source, name="limits", wait=1)
    assert assert_whole(database) == 1
    assert_mended(database)


def _hold_open(path, opened, release):
    import duckdb

    with duckdb.connect(path):
        opened.set()
        release.wait()


@on("duckdb")
def test_a_duckdb_file_that_another_program_has_open(database):
    source = published(database, 1, 2)
    opened, release = PROCESSES.Event(), PROCESSES.Event()
    holder = PROCESSES.Process(target=_hold_open, args=(source, opened, release))
    holder.start()
    try:
        assert opened.wait(60)
        assert "locked" in medtree("rollback", "limits", "--db", source, "--wait", 0, status=1).output
    finally:
        release.set()
        holder.join()
    assert assert_whole(database) == 2


@on("sqlite")
def test_a_full_disk_leaves_the_old_version(database):
    source = published(database, 1)
    engine = sqlalchemy.create_engine(f"sqlite:///{source}", poolclass=sqlalchemy.NullPool)
    sqlalchemy.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA max_page_count = 1"))
    with pytest.raises(medtree_sql.MedtreeError, match="disk space"):
        medtree_sql.publish(standards(2), engine, name="limits")
    assert (assert_whole(database), statuses(source)) == (1, ["live"])


@pytest.mark.slow
@on("postgresql", "mariadb", "mysql")
def test_a_run_that_loses_its_lock_writes_no_more(database, tmp_path):
    source = published(database, 1)
    job = job_file(
        tmp_path, source, standards=STUDY | {"cv": 0, "max_depth": 2}, publish={"automatic": True, "min_rows": 1}
    )

    def end_the_other_sessions(line):
        if database.engine == "postgresql":
            others = f"pg_stat_activity WHERE datname = '{database.name}' AND pid <> pg_backend_pid()"
            database.run(f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
        else:
            holder = database.query(
                "SELECT IS_USED_LOCK(SHA2(CONCAT(HEX(DATABASE()), '.', HEX('medtree limits')), 256))"
            )
            database.run(*(f"KILL {int(session)}" for session in holder.iloc[:, 0].dropna()))

    with pytest.raises(medtree_sql.MedtreeError, match=r"(?i)connection|killed"):
        medtree_sql.run(job, tell=end_the_other_sessions)
    assert statuses(source) == ["live"]
    assert medtree_sql.run(job).published
    assert list(medtree_sql.history(source)["runs"].outcome) == ["interrupted", "ok"]
