"""Throwaway servers on loopback, one of each per test process, started when first asked for."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest
import sqlalchemy

from tests.databases import DATABASES
from tests.support import missing

SLOW = ("mysql", "spark")


def engines(*names):
    """Parameters for these engines, or for all, with the slow ones marked."""
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in names or DATABASES]


def on(*names):
    """Run a test that takes `database` on these engines only."""
    return pytest.mark.parametrize("database", engines(*names), indirect=True)


@pytest.fixture(params=engines())
def database(request, new_database):
    """An empty database, on each engine in turn."""
    return new_database(request.param)


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """A function from an engine's name to an empty database."""
    with ExitStack() as stack:
        running = {}

        def create(engine):
            if engine not in STARTERS:
                return DATABASES[engine](tmp_path_factory.mktemp(engine))
            if engine not in running:
                running[engine] = stack.enter_context(STARTERS[engine]())
            return DATABASES[engine](running[engine])

        yield create


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def _program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")]))
    return Path(found).resolve() if found else missing(f"{name} is not installed; see .ci/install-engines")


def _need_module(name):
    if not find_spec(name):
        missing(f"the Python package {name} is not installed")


def _run(*command, **settings):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **settings)
    assert not done.returncode, done.stdout.decode(errors="replace")


@contextmanager
def postgresql():
    """Yields the administrator's URL. pg_cron, where installed, lives in the database `postgres`."""
    _need_module("psycopg")
    programs = _program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)).parent
    user = "postgres" if getpass.getuser() == "root" else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory(prefix="pg-") as folder:
        if user:
            shutil.chown(folder, user)
        data, port, run_as = Path(folder, "data"), free_port(), {"user": user, "cwd": folder}
        _run(programs / "initdb", "-D", data, "-N", "-Atrust", "-Upostgres", "-EUTF8", "--locale=C", **run_as)
        settings = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": "", "fsync": "off"}
        if (programs.parent / "lib" / "pg_cron.so").exists():
            settings |= {"shared_preload_libraries": "pg_cron", "cron.use_background_workers": "on"}
        with (data / "postgresql.conf").open("a", encoding="utf-8") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (data / "pg_hba.conf").write_text(rules, encoding="utf-8")
        _run(programs / "pg_ctl", "-D", data, "-l", Path(folder, "log"), "-w", "start", **run_as)
        try:
            yield f"postgresql+psycopg://postgres@127.0.0.1:{port}/postgres"
        finally:
            _run(programs / "pg_ctl", "-D", data, "-m", "immediate", "-w", "stop", **run_as)


@contextmanager
def mariadb():
    server, install = _program("mariadbd", "/usr/sbin"), _program("mariadb-install-db")
    initialise = [install, "--no-defaults", "--auth-root-authentication-method=normal", "--skip-test-db"]
    with _mysql_family("mariadb", server, initialise, []) as url:
        yield url


@contextmanager
def mysql():
    server = _program("mysqld", os.environ.get("MEDTREE_MYSQL_BIN", "/opt/medtree-mysql/bin"))
    if "maria" in server.name:
        missing("set MEDTREE_MYSQL_BIN to the folder of MySQL's mysqld; see .ci/install-engines")
    initialise = [server, "--no-defaults", "--initialize-insecure"]
    with _mysql_family("mysql", server, initialise, ["--mysqlx=OFF", "--skip-log-bin"]) as url:
        yield url


@contextmanager
def _mysql_family(scheme, server, initialise, flags):
    _need_module("pymysql")
    with tempfile.TemporaryDirectory(prefix="my-") as folder:
        port, log = free_port(), Path(folder, "log")
        # A server clears its temporary folder on starting, so no two may share one.
        common = [f"--datadir={folder}/data", f"--tmpdir={folder}", "--innodb-flush-log-at-trx-commit=0"]
        common += ["--user=root"] * (getpass.getuser() == "root")
        _run(*initialise, *common)
        flags = [*flags, f"--socket={folder}/s", "--bind-address=127.0.0.1", f"--port={port}", f"--log-error={log}"]
        flags += ["--character-set-server=utf8mb4", "--event-scheduler=ON"]
        url = f"{scheme}+pymysql://root@127.0.0.1:{port}/mysql"
        with subprocess.Popen([server, "--no-defaults", *common, *flags], stderr=subprocess.DEVNULL) as process:
            try:
                while not _answers(url):
                    assert process.poll() is None, log.read_text(encoding="utf-8")
                    time.sleep(0.1)
                yield url
            finally:
                process.kill()


def _answers(url):
    try:
        sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect().close()
    except sqlalchemy.exc.OperationalError:
        return False
    return True


@contextmanager
def spark(master="local[2]"):
    """Yields a SparkSession, which also serves Spark Connect on the port in its settings."""
    _need_module("pyspark")
    _program("java")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with tempfile.TemporaryDirectory(prefix="spark-") as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pandas.*")
        import pyspark
        from pyspark.sql import SparkSession

        os.environ["SPARK_HOME"] = pyspark.__path__[0]
        settings = {
            "spark.master": master,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": f"{folder}/warehouse",
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": str(free_port()),
        }
        session = SparkSession.builder.config(map=settings).getOrCreate()
        try:
            yield session
        finally:
            session.stop()


STARTERS = {"postgresql": postgresql, "mariadb": mariadb, "mysql": mysql, "spark": spark}
