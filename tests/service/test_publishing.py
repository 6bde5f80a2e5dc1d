"""Publishing, rolling back and listing, on each engine that keeps a registry."""

import json
from datetime import date
from importlib.resources import files
from pathlib import Path

import duckdb
import pandas as pd
import pytest
import sqlalchemy

import medtree_sql
from medtree_sql import MedtreeError
from medtree_sql.registry import records, schema
from tests.databases import PASSWORD
from tests.servers import on
from tests.service.funds import (
    claims,
    hostile_fund,
    job_file,
    live_version,
    published,
    standards,
    statuses,
    with_registry,
    with_registry_slowly,
)
from tests.support import medtree


@with_registry
def test_versions_go_live_and_roll_back_in_order(database):
    source = published(database, 1, 2, 3)
    assert (live_version(database), statuses(source)) == (3, ["retired", "retired", "live"])
    assert not medtree_sql.publish(standards(3), source, name="limits").changed
    assert medtree_sql.rollback("limits", source).version == live_version(database) == 2
    assert medtree_sql.rollback("limits", source).version == live_version(database) == 1
    with pytest.raises(MedtreeError, match="nothing to roll back to"):
        medtree_sql.rollback("limits", source)
    assert medtree_sql.publish("limits@3", source).previous == 1
    assert medtree_sql.rollback("limits", source).version == 1
    history = medtree_sql.history(source)["publications"]
    assert list(history.version) == [1, 2, 3, 2, 1, 3, 1]
    assert abs(history.published_at.max() - pd.Timestamp.now("UTC").tz_localize(None)) < pd.Timedelta(minutes=20)


@with_registry_slowly
def test_plain_tables_give_each_row_its_rule_and_limit(database, monkeypatch):
    monkeypatch.setattr(records, "_BATCH", 700)
    source = published(database, 1, 2)
    joined = database.query(
        "SELECT v.medtree_limit, g.upper_limit, g.rule FROM limits v JOIN medtree_groups g ON g.name = 'limits' "
        "AND g.version = v.medtree_version AND g.group_value = v.medtree_group AND g.leaf = v.medtree_leaf"
    )
    assert len(joined) == 600
    assert list(joined.medtree_limit) == list(joined.upper_limit)
    assert set(joined.rule) == set(standards(2).leaves.rule)
    stored = database.query("SELECT * FROM medtree_models WHERE version = 1").iloc[0]
    assert (stored.kind, stored.rows_used, json.loads(stored.options)["by"]) == ("standards", 600, "disease")
    assert json.loads(stored.metrics)["riv"] == standards(1).forest.study.totals.riv
    assert medtree_sql.load_registered("limits@1", source).forest == standards(1).forest


@with_registry_slowly
def test_what_medtree_did_not_create_is_left_alone(database):
    source = published(database, 1)
    database.run("CREATE VIEW copied AS SELECT * FROM limits", "DROP VIEW copied", "DROP VIEW limits")
    database.run("CREATE VIEW limits AS SELECT id, 1 AS medtree_version FROM claims")
    for name in ("claims", "limits"):
        with pytest.raises(MedtreeError, match="did not publish"):
            medtree_sql.publish(standards(2), source, "claims", name)
    assert database.query("SELECT * FROM limits").shape == (600, 2)
    assert database.query("SELECT * FROM claims").shape == claims().shape
    assert len(medtree_sql.models(source)) == 1


@on("duckdb", "sqlite")
def test_a_name_in_another_case_cannot_take_a_view_over(database):
    source = published(database, 1)
    with pytest.raises(MedtreeError, match="did not publish"):
        medtree_sql.publish(standards(2), source, "claims", "LIMITS")


@with_registry_slowly
def test_dependent_views_survive_new_columns_and_new_outputs(database):
    source = database.put(claims())
    plain = medtree_sql.fit(claims(), target="payment", features="surgery", cv=0)
    medtree_sql.publish(plain, source, "claims", "limits")
    before = list(database.query("SELECT * FROM limits").columns)
    database.run("CREATE VIEW mine AS SELECT id, medtree_version, medtree_limit FROM limits")
    database.run("ALTER TABLE claims ADD COLUMN added INTEGER")
    medtree_sql.publish(standards(1), source, name="limits")
    assert list(database.query("SELECT * FROM limits").columns) == [*before, "added"]
    assert database.query("SELECT * FROM mine WHERE medtree_version = 2").medtree_limit.notna().sum() == 600
    medtree_sql.rollback("limits", source)
    assert database.query("SELECT * FROM mine WHERE medtree_version = 1").medtree_limit.isna().sum() == 600


