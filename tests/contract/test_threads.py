"""A failure in one of a session's threads stops the others' statements, and is the one that is reported."""

import threading

import pandas as pd
import pytest

from medtree_sql import fit
from medtree_sql.columns import ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.db.source import open_source
from medtree_sql.errors import DatabaseError
from medtree_sql.sql.render import Sql
from tests.learning.oracle import FEATURES, random_table

ENDLESS = Sql("SELECT SUM(hash(range)) FROM range(1000000000000000)")


@pytest.fixture
def session():
    with open_source(pd.DataFrame({"x": [1]}), None, SourceOptions(threads=2), ColumnHints()) as source:
        yield source.session
        assert source.session.rows(Sql("SELECT 1")) == [(1,)]


def endless(session, *_):
    return session.rows(ENDLESS)


def refused(session, *_):
    return session.rows(Sql("SELECT no_such_column"))


def interrupt():
    raise KeyboardInterrupt


def test_ctrl_c_stops_a_watched_thread_and_its_helpers(session):
    with pytest.raises(KeyboardInterrupt):
        session.watched(lambda: session.side_by_side(endless, endless), interrupt)
    with pytest.raises(KeyboardInterrupt):
        session.watched(lambda: session.overlapped(endless, 3), interrupt)


def test_a_failure_stops_the_step_beside_it(session):
    with pytest.raises(DatabaseError, match="no_such_column"):
        session.side_by_side(refused, endless)
    with pytest.raises(DatabaseError, match="no_such_column"):
        session.side_by_side(lambda own: own.overlapped(refused, 2), endless)
    with pytest.raises(DatabaseError, match="no_such_column"):
        session.side_by_side(lambda own: None, refused)


def test_progress_is_reported_to_the_calling_thread():
    heard = []
    options = {"target": "y", "features": FEATURES, "threads": 2}
    fit(random_table(1), progress=lambda step, _: heard.append((step, threading.get_ident())), **options)
    assert heard[:2] == [(step, threading.get_ident()) for step in ("Reading the table", "Growing level 1")]
    assert {thread for _, thread in heard} == {threading.get_ident()}
