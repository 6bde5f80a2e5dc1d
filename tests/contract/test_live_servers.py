"""Writers, Ctrl-C, timeouts and lost connections during a fit, and what is left afterwards."""

import _thread
import threading
import time
from contextlib import closing

import pandas as pd
import pytest
import sqlalchemy

import medtree_sql
from medtree_sql import MedtreeError
from medtree_sql.sql.render import Sql
from tests.contract.tables import FEATURES, accounts, assert_same_trees, claims, opened
from tests.servers import on

CLAIMS = claims(300)
JOB = {"target": "payment", "log": True, "features": FEATURES, "key": "id", "max_depth": 2, "cv": 2}
RUNNING = {
    "postgresql": "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()",
    "mariadb": "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()",
}
RUNNING["mysql"] = RUNNING["mariadb"]
IMPATIENT = {"postgresql": "SET lock_timeout = 2000", "sqlite": "PRAGMA busy_timeout = 0"}


@pytest.fixture(scope="module")
def expected():
    return medtree_sql.fit(CLAIMS, **JOB)


def writing(database):
    """A progress callback that commits a change at each step of the fit, and fails if it has to wait."""

    def write(step, done):
        impatient = IMPATIENT.get(database.engine, "SET innodb_lock_wait_timeout = 2, lock_wait_timeout = 2")
        database.run(impatient, "UPDATE claims SET payment = payment * 3 WHERE id % 2 = 0")
        database.append(CLAIMS[:20].assign(id=CLAIMS.id[:20] + 10_000))

    return write


def endless(database):
    # A Spark task notices that it is cancelled only between the rows that it reads.
    if database.engine == "spark":
        return Sql("SELECT MAX(hash(id)) FROM range(1000000000000000)")
    return Sql("SELECT SUM(a.id + b.id + c.id + d.id + e.id) FROM t a, t b, t c, t d, t e")


def wait_until_idle(database):
    """A server ends a closed connection in its own time."""
    for _ in range(100):
        if database.engine not in RUNNING or database.query(RUNNING[database.engine]).empty:
            return
        time.sleep(0.05)
    pytest.fail("a connection is still open on the server")


@pytest.mark.parametrize("account", [p for p in accounts() if p.values[0][0] not in ("duckdb", "spark")])
def test_a_writer_is_neither_blocked_nor_seen(account, new_database, expected):
    database = new_database(account[0])
    database.put(CLAIMS)
    if database.engine == "sqlite":
        database.run("PRAGMA journal_mode = WAL")
    source = database.reader() if account[1] == "reader" else database.source
    assert_same_trees(medtree_sql.fit(source, "claims", progress=writing(database), **JOB), expected)
    assert len(database.query("SELECT id FROM claims")) > len(CLAIMS) + 20
    wait_until_idle(database)


@on("duckdb")
def test_a_duckdb_connection_gives_one_snapshot_and_is_left_as_it_was(database, expected):
    database.put(CLAIMS)
    with database.connect() as connection:

        def write(step, done):
            connection.cursor().execute("UPDATE claims SET payment = payment * 3 WHERE id % 2 = 0")

        state = "SELECT table_name FROM information_schema.tables UNION ALL SELECT value FROM duckdb_settings()"
        before = connection.sql(state).fetchall()
        assert_same_trees(medtree_sql.fit(connection, "claims", progress=write, **JOB), expected)
        assert connection.sql(state).fetchall() == before


@on("mariadb", "mysql")
def test_a_table_without_snapshots_is_copied_or_watched(database, expected):
    database.put(CLAIMS)
    database.run("ALTER TABLE claims ENGINE = MyISAM")
    assert_same_trees(medtree_sql.fit(database.reader(), "claims", **JOB), expected)
    assert_same_trees(medtree_sql.fit(database.source, "claims", progress=writing(database), **JOB), expected)
    with pytest.raises(MedtreeError, match="changed while it was being read"):
        medtree_sql.fit(database.reader(), "claims", progress=writing(database), **JOB)


