"""Real pg_cron jobs and events; and the entries for a computer's scheduler, which are checked but never installed."""

import re
import shutil
import subprocess
import sys
import time
from copy import copy
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest
import sqlalchemy
from hypothesis import given
from hypothesis import strategies as st

import medtree_sql
from medtree_sql.jobs import entries
from medtree_sql.jobs.timing import Timing
from tests.databases import PASSWORD
from tests.servers import on
from tests.service.funds import STUDY, claims, hostile_fund, job_file, published, standards
from tests.support import medtree, missing

TIMINGS = ["every minute", "every 15 minutes", "hourly", "daily 2:05", "weekly sun 23:59", "monthly 28 03:00"]
TIMINGS += ["quarterly 1 03:00", "yearly 02-15 00:00"]
AWKWARD = "it's \"50% $HOME `id` \\% a\\\\b; & <限>"
SCORING = {"score": {"key": "id"}, "schedule": {"score": "every minute", "cron_database": "postgres"}}


def with_scheduler(database):
    """On PostgreSQL, the database that holds pg_cron."""
    if database.engine != "postgresql":
        return database
    home = copy(database)
    home.source, home.name = database.admin, "postgres"
    if home.query("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_cron'").empty:
        missing("pg_cron is not installed; see .ci/install-engines")
    home.run("CREATE EXTENSION IF NOT EXISTS pg_cron")
    return home


def hurry(database, job):
    """An event can run every second, unlike pg_cron."""
    if database.engine != "postgresql":
        database.run(f"ALTER EVENT {medtree_sql.scheduled(job).job[0]} ON SCHEDULE EVERY 1 SECOND")


def eventually(condition):
    for _ in range(750):
        if condition():
            return
        time.sleep(0.2)
    pytest.fail("the scheduler did not do its work")


@pytest.mark.parametrize(
    "database",
    ["mariadb", *(pytest.param(engine, marks=pytest.mark.slow) for engine in ("mysql", "postgresql"))],
    indirect=True,
)
def test_the_database_scores_new_claims_by_itself(database, tmp_path):
    with_scheduler(database)
    source = database.put(claims(100, first_id=500))
    medtree_sql.publish(standards(1), source, "claims", "limits")
    job = job_file(tmp_path, source, **SCORING)
    medtree("schedule", job)
    database.append(claims(10, first_id=700))
    hurry(database, job)

    def counts():
        return (
            database.query("SELECT * FROM limits_scored").groupby("medtree_version").id.agg(list).map(sorted).to_dict()
        )

    first = [*range(500, 600), *range(700, 710)]
    eventually(lambda: counts() == {1: first})
    medtree_sql.publish(standards(2), source, name="limits")
    database.append(late := claims(20, seed=3))
    eventually(lambda: counts() == {1: first, 2: list(range(1, 21))})
    limits = database.query("SELECT medtree_limit FROM limits_scored WHERE id <= 20 ORDER BY id").medtree_limit
    assert list(limits) == pytest.approx(list(standards(2).score(late).medtree_limit))
    runs = medtree_sql.history(source)["runs"]
    assert (set(runs.outcome), runs.rows_scored.sum()) == ({"ok"}, 130)
    assert medtree_sql.scheduled(job).last_run.notna().all()
    medtree("schedule", job, "--remove")
    assert medtree_sql.scheduled(job).empty


@on("mariadb", "mysql")
def test_an_event_takes_hostile_names_and_records_its_failures(database, tmp_path):
    table, name, model = hostile_fund(database)
    medtree_sql.publish(model, database.source, table, name)
    job = job_file(tmp_path, database.source, name, table=table, **SCORING | {"score": {"key": "i'd"}})
    medtree_sql.schedule(job)
    hurry(database, job)
    eventually(lambda: len(database.query(f"SELECT * FROM {database.ident(name + '_scored')}")) == 260)
    database.run(f"ALTER TABLE {database.ident(table)} DROP COLUMN disease")
    eventually(lambda: re.search("disease|invalid", str(medtree_sql.scheduled(job).problem[0])))
    assert medtree_sql.unschedule(job)
    assert not medtree_sql.unschedule(job)


