"""The view of any model gives, on every engine, what a row-by-row reading of the model gives."""

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlglot import exp

from medtree_sql import Model
from medtree_sql.scoring import tree_tables, view
from tests.contract.forests import expected, found, random_forest, random_rows
from tests.contract.tables import LEVELS
from tests.servers import engines, on

DISEASES = [*LEVELS, *(f"D{at}" for at in range(60))]
MODELS = {
    "one leaf": lambda: random_forest(0, depth=0),
    "bushy": lambda: random_forest(1, depth=7),
    "classes": lambda: random_forest(2, classes=[*LEVELS, "病" * 40 + "甲", "病" * 40 + "乙"]),
    "depth 100": lambda: random_forest(3, depth=100, chain=True),
    "diseases": lambda: random_forest(4, DISEASES, depth=2, classes=["no", "yes"]),
    "deep diseases": lambda: random_forest(5, DISEASES[:2], depth=6),
}
QUICK = ("classes", "depth 100")
ROWS = random_rows(0, 600, DISEASES[:2] * 20 + DISEASES)


@pytest.fixture(scope="module", params=engines())
def claims(request, new_database):
    database = new_database(request.param)
    database.put(ROWS)
    return database


@pytest.mark.parametrize("name", MODELS)
def test_the_view_and_python_follow_the_model(claims, name):
    model = Model(MODELS[name]())
    view_name = name.replace(" ", "_")
    claims.run(model.to_sql(claims.engine, "claims", view=view_name))
    result = claims.query(f"SELECT * FROM {view_name} ORDER BY id")
    assert found(result) == expected(model.forest, ROWS)
    scores = model.score(ROWS)
    assert list(result.columns) == [*ROWS.columns, *scores.columns]
    np.testing.assert_array_equal(result.filter(like="_p_").astype(float), scores.filter(like="_p_"))


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_case_and_arrays_agree_with_the_model(seed, grouped, classes):
    forest = random_forest(seed, DISEASES[:3] if grouped else None, 3, ["a", "b", "c"] if classes else ())
    for as_arrays, without_sides in ((False, 0), (True, 0), (True, 2)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tree_tables, "_MOST_WITHOUT_SIDES", without_sides)
            patch.setattr(view, "is_large", lambda forest, answer=as_arrays: answer)
            assert found(Model(forest).score(ROWS)) == expected(forest, ROWS)


@pytest.mark.parametrize("name", ["classes", "diseases"])
def test_many_rows_keep_their_order(name):
    rows = pd.concat([ROWS.convert_dtypes()] * 500)
    model = Model(MODELS[name]())
    np.testing.assert_array_equal(model.predict(rows).fillna(""), np.tile(model.predict(ROWS).fillna(""), 500))


@pytest.mark.slow
@on("duckdb", "sqlite", "postgresql", "mariadb", "mysql")
def test_three_thousand_trees(database):
    groups = [f"病{at}" for at in range(3000)]
    forest, rows = random_forest(6, groups, depth=2), random_rows(1, 2000, groups)
    database.put(rows)
    database.run(Model(forest).to_sql(database.engine, "claims", view="scored"))
    assert found(database.query("SELECT * FROM scored ORDER BY id")) == expected(forest, rows)


def _nesting(node):
    below = max(map(_nesting, node.iter_expressions()), default=0)
    return below + isinstance(node, exp.Case | exp.Nullif | exp.Coalesce)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in MODELS]
)
@pytest.mark.parametrize(("dialect", "grammar"), [("mssql", "tsql"), ("oracle", "oracle")])
def test_exports_for_servers_that_cannot_be_run_here(name, dialect, grammar):
    """Parsed as that dialect and run on DuckDB, whose own comparison of text is the binary one asked for."""
    model = Model(MODELS[name]())
    text = model.to_sql(dialect, "claims", view="scored")
    assert "not run on a real server" in text
    parsed = sqlglot.parse_one(text, grammar)
    assert dialect != "mssql" or _nesting(parsed) <= 10
    for collated in list(parsed.find_all(exp.Collate)):
        collated.replace(collated.this)
    for type in parsed.find_all(exp.DataType):
        if type.is_type("float"):  # 64 bits in SQL Server
            type.set("this", exp.DataType.Type.DOUBLE)
    with duckdb.connect() as connection:
        connection.register("claims", ROWS.convert_dtypes())
        connection.execute(parsed.sql("duckdb", copy=False))
        assert found(connection.sql("FROM scored ORDER BY id").df()) == expected(model.forest, ROWS)