@with_registry_slowly
def test_a_classifier_may_gain_and_lose_classes(database, tmp_path):
    frame = claims().assign(kind=lambda f: f.ward.map({"A": "a", "B": "b", "C": "a much longer class"}))
    source = database.put(frame)
    job = job_file(tmp_path, source, score={"key": "id"})
    for shift, rows in ((1000, frame[frame.ward != "C"]), (2000, frame[frame.ward != "A"])):
        medtree_sql.publish(medtree_sql.fit(rows, target="kind", features="ward", cv=0), source, "claims", "limits")
        medtree_sql.run(job)
        database.append(frame.assign(id=frame.id + shift)[frame.ward == "C"])
    view = database.query("SELECT * FROM limits WHERE ward = 'C'")
    assert view.medtree_p_a.isna().all()
    assert set(view["medtree_p_a much longer class"]) == {1}
    scored = database.query("SELECT medtree_prediction FROM limits_scored WHERE medtree_version = 2")
    assert set(scored.medtree_prediction) == {"a much longer class"}
    with pytest.raises(MedtreeError, match="another name"):
        medtree_sql.publish(standards(1), source, name="limits")


@on("postgresql", "mariadb", "mysql")
def test_grants_and_security_settings_survive(database):
    source = published(database, 1)
    reader = database.reader()
    if database.engine == "postgresql":
        database.run("ALTER VIEW limits SET (security_barrier = true)")
        setting, expected = "SELECT reloptions[1] FROM pg_class WHERE relname = 'limits'", "security_barrier=true"
    else:
        user = sqlalchemy.make_url(reader).username
        database.run(f"REVOKE SELECT ON {database.name}.* FROM {user}")
        database.run(*(f"GRANT SELECT ON {name} TO {user}" for name in ("limits", "claims")))
        where = "FROM information_schema.views WHERE table_schema = DATABASE()"
        definition = database.query(f"SELECT view_definition {where}").iloc[0, 0]
        database.run(f"ALTER SQL SECURITY INVOKER VIEW limits AS {definition}")
        setting, expected = f"SELECT security_type {where}", "INVOKER"
    medtree_sql.publish(standards(2), source, name="limits")
    assert database.query(setting).iloc[0, 0] == expected
    database.source = reader
    assert set(database.query("SELECT medtree_version FROM limits").medtree_version) == {2}


@on("postgresql", "mariadb")
def test_a_reader_can_list_and_rehearse_but_not_publish(database, tmp_path):
    source = published(database, 1)
    reader = database.reader()
    standards(2).save(model := tmp_path / "model.json")
    command = ["publish", model, "--db", reader, "--table", "claims", "--name", "other"]
    outputs = [medtree("models", "--db", reader), medtree(*command, "--dry-run"), medtree(*command, status=1)]
    assert "live" in outputs[0].output
    assert "CREATE VIEW" in outputs[1].stdout
    assert "Ask the administrator" in outputs[2].output
    assert not any(PASSWORD in result.output for result in outputs)
    assert len(medtree_sql.models(source)) == 1


@with_registry_slowly
def test_a_refused_publish_leaves_nothing(database):
    source = database.put(claims().drop(columns="surgery"))
    database.put(claims().assign(disease="other"), "strangers")
    with pytest.raises(MedtreeError, match="surgery"):
        medtree_sql.publish(standards(1), source, "claims", "limits")
    with pytest.raises(MedtreeError, match="would price nothing"):
        medtree_sql.publish(standards(1), source, "strangers", "limits")
    with pytest.raises(Exception, match="medtree_alembic_version"):
        database.query("SELECT * FROM medtree_alembic_version")


