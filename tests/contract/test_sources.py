"""Naming a source and its table, and keeping its password out of sight."""

import sqlite3
import subprocess
import sys
import traceback

import pandas as pd
import pytest
import sqlalchemy
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

import medtree_sql
from medtree_sql import MedtreeError
from tests.contract.tables import FEATURES, assert_same_trees, claims
from tests.databases import PASSWORD
from tests.servers import free_port, on
from tests.support import medtree

CLAIMS = claims(300)
JOB = {"target": "payment", "log": True, "features": FEATURES, "key": "id", "max_depth": 2, "cv": 2}


@pytest.fixture(scope="module")
def expected():
    return medtree_sql.fit(CLAIMS, **JOB)


def refusal(*arguments, **options):
    """The message, once the whole traceback is seen to hold no password."""
    with pytest.raises(MedtreeError) as caught:
        medtree_sql.fit(*arguments, **JOB | options)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


def test_a_view_with_an_awkward_name_in_another_schema(database, expected):
    schema = "main" if database.engine == "sqlite" else f"Fund_{id(database)}"
    view = f"{schema}.{'Order' if database.engine == 'spark' else '住院 Order%'}"
    database.put(CLAIMS)
    database.run(*[f"CREATE SCHEMA {database.ident(schema)}"] * (schema != "main"))
    database.run(f"CREATE VIEW {database.path(view)} AS SELECT * FROM claims")
    model = medtree_sql.fit(database.source, view.lower(), **JOB | {"target": "PAYMENT"})
    assert_same_trees(model, expected)
    assert len(database.query(model.to_sql(database.engine, view))) == len(CLAIMS)


@on("postgresql", "mariadb", "mysql")
def test_no_password_reaches_a_model_a_log_or_an_error(database, tmp_path, monkeypatch):
    database.put(CLAIMS)
    url = sqlalchemy.make_url(database.reader())
    plain = f"{database.engine}://{url.username}@127.0.0.1:{url.port}/{url.database}"
    monkeypatch.setenv("FUND_PASSWORD", PASSWORD)
    flags = ["--target", "payment", "--max-depth", 1, "--cv", 0, "--log-sql", tmp_path / "log.sql"]
    shown = [
        medtree("fit", database.reader(), "claims", *flags, "-o", tmp_path / "model.json").output,
        medtree("check", plain, "claims", "--password-env", "FUND_PASSWORD").output,
        *(file.read_text(encoding="utf-8") for file in tmp_path.iterdir()),
    ]
    assert "but no temporary tables" in shown[1]
    assert not any(PASSWORD in text for text in shown)
    assert "password_env" in refusal(url.set(username="nobody"), "claims")
    assert "server is running" in refusal(url.set(port=free_port()), "claims")
    assert "not set" in refusal(plain, "claims", password_env=PASSWORD)
    assert "nowhere" in refusal(url, "claims", where="nowhere = 1")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (f"postgresql://me:a@{PASSWORD}@127.0.0.1/fund", "%40"),
        (f"postgresql://me:{PASSWORD}@127.0.0.1:port/fund", "not a database URL"),
        (f"postgresql:/me:{PASSWORD}@127.0.0.1/fund", "not a database URL"),
        (f"host=127.0.0.1 password={PASSWORD}", "not a database URL"),
        (f"postgrez://me:{PASSWORD}@127.0.0.1/fund", "no dialect 'postgrez'"),
        ("sqlite:///absent.db", "no file absent.db"),
        (42, "not a source"),
    ],
)
def test_a_bad_source_is_refused_without_being_repeated(source, message):
    assert message in refusal(source, "claims")


@pytest.mark.parametrize(
    ("scheme", "module", "extra"),
    [
        ("postgres", "psycopg", "postgresql"),
        ("mysql", "pymysql", "mysql"),
        ("sc", "pyspark.sql.connect.session", "spark"),
    ],
)
def test_a_missing_driver_names_its_install_command(scheme, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install "medtree-sql[{extra}]"' in refusal(f"{scheme}://127.0.0.1:{free_port()}", "claims")


class Foreign(SQLiteDialect_pysqlite):
    """A real database under a name that the product does not know, as SQL Server and Oracle are."""

    name = "foreign"
    supports_statement_cache = True


@on("sqlite")
def test_any_other_database_needs_copy(database, tmp_path, expected):
    registry.register("foreign", __name__, "Foreign")
    url = f"foreign:///{database.put(CLAIMS)}"
    assert "--copy" in refusal(url, "claims")
    assert "Did you mean 'claims'" in refusal(url, "claim", copy=True)
    assert_same_trees(medtree_sql.fit(url, "claims", copy=True, scratch_dir=tmp_path, **JOB), expected)
    assert not list(tmp_path.iterdir())


def test_an_in_memory_sqlite_engine(expected):
    engine = sqlalchemy.create_engine("sqlite://")
    CLAIMS.to_sql("claims", engine, index=False)
    assert_same_trees(medtree_sql.fit(engine, **JOB), expected)
    assert len(pd.read_sql("claims", engine)) == len(CLAIMS)


def test_a_file_that_is_no_database(tmp_path):
    (tmp_path / "claims.db").write_bytes(b"not a database" * 1000)
    assert "Cannot open" in refusal(tmp_path / "claims.db")
    sqlite3.connect(tmp_path / "empty.db").close()
    assert "no tables" in refusal(tmp_path / "empty.db")


@on("spark")
def test_spark_connect(database, expected):
    endless = "id < (SELECT MAX(hash(id)) FROM range(1000000000000000))"
    database.put(CLAIMS)
    assert_same_trees(medtree_sql.fit(database.connect_url, f"{database.name}.claims", **JOB), expected)
    assert len(medtree_sql.predict(expected, database.connect_url, f"{database.name}.claims")) == len(CLAIMS)
    assert "was cancelled" in refusal(database.connect_url, f"{database.name}.claims", where=endless, timeout=5)
    assert "server is running" in refusal(f"sc://127.0.0.1:{free_port()}/;user_id={PASSWORD}", "claims")


CLUSTER = """
import medtree_sql
from tests.contract.test_sources import CLAIMS, JOB, assert_same_trees
from tests.databases import Spark
from tests.servers import spark

with spark("local-cluster[2,1,1024]") as session:
    database = Spark(session)
    database.put(CLAIMS)
    assert_same_trees(medtree_sql.fit(database.source, "claims", **JOB), medtree_sql.fit(CLAIMS, **JOB))
    print("executors:", session.sparkContext._jsc.sc().getExecutorMemoryStatus().size() - 1)
"""


@on("spark")
def test_spark_with_two_executor_processes(database, request):
    """In a process of its own, since one process holds one Spark context."""
    command = [sys.executable, "-c", CLUSTER]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, encoding="utf-8", timeout=400)
    assert "executors: 2" in done.stdout, done.stderr[-3000:]
