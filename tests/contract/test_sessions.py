"""What the grower asks of a session and a dialect, on every engine, with and without temporary tables."""

from datetime import date, datetime
from hashlib import sha256

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from medtree_sql import MedtreeError
from medtree_sql.db.levels import level_of
from medtree_sql.sql.render import Sql
from tests.contract.tables import LEVELS, accounts, opened
from tests.servers import on


@pytest.fixture(scope="module", params=accounts())
def source(request, new_database):
    engine, account = request.param
    database = new_database(engine)
    database.put(pd.DataFrame({"id": range(len(LEVELS)), "code": LEVELS}))
    with opened(database.reader() if account == "reader" else database.source, "claims") as source:
        assert source.session.can_store == (account == "owner")
        yield source


def test_uploaded_rules_join_and_keep_their_values(source):
    session, d = source.session, source.session.dialect
    blobs = [bytes([0, 1, 127]), bytes([255, 0, 128]) + bytes(50_000) + b"\x07", b"'\\\0"]
    doubles, words = np.array([0.1 + 0.2, np.nan, -1e-300]), np.array([2**62 + 1, 0, -5])
    rules = session.upload({"k": np.arange(3, dtype=np.int32), "x": doubles, "w": words, "b": pa.array(blobs)})
    picks = ", ".join(f"{d.entry(Sql('r.b'), d.integer(Sql(f't.id - t.id + {at}')), 8, 8)} AS b{at}" for at in range(3))
    low = d.entry(Sql("r.b"), Sql("1"), 8, 7)
    select = f"SELECT r.k, r.x, r.w, {picks}, {low} AS low FROM {source.table.sql} t JOIN {rules} r ON r.k = t.id"
    found = session.arrays(Sql(f"SELECT * FROM {session.store(Sql(select))} s ORDER BY k"))
    np.testing.assert_array_equal(found["x"], doubles)
    assert found["w"].tolist() == words.tolist()
    assert [found[f"b{at}"].tolist() for at in range(3)] == [[blob[at] for blob in blobs] for at in range(3)]
    assert found["low"].tolist() == [blob[1] for blob in blobs]


def test_uploaded_levels_match_only_the_same_characters(source):
    session = source.session
    levels = session.upload({"v": LEVELS[::-1], "n": np.arange(len(LEVELS), dtype=np.int32)[::-1].copy()})
    text = session.dialect.text(Sql("t.code"))
    rows = session.rows(Sql(f"SELECT t.id, l.n, {text} FROM {source.table.sql} t JOIN {levels} l ON l.v = {text}"))
    assert sorted(rows) == [(at, at, level) for at, level in enumerate(LEVELS)]


def test_an_empty_result_has_its_columns(source):
    found = source.session.arrays(Sql(f"SELECT id FROM {source.table.sql} t WHERE id < 0"))
    assert found["id"].shape == (0,)


def test_keys_hash_alike(source):
    d = source.session.dialect
    rows = source.session.rows(Sql(f"SELECT id, {d.text_hash(d.text(Sql('code')))} FROM {source.table.sql} t"))
    assert sorted(rows) == [(at, int(sha256(v.encode()).hexdigest()[:8], 16)) for at, v in enumerate(LEVELS)]


def test_integer_text_is_told_alike(source):
    d = source.session.dialect
    texts = {"0": 1, "-12": 1, "9" * 18: 1, "9" * 19: 0, "012": 0, "-0": 0, "1 ": 0, "1\n": 0, "": 0, "1e3": 0}
    tests = (f"CASE WHEN {d.is_integer_text(d.text(d.text_literal(text)))} THEN 1 ELSE 0 END" for text in texts)
    assert source.session.rows(Sql(f"SELECT {', '.join(tests)}")) == [tuple(texts.values())]


def test_doubles_are_written_exactly(source):
    random = np.random.default_rng(1)
    values = [*random.normal(size=100) * 10.0 ** random.integers(-20, 20, 100), *np.round(random.random(100) * 99, 2)]
    literals = (f"{source.session.dialect.double_literal(float(v))} AS c{at}" for at, v in enumerate(values))
    assert source.session.rows(Sql(f"SELECT {', '.join(literals)}")) == [tuple(values)]


def test_a_refused_statement_is_explained(database):
    with opened(database.put(pd.DataFrame({"a": [1]}))) as source, pytest.raises(MedtreeError, match="nowhere"):
        source.session.rows(Sql("SELECT * FROM nowhere"))


def test_column_types(database):
    moment = datetime(1969, 12, 31, 23, 59, 58, 250000)
    values = {"n": 7, "whole": 12, "money": 6.1, "single": 0.5, "fixed": "ab", "flag": True, "day": date(2024, 2, 29)}
    types = {"whole": "DECIMAL(9,0)", "money": "DECIMAL(3,1)", "single": "FLOAT", "fixed": "CHAR(2)"}
    with opened(database.put(pd.DataFrame([values | {"moment": moment}]), types=types)) as source:
        d, columns = source.session.dialect, source.table.columns
        assert [c.type for c in columns] == ["integer", "integer", "real", "real", "text", "boolean", "date", "date"]
        codes = ", ".join(d.code(d.ident(c.name), c.type) for c in columns)
        (row,) = source.session.rows(Sql(f"SELECT {codes}, {d.seconds(d.ident('moment'))} FROM {source.table.sql}"))
    levels = [level_of(value, column) for value, column in zip(row, columns, strict=False)]
    assert levels == ["7", "12", "6.1", "0.5", "ab", "true", "2024-02-29", str(moment)]
    assert row[-1] == -1.75


@on("postgresql", "mariadb", "mysql", "sqlite")
def test_a_bit_is_a_boolean(database):
    one = "1" if database.engine == "sqlite" else "b'1'"
    database.run("CREATE TABLE claims (b BIT(1))", f"INSERT INTO claims VALUES ({one})")
    for options in ({}, {"copy": True}):
        with opened(database.source, **options) as source:
            assert source.table.column("b").type == "boolean"
            flag = source.session.dialect.flag(Sql("b"))
            assert source.session.rows(Sql(f"SELECT {flag} FROM {source.table.sql}")) == [(1,)]


@on("mariadb", "mysql", "sqlite")
def test_a_boolean_column_holding_other_numbers_is_an_integer(database):
    with opened(database.put(pd.DataFrame({"state": [0, 1, 2]}), types={"state": "BOOLEAN"})) as source:
        assert source.table.column("state").type == "integer"


@on("sqlite")
def test_sqlite_columns_are_typed_by_their_values(database):
    database.run(
        "CREATE TABLE t (n INTEGER, blank INTEGER, day DATE, stray REAL)",
        "INSERT INTO t VALUES (1, 1, 20240101, 1), (2.5, '', 20240102, 'n/a')",
        "CREATE VIEW v AS SELECT n, blank, day, day + 1 AS later, 'x' || n AS word FROM t",
    )
    with opened(database.source, "v") as source:
        assert [column.type for column in source.table.columns] == ["real", "real", "integer", "integer", "text"]
        assert source.session.rows(Sql(f"SELECT {source.session.dialect.number(Sql('blank'))} FROM v"))[1] == (None,)
    with pytest.raises(MedtreeError, match="'stray' holds the text 'n/a'"), opened(database.source, "t"):
        pass


def test_an_unknown_table_suggests_the_nearest(database):
    database.put(pd.DataFrame({"a": [1]}))
    with pytest.raises(MedtreeError, match="Did you mean 'claims'"), opened(database.source, "claim"):
        pass