@with_registry_slowly
def test_a_column_dropped_after_publishing(database, tmp_path):
    source = published(database, 1)
    job = job_file(tmp_path, source, score={"key": "id"})

    def drop(column):
        if database.engine == "postgresql":
            database.run(f"ALTER TABLE claims DROP COLUMN {column} CASCADE")
        else:
            kept = ", ".join(database.query("SELECT * FROM claims").columns.drop(column))
            database.run(f"CREATE TABLE kept AS SELECT {kept} FROM claims", "DROP TABLE claims")
            database.run("CREATE TABLE claims AS SELECT * FROM kept", "DROP TABLE kept")

    drop("note")
    assert "medtree publish limits" in medtree("run", job, status=1).output
    medtree("publish", "limits", "--db", source)
    assert medtree_sql.run(job).rows_scored == 600
    drop("surgery")
    medtree("run", job, status=1)
    assert "surgery" in medtree("publish", "limits", "--db", source, status=1).output
    assert list(medtree_sql.history(source)["runs"].outcome) == ["failed", "ok", "failed"]
    assert len(database.query("SELECT * FROM limits_scored")) == 600


@with_registry_slowly
def test_a_newer_registry_is_refused_untouched(database, tmp_path):
    source = published(database, 1, 2)
    database.run("UPDATE medtree_alembic_version SET version_num = '9999'")
    standards(3).save(model := tmp_path / "model.json")
    job = job_file(tmp_path, source, score={"key": "id"}, schedule={"score": "hourly"})
    commands = [
        ["publish", model, "--name", "limits"],
        ["rollback", "limits"],
        ["models"],
        ["diff", "limits", "limits"],
    ]
    for command in [*([*command, "--db", source] for command in commands), ["run", job], ["schedule", job]]:
        assert "newer release" in medtree(*command, status=1).output
    counts = [len(database.query(f"SELECT * FROM medtree_{table}")) for table in ("models", "publications", "runs")]
    assert counts == [2, 2, 0]
    assert set(database.query("SELECT * FROM limits").medtree_version) == {2}


@on("sqlite")
def test_newer_and_edited_models_are_refused(database, tmp_path):
    source = published(database, 1, 2)
    standards(3).save(model := tmp_path / "model.json")
    model.write_text(json.dumps(json.loads(model.read_bytes()) | {"format_version": 99}), encoding="utf-8")
    assert "newer release" in medtree("publish", model, "--db", source, "--name", "limits", status=1).output
    database.run("UPDATE medtree_model_parts SET body = replace(body, 'heart', 'liver') WHERE version = 1")
    with pytest.raises(MedtreeError, match="was changed after"):
        medtree_sql.rollback("limits", source)
    assert live_version(database) == 2


@on("sqlite")
def test_the_users_own_tables_are_not_taken_for_a_registry(database):
    database.run("CREATE TABLE alembic_version (version_num TEXT)", "INSERT INTO alembic_version VALUES ('theirs')")
    source = published(database, 1)
    assert list(database.query("SELECT * FROM alembic_version").version_num) == ["theirs"]
    database.run("DROP TABLE medtree_alembic_version")
    with pytest.raises(MedtreeError, match="If it is your own"):
        medtree_sql.publish(standards(2), source, "claims", "other")


@with_registry
def test_hostile_names_and_levels_stay_text(database, tmp_path):
    table, name, model = hostile_fund(database)
    medtree_sql.publish(model, database.source, table, name)
    job = job_file(tmp_path, database.source, name, table=table, score={"key": ["i'd"]}, drift={"max_unseen": 0.0})
    outcome = medtree_sql.run(job)
    assert (outcome.status, outcome.rows_scored) == ("ok", 260)
    rows = database.query(f"SELECT payment, medtree_prediction FROM {database.ident(name)}")
    assert list(rows.payment) == pytest.approx(list(rows.medtree_prediction))
    assert set(database.query("SELECT * FROM medtree_groups").rule) == set(model.leaves.rule)
    assert medtree_sql.load_registered(name, database.source).forest == model.forest
    assert medtree_sql.diff(name, model, db=database.source, table=table).impact["changed_group"] == 0


@on("postgresql")
@pytest.mark.parametrize("name", ["限" * 22, "limits@2", "medtree_runs", "a\nb", "a.b.c", " limits", "a..b", "a\0b"])
def test_names_that_would_be_misread_are_refused(database, name):
    with pytest.raises(MedtreeError, match=r"[Nn]ame|NUL"):
        medtree_sql.publish(standards(1), database.put(claims(50)), "claims", name)


@on("duckdb", "postgresql")
def test_a_view_in_another_schema(database, tmp_path):
    database.run("CREATE SCHEMA fund")
    source = published(database, 1, 2, name="fund.limits")
    assert medtree_sql.run(job_file(tmp_path, source, "fund.limits", score={"key": "id"})).rows_scored == 600
    assert set(database.query("SELECT * FROM fund.limits_scored").medtree_version) == {2}