@on("postgresql")
def test_pg_cron_in_the_jobs_own_database(database, tmp_path):
    home = with_scheduler(database)
    table, name, model = hostile_fund(home)
    medtree_sql.publish(model, home.source, table, name)
    job = job_file(tmp_path, home.source, name, table=table, score={"key": "i'd"}, schedule={"score": "daily 02:30"})
    for _ in range(2):
        installed = medtree_sql.schedule(job).database_job
    ((timing, command),) = home.query(f"SELECT schedule, command FROM cron.job WHERE jobname = '{installed}'").values
    first = Timing.parse("daily 02:30").next_after(datetime.now()).astimezone(UTC)
    assert timing == f"{first.minute} {first.hour} * * *"
    assert installed in medtree("schedule", job, "--list").output
    assert medtree_sql.unschedule(job)
    home.run(command, command)
    assert list(medtree_sql.history(home.source)["runs"].rows_scored.sort_values()) == [0, 260]


@on("postgresql")
def test_without_pg_cron_nothing_is_half_installed(database, tmp_path):
    source = published(database, 1)
    job = job_file(tmp_path, source, score={"key": "id"}, schedule={"score": "hourly"})
    assert "in_database = false" in medtree("schedule", job, status=1).output
    assert database.query("SELECT * FROM medtree_scored_tables").empty
    assert "cron.schedule" in medtree("schedule", job, "--dry-run").stdout


@on("mariadb")
def test_an_event_scheduler_that_is_off(database, tmp_path):
    job = job_file(tmp_path, published(database, 1), **SCORING)
    database.run("SET GLOBAL event_scheduler = OFF")
    try:
        assert "event_scheduler = ON" in medtree("schedule", job, status=1).output
    finally:
        database.run("SET GLOBAL event_scheduler = ON")


@on("postgresql")
def test_entries_hold_no_password(database, tmp_path):
    published(database, 1)
    reader = database.reader()
    assert sqlalchemy.make_url(reader).password == PASSWORD
    timings = {"score": "hourly", "refit": "monthly 1 03:00", "in_database": False}
    job = job_file(tmp_path, reader, standards=STUDY, score={"key": "id"}, schedule=timings)
    output = medtree("schedule", job).output
    files = {path.name: path.read_text("utf-16" if path.suffix == ".xml" else "utf-8") for path in tmp_path.glob("*/*")}
    assert len(files) == 8
    assert not any(PASSWORD in text for text in [output, *files.values()])
    assert sum("--only" in text for text in files.values()) == 3


def as_cron_runs(entry):
    """The command of a crontab line: cron ends it at a bare %, and drops the backslash before a % or a backslash."""
    command = entry.splitlines()[-1].split(" ", 5)[5]
    assert "%" not in re.sub(r"\\.", "", command)
    return re.sub(r"\\([%\\])", r"\1", command)


@pytest.mark.skipif(sys.platform == "win32", reason="cron lines are for a POSIX shell")
@given(st.text("a '\"%\\$`;&*#限", min_size=1) | st.just(AWKWARD))
def test_a_cron_line_passes_any_path_unchanged(tmp_path_factory, path):
    log = tmp_path_factory.mktemp("cron") / "100% \\ log"
    entry = entries.cron_entry(Timing.parse("hourly"), ["printf", "%s", path], log)
    subprocess.run(["sh", "-c", as_cron_runs(entry)], check=True)
    assert log.read_text(encoding="utf-8") == path


@pytest.mark.skipif(sys.platform == "win32", reason="cron lines are for a POSIX shell")
@on("sqlite")
def test_the_cron_line_really_scores(database, tmp_path):
    (folder := tmp_path / AWKWARD).mkdir()
    made = medtree_sql.schedule(job_file(folder, published(database, 1), **SCORING))
    (entry,) = (text for path, text in made.files.items() if path.suffix == ".cron")
    subprocess.run(["sh", "-c", as_cron_runs(entry)], check=True, cwd="/", env={"PATH": "/usr/bin:/bin"})
    assert len(database.query("SELECT * FROM limits_scored")) == 600
    assert "Task Scheduler" in made.notes[0]