@on("spark")
def test_spark_stops_at_a_change_and_keeps_nothing(database):
    database.put(CLAIMS)
    kept = database.source.sparkContext._jsc.getPersistentRDDs
    before = kept().size()
    with pytest.raises(MedtreeError, match="changed while it was being read"):
        medtree_sql.fit(database.source, "claims", progress=lambda *_: database.append(CLAIMS[:5]), **JOB)
    assert database.query("SHOW TABLES").tableName.tolist() == ["claims"]
    assert kept().size() == before


def test_a_timeout_cancels_the_statement(database):
    with opened(database.put(pd.DataFrame({"id": range(1000)}), "t"), "t") as source:
        source.session._timeout = 0.3  # opening a cold engine may itself take longer
        with pytest.raises(MedtreeError, match=r"over 0\.3 s and was cancelled"):
            source.session.rows(endless(database))
        source.session._timeout = None
    wait_until_idle(database)


def test_ctrl_c_cancels_the_statement(database):
    source = database.put(pd.DataFrame({"id": range(1000)}), "t")
    with pytest.raises(KeyboardInterrupt), opened(source, "t") as source:
        source.session.store(Sql("SELECT id FROM t"))
        threading.Timer(0.3, _thread.interrupt_main).start()
        source.session.rows(endless(database))
    wait_until_idle(database)
    if database.engine == "spark":
        assert database.query("SHOW TABLES").tableName.tolist() == ["t"]
        assert not database.source.sparkContext.statusTracker().getActiveJobsIds()


@on("postgresql", "mariadb", "mysql")
def test_a_lost_connection_is_explained(database):
    def cut_off(step, done):
        for id in database.query(RUNNING[database.engine]).iloc[:, 0] if done else ():
            database.run(
                f"SELECT pg_terminate_backend({id}, 2000)" if database.engine == "postgresql" else f"KILL {id}"
            )

    database.put(CLAIMS)
    wait_until_idle(database)
    with pytest.raises(MedtreeError, match="connection was lost"):
        medtree_sql.fit(database.source, "claims", progress=cut_off, **JOB)


@on("postgresql", "mariadb", "mysql", "sqlite", "duckdb")
def test_an_engine_goes_back_to_its_owner_unchanged(database, expected):
    source = database.put(CLAIMS)
    is_file = database.engine in ("sqlite", "duckdb")
    engine = sqlalchemy.create_engine(f"{database.engine}:///{source}" if is_file else source)
    settings = {"postgresql": "SHOW work_mem", "sqlite": "PRAGMA cache_size", "duckdb": "SHOW TABLES"}

    def state():
        with engine.connect() as connection:
            return connection.exec_driver_sql(settings.get(database.engine, "SELECT @@sql_mode")).all()

    before = state()
    assert_same_trees(medtree_sql.fit(engine, "claims", **JOB), expected)
    assert state() == before
    engine.dispose()


@on("postgresql")
def test_a_read_only_replica_and_column_rights(database, expected):
    database.put(CLAIMS)
    reader = database.reader()
    user, columns = sqlalchemy.make_url(reader).username, map(database.ident, ["id", "payment", *FEATURES])
    database.run(f"REVOKE SELECT ON claims FROM {user}")
    with pytest.raises(MedtreeError, match="Ask for SELECT"):
        medtree_sql.fit(reader, "claims", **JOB)
    database.run(
        f"GRANT SELECT ({', '.join(columns)}) ON claims TO {user}",
        f"ALTER DATABASE {database.name} SET default_transaction_read_only = on",
    )
    for source in (reader, database.source):
        assert_same_trees(medtree_sql.fit(source, "claims", **JOB), expected)


@on("sqlite")
def test_sqlite_leaves_no_file_and_says_when_it_is_locked(database, tmp_path, expected):
    database.put(CLAIMS)
    database.run("PRAGMA journal_mode = WAL")
    folder = tmp_path.joinpath(database.source).parent
    assert_same_trees(medtree_sql.fit(database.source, **JOB), expected)
    assert [file.name for file in folder.iterdir()] == ["warehouse.sqlite"]
    database.run("PRAGMA journal_mode = DELETE")
    with closing(database.connect()) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(MedtreeError, match="locked"):
            medtree_sql.fit(f"sqlite:///file:{database.source}?uri=true&timeout=0", **JOB)