@on("duckdb")
def test_open_connections_and_renamed_files(database, tmp_path):
    source = database.put(claims())
    with duckdb.connect(source) as connection:
        medtree_sql.publish(standards(1), connection, "claims", "limits")
        assert connection.sql("SELECT DISTINCT medtree_version FROM limits").fetchall() == [(1,)]
    engine = sqlalchemy.create_engine(f"duckdb:///{source}")
    medtree_sql.publish(standards(2), engine, name="limits")
    engine.dispose()
    database.source = str(Path(source).rename(tmp_path / "renamed.duckdb"))
    assert live_version(database) == 2


@on("spark")
def test_spark_keeps_its_registry_elsewhere(database, tmp_path):
    spark, registry = database.put(claims(200)), str(tmp_path / "registry.sqlite")
    with pytest.raises(MedtreeError, match="registry"):
        medtree_sql.publish(standards(1), spark, "claims", "limits")
    for version in (1, 2):
        medtree_sql.publish(standards(version), spark, "claims", "limits", registry=registry)
    with pytest.raises(MedtreeError, match="did not publish"):
        medtree_sql.publish(standards(1), spark, "claims", "claims", registry=registry)
    assert "-- 2. In Spark" in medtree_sql.rollback("limits", spark, registry=registry, dry_run=True).sql
    medtree_sql.rollback("limits", spark, registry=registry)
    assert set(database.query("SELECT medtree_version FROM limits").medtree_version) == {1}
    assert statuses(registry) == ["live", "retired"]

    def stop_before_confirming(connection, cursor, statement, *_):
        if statement.startswith("UPDATE medtree_publications"):
            raise KeyboardInterrupt

    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", stop_before_confirming)
    try:
        with pytest.raises(KeyboardInterrupt):
            medtree_sql.publish("limits@2", spark, registry=registry)
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", stop_before_confirming)
    assert statuses(registry) == ["live", "unconfirmed"]
    assert not medtree_sql.publish("limits@2", spark, registry=registry).changed
    assert statuses(registry) == ["retired", "live"]

    table, name = f"{database.name}.claims", f"{database.name}.nightly"
    medtree_sql.publish(standards(1), database.connect_url, table, name, registry=registry)
    job = job_file(tmp_path, database.connect_url, name, table=table, registry=registry, score={"key": "id"})
    assert medtree_sql.run(job).rows_scored == 200
    database.append(claims(5, first_id=900))
    assert medtree_sql.run(job).rows_scored == 5


def test_the_known_revisions_are_those_in_migrations():
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(str(files("medtree_sql.migrations")))
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == schema.REVISIONS


@with_registry_slowly
@pytest.mark.parametrize("by", [True, date(2024, 1, 31), 7])
def test_deep_trees_and_groups_that_are_not_text(database, tmp_path, by):
    frame = pd.DataFrame({"id": range(60), "x": range(60), "period": by, "y": [10.0, 20.0] * 30})
    source = database.put(frame)
    deep = {"max_depth": None, "min_samples_leaf": 1, "min_samples_split": 2, "cv": 0}
    model = medtree_sql.fit(source, "claims", target="y", features="x", by="period", **deep)
    medtree_sql.publish(model, source, "claims", "limits")
    assert (
        medtree_sql.run(job_file(tmp_path, source, score={"key": "id"}, drift={"max_group_shift": 0.0})).status == "ok"
    )
    joined = database.query(
        "SELECT g.prediction FROM limits_scored s JOIN medtree_groups g "
        "ON g.group_value = s.medtree_group AND g.leaf = s.medtree_leaf ORDER BY s.id"
    )
    assert list(joined.prediction) == list(frame.y)
    assert medtree_sql.diff(model, model, source, "claims").impact["new_money"] == 900


@on("sqlite")
def test_a_row_that_id3_keeps_at_a_node_has_a_rule_too(database):
    model = medtree_sql.fit(claims(), target="surgery", features="ward", algorithm="id3", cv=0)
    source = database.put(claims(3).assign(ward=["A", "new", None]))
    medtree_sql.publish(model, source, "claims", "limits")
    rows = database.query("SELECT * FROM limits v JOIN medtree_groups g ON g.leaf = v.medtree_leaf ORDER BY id")
    assert list(rows.predicted_class) == list(rows.medtree_prediction)
    assert ["missing or new" in rule for rule in rows.rule] == [False, True, True]
