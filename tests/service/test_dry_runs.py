"""A dry run's script, given to the database's own client as a DBA would."""

import shutil
import subprocess
from contextlib import closing

import pytest
import sqlalchemy

import medtree_sql
from tests.servers import on
from tests.service.funds import (
    claims,
    hostile_fund,
    job_file,
    live_version,
    published,
    standards,
    with_registry_slowly,
)
from tests.support import medtree, missing


def run_script(database, script):
    if database.engine in ("duckdb", "sqlite"):
        with closing(database.connect()) as connection:
            (connection.execute if database.engine == "duckdb" else connection.executescript)(script)
        return
    url = sqlalchemy.make_url(database.source)
    if database.engine == "postgresql":
        command = ["psql", "-X", "-vON_ERROR_STOP=1", f"-h{url.host}", f"-p{url.port}", f"-U{url.username}"]
    else:
        command = ["mariadb", "--no-defaults", f"-h{url.host}", f"-P{url.port}", f"-u{url.username}"]
    if not shutil.which(command[0]):
        missing(f"the client {command[0]} is not installed")
    done = subprocess.run([*command, url.database], input=script.encode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())


@with_registry_slowly
def test_scripts_do_what_the_commands_would(database, tmp_path):
    source = database.put(claims())
    for version in (1, 2):
        standards(version).save(model := tmp_path / "model.json")
        script = medtree("publish", model, "--db", source, "--table", "claims", "--name", "limits", "--dry-run").stdout
        assert len(medtree_sql.models(source)) == version - 1
        run_script(database, script)
        assert live_version(database) == version
    medtree("rollback", "limits", "--db", source, "--dry-run", "-o", tmp_path / "back.sql")
    assert live_version(database) == 2
    run_script(database, (tmp_path / "back.sql").read_text(encoding="utf-8"))
    assert live_version(database) == 1
    assert medtree_sql.publish(standards(3), source, name="limits").previous == 1


@with_registry_slowly
def test_a_stale_script_fails_and_changes_nothing(database):
    source = published(database, 1)
    stale = medtree_sql.publish(standards(2), source, name="limits", dry_run=True).sql
    medtree_sql.publish(standards(3), source, name="limits")
    with pytest.raises(Exception, match=r"(?i)duplicate|unique"):
        run_script(database, stale)
    assert live_version(database) == 2
    assert medtree_sql.load_registered("limits", source).forest == standards(3).forest


@with_registry_slowly
def test_scripts_keep_text_as_text(database):
    table, name, model = hostile_fund(database)
    run_script(database, medtree_sql.publish(model, database.source, table, name, dry_run=True).sql)
    rows = database.query(f"SELECT payment, medtree_prediction FROM {database.ident(name)}")
    assert list(rows.payment) == pytest.approx(list(rows.medtree_prediction))
    assert medtree_sql.load_registered(name, database.source).forest == model.forest


@pytest.mark.slow
@on("mariadb", "mysql")
def test_the_script_of_an_event(database, tmp_path):
    table, name, model = hostile_fund(database)
    medtree_sql.publish(model, database.source, table, name)
    job = job_file(
        tmp_path, database.source, name, table=table, score={"key": "i'd"}, schedule={"score": "daily 02:00"}
    )
    script = medtree("schedule", job, "--dry-run").stdout
    assert medtree_sql.scheduled(job).empty
    run_script(database, script)
    assert list(medtree_sql.scheduled(job).name) == [name]
    assert medtree_sql.run(job).rows_scored == 260
    assert medtree_sql.unschedule(job)
