"""An empty database on each engine, filled and queried without the product's help."""

import sqlite3
from contextlib import closing
from datetime import date
from typing import ClassVar
from uuid import uuid4

import duckdb
import pandas as pd
import sqlalchemy

PASSWORD = "s3cr3t-Pw"
_KINDS = {"integer": "BIGINT", "boolean": "BOOLEAN", "date": "DATE", "datetime": "TIMESTAMP", "datetime64": "TIMESTAMP"}
_KINDS |= {"floating": "DOUBLE", "mixed-integer-float": "DOUBLE", "integer-na": "BIGINT"}


class Database:
    """`source` goes to the product. No connection stays open between calls."""

    engine: str
    quote = '"'
    marker = "?"
    spelling: ClassVar[dict[str, str]] = {}

    def put(self, frame, name="claims", types=None):
        """Make a table of the frame, with NaN as NULL; `types` gives SQL types by column. Returns the source."""
        kinds = {c: _KINDS.get(pd.api.types.infer_dtype(frame[c].dropna()), "TEXT") for c in frame} | (types or {})
        columns = (f"{self.ident(column)} {self.spelling.get(kinds[column], kinds[column])}" for column in frame)
        self.run(f"CREATE TABLE {self.path(name)} ({', '.join(columns)})")
        self.append(frame, name)
        return self.source

    def append(self, frame, name="claims"):
        statement = f"INSERT INTO {self.path(name)} VALUES ({', '.join([self.marker] * frame.shape[1])})"
        with closing(self.connect()) as connection:
            connection.cursor().executemany(statement, self._plain_rows(frame))
            connection.commit()

    def run(self, *statements):
        with closing(self.connect()) as connection:
            for statement in statements:
                connection.cursor().execute(statement)
                connection.commit()

    def query(self, select):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(select)
            return pd.DataFrame(list(cursor.fetchall()), columns=[column[0] for column in cursor.description])

    def ident(self, name):
        return self.quote + name.replace(self.quote, self.quote * 2) + self.quote

    def path(self, name):
        return ".".join(map(self.ident, name.split(".")))

    def _plain_rows(self, frame):
        return list(frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None))


class DuckDB(Database):
    engine = "duckdb"

    def __init__(self, folder):
        self.source = str(folder / "warehouse.duckdb")
        self.connect().close()

    def connect(self):
        return duckdb.connect(self.source)

    def append(self, frame, name="claims"):
        with self.connect() as connection:
            connection.register("appended", frame)
            connection.execute(f"INSERT INTO {self.path(name)} SELECT * FROM appended")


class SQLite(Database):
    engine = "sqlite"

    def __init__(self, folder):
        self.source = str(folder / "warehouse.sqlite")
        self.run("VACUUM")

    def connect(self):
        return sqlite3.connect(self.source)

    def _plain_rows(self, frame):
        return [[str(cell) if isinstance(cell, date) else cell for cell in row] for row in super()._plain_rows(frame)]


class Server(Database):
    marker = "%s"

    def __init__(self, admin):
        self.admin, self.name = admin, f"db_{uuid4().hex[:10]}"
        self.source = admin
        self.run(f"CREATE DATABASE {self.name}")
        self.source = sqlalchemy.make_url(admin).set(database=self.name).render_as_string()

    def connect(self):
        engine = sqlalchemy.create_engine(self.source, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT")
        return engine.raw_connection()

    def reader(self):
        """The URL, with PASSWORD, of an account that may SELECT from today's tables and do nothing else."""
        user = f"reader_{uuid4().hex[:8]}"
        self.run(*(statement.format(user=user, password=PASSWORD, db=self.name) for statement in self.grants))
        url = sqlalchemy.make_url(self.source).set(username=user, password=PASSWORD)
        return url.render_as_string(hide_password=False)


class PostgreSQL(Server):
    engine = "postgresql"
    spelling: ClassVar = {"DOUBLE": "DOUBLE PRECISION", "FLOAT": "REAL"}
    grants = (
        "CREATE USER {user} PASSWORD '{password}'",
        "REVOKE TEMPORARY ON DATABASE {db} FROM PUBLIC",
        "GRANT SELECT ON ALL TABLES IN SCHEMA public TO {user}",
    )

    def append(self, frame, name="claims"):
        with (
            closing(self.connect()) as connection,
            connection.cursor().copy(f"COPY {self.path(name)} FROM STDIN") as to,
        ):
            for row in self._plain_rows(frame):
                to.write_row(row)


class MariaDB(Server):
    engine = "mariadb"
    quote = "`"
    spelling: ClassVar = {"TEXT": "VARCHAR(255)", "TIMESTAMP": "DATETIME(6)"}
    grants = ("CREATE USER {user} IDENTIFIED BY '{password}'", "GRANT SELECT ON {db}.* TO {user}")


class MySQL(MariaDB):
    engine = "mysql"


class Spark(Database):
    engine = "spark"
    quote = "`"
    spelling: ClassVar = {"TEXT": "STRING", "TIMESTAMP": "TIMESTAMP_NTZ"}

    def __init__(self, session):
        self.source, self.name = session.newSession(), f"db_{uuid4().hex[:10]}"
        self.connect_url = f"sc://127.0.0.1:{session.conf.get('spark.connect.grpc.binding.port')}"
        self.run(f"CREATE DATABASE {self.name}", f"USE {self.name}")

    def append(self, frame, name="claims"):
        import pyarrow as pa

        rows = self.source.createDataFrame(pa.Table.from_pandas(frame, preserve_index=False))
        rows.write.insertInto(self.path(name))

    def run(self, *statements):
        for statement in statements:
            self.source.sql(statement)

    def query(self, select):
        result = self.source.sql(select)
        return pd.DataFrame(result.collect(), columns=result.columns)


DATABASES = {kind.engine: kind for kind in (DuckDB, SQLite, PostgreSQL, MariaDB, MySQL, Spark)}