def systemd_analyze(*arguments, **variables):
    if not shutil.which("systemd-analyze"):
        missing("systemd-analyze is not installed")
    command = [shutil.which("systemd-analyze"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, env={"TZ": "UTC", **variables})


@pytest.mark.parametrize("words", TIMINGS)
def test_systemd_and_cron_mean_the_same_moment(words):
    timing, now = Timing.parse(words), datetime(2031, 5, 17, 14, 20, 30)
    moment = timing.next_after(now)
    assert f"{moment:%Y-%m-%d %H:%M:%S}" in systemd_analyze("calendar", f"--base-time={now}", timing.on_calendar).stdout
    values = (moment.minute, moment.hour, moment.day, moment.month, moment.isoweekday() % 7)
    for field, value in zip(timing.cron.split(), values, strict=True):
        assert value % int(field[2:] or 1) == 0 if field[0] == "*" else str(value) in field.split(",")


def test_systemd_accepts_the_units_and_reads_the_path_as_written(tmp_path):
    command = entries.run_command(Path("/srv") / AWKWARD)
    for name, text in entries.entry_files("refit", Timing.parse("quarterly 1 03:00"), command, tmp_path).items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    units = [tmp_path / "refit.timer", tmp_path / "refit.service"]
    assert "refit" not in systemd_analyze("verify", *units).stderr
    dumped = systemd_analyze("verify", units[1], SYSTEMD_LOG_LEVEL="debug").stdout
    shown = re.search(r'Command Line: .* run "(.*)"', dumped)[1]
    assert re.sub(r"\\(.)", r"\1", shown).replace("$$", "$") == command[-1]


@pytest.mark.parametrize("words", TIMINGS)
def test_the_windows_task_is_well_formed(words):
    command = [r"C:\Program Files\Python\Scripts\medtree.exe", "run", r"D:\医保 R&D\<job>.toml"]
    text = entries.windows_task("refit", Timing.parse(words), command)
    task = ElementTree.fromstring(text.encode("utf-16"))
    assert task.find(".//{*}Command").text == f'"{command[0]}"'
    assert task.find(".//{*}Arguments").text == f'run "{command[2]}"'
    assert datetime.fromisoformat(task.find(".//{*}StartBoundary").text).second == 0
    kinds = {"every": "Repetition", "hourly": "Repetition", "daily": "ScheduleByDay", "weekly": "DaysOfWeek/{*}Sunday"}
    assert task.find(".//{*}" + kinds.get(words.split()[0], "Months")) is not None
    assert "never been run on Windows" in text


def test_a_line_break_in_the_path_is_refused():
    with pytest.raises(medtree_sql.MedtreeError, match="control character"):
        entries.run_command(Path("job\n* * * * * true"))


@pytest.mark.slow
@on("postgresql", "mariadb", "mysql")
def test_the_documented_rights_are_enough(database, tmp_path):
    home = with_scheduler(database)
    database.put(claims())
    owner = database.reader()
    user = sqlalchemy.make_url(owner).username
    if database.engine == "postgresql":
        medtree_sql.publish(standards(1), home.put(claims(), "not_ours"), "not_ours", "another_accounts")
        database.run(f"GRANT CREATE ON SCHEMA public TO {user}")
        home.run(
            f"GRANT USAGE ON SCHEMA cron TO {user}", f"GRANT EXECUTE ON FUNCTION cron.schedule_in_database TO {user}"
        )
    else:
        database.run(
            f"GRANT CREATE, INSERT, UPDATE, CREATE VIEW, DROP, SHOW VIEW, EVENT ON {database.name}.* TO {user}"
        )
    for version in (1, 2):
        medtree_sql.publish(standards(version), owner, "claims", "limits")
    job = job_file(tmp_path, owner, score={"key": "id"}, schedule=SCORING["schedule"] | {"score": "daily 02:00"})
    assert medtree_sql.run(job).rows_scored == 600
    medtree_sql.schedule(job)
    assert list(medtree_sql.scheduled(job).active) == [True]
    assert medtree_sql.unschedule(job)
