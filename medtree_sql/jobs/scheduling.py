"""Setting up, listing and removing a job's recurring work."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.jobs.database_jobs import Scheduler
from medtree_sql.jobs.entries import entry_files, plain_name, run_command
from medtree_sql.jobs.job_file import Job, read_job
from medtree_sql.jobs.timing import Timing
from medtree_sql.output import write_text
from medtree_sql.registry.engines import TRAITS
from medtree_sql.registry.scored_table import ScoringPlan, check_table, plan_scoring
from medtree_sql.registry.scripts import script, transaction
from medtree_sql.registry.store import Registry
from medtree_sql.sql.render import Sql

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Schedule:
    database_job: str | None  # the name of the pg_cron job or the event
    files: dict[Path, str] = field(repr=False)  # entries for this computer's scheduler, which are not installed
    sql: str | None = field(default=None, repr=False)  # a dry run's script
    notes: tuple[str, ...] = ()


def schedule(job: PathLike, *, output: PathLike | None = None, dry_run: bool = False) -> Schedule:
    """Install scoring in the database's scheduler, and write entries for the rest into the folder `output`.

    The folder defaults to `schedule`, beside the job. A dry run changes and writes nothing.
    """
    read = read_job(job)
    timings = read.schedule
    if not (timings.score or timings.refit):
        raise UsageError(f'{read.path.name} has no timing. Add [schedule], with score = "daily 02:00" for example.')
    with read.db.reading() as registry:
        inside = timings.score if timings.in_database and _has_scheduler(registry) else None
    folder = Path(output).absolute() if output else read.path.parent / "schedule"
    files = _entries(read, folder, "refit", timings.refit)
    files |= _entries(read, folder, "score", None if inside else timings.score)
    notes = _notes(read, files)
    if dry_run:
        return Schedule(None, files, _script(read, inside) if inside else "", notes)
    installed = _install(read, inside) if inside else None
    for path, text in files.items():
        write_text(path, text, "utf-16" if path.suffix == ".xml" else "utf-8")
    return Schedule(installed, files, None, notes)


def scheduled(job: PathLike) -> pd.DataFrame:
    """The scoring jobs in the scheduler of a job's database, with the last run of each. Times are in UTC."""
    read = read_job(job)
    columns = ["name", "job", "timing", "active", "last_run", "rows_scored", "problem"]
    with read.db.reading() as registry:
        if not _has_scheduler(registry):
            return pd.DataFrame(columns=columns)
        scheduler = Scheduler.of(read, registry)
        names = {plain_name(name, scheduler.database): name for (name,) in registry.select("medtree_models", ["name"])}
        runs = registry.select("medtree_runs", ["name", "started_at", "rows_scored", "message"], kind="database")
    last = {name: rest for name, *rest in sorted(runs, key=lambda run: run[1])}
    rows = []
    with scheduler.home.session() as home:
        for installed, timing, active, failure in scheduler.installed(home):
            if name := names.get(installed):
                started, added, problem = last.get(name, (None, None, None))
                rows.append((name, installed, timing, bool(active), started, added, failure or problem))
    return pd.DataFrame(rows, columns=columns).astype({"rows_scored": "Int64"})


def unschedule(job: PathLike) -> bool:
    """Remove a job's scoring from its database's scheduler, and say whether it was there. The scores stay."""
    read = read_job(job)
    with read.db.reading() as registry:
        if not _has_scheduler(registry):
            return False
        scheduler = Scheduler.of(read, registry)
    with scheduler.home.locked(read.name) as service:
        found = any(name == scheduler.name for name, *_ in scheduler.installed(service.link))
        if found:
            service.link.write([scheduler.removing(service.link)])
    return found


def _has_scheduler(registry: Registry) -> bool:
    return TRAITS[registry.data.dialect.name].has_scheduler


def _entries(job: Job, folder: Path, work: str, timing: Timing | None) -> dict[Path, str]:
    if timing is None:
        return {}
    name = f"{plain_name(job.name, str(job.path))}_{work}"
    command = run_command(job.path, *(["--only", "score"] if work == "score" else []))
    files = entry_files(name, timing, command, job.path.with_name(f"{name}.log"))
    return {folder / file: text for file, text in files.items()}


def _notes(job: Job, files: dict[Path, str]) -> tuple[str, ...]:
    notes = {
        "The entries hold no password. Set the variable that password_env names for the account that runs them.": (
            job.db.options.password_env
        ),
        "No Task Scheduler entry was made: Windows would read part of the job's path as a variable.": (
            not any(path.suffix == ".xml" for path in files)
        ),
    }
    return tuple(note for note, applies in notes.items() if files and applies)


def _plan(job: Job, timing: Timing) -> tuple[Scheduler, ScoringPlan, list[Sql], str | None]:
    assert job.score
    with job.db.reading() as registry:
        if live := registry.live(job.name):
            check_table(job.db, live, job.table)
        plan = plan_scoring(job.db, registry, job.name, job.scored_table, job.score.key)
        scheduler = Scheduler.of(job, registry)
        installing = scheduler.installing(registry, plan, timing)
    with scheduler.home.session() as home:
        return scheduler, plan, installing, scheduler.obstacle(home)


def _install(job: Job, timing: Timing) -> str:
    with job.db.locked(job.name) as service:
        scheduler, plan, installing, obstacle = _plan(job, timing)
        if obstacle:
            raise MedtreeError(obstacle)
        service.prepare()
        service.write(plan.record, plan.create, [] if scheduler.is_elsewhere else installing)
        if scheduler.is_elsewhere:
            with scheduler.home.locked(job.name) as home:
                home.link.write(installing)
    return scheduler.name


def _script(job: Job, timing: Timing) -> str:
    scheduler, plan, installing, obstacle = _plan(job, timing)
    settings = script(map(Sql, TRAITS[plan.dialect.name].script_settings))
    parts = [f"-- {obstacle}\n" if obstacle else "", settings]
    parts += [script(transaction(plan.dialect, [*plan.record, *plan.create])) if plan.create else ""]
    parts += ["-- Run the rest in the database that holds pg_cron.\n" if scheduler.is_elsewhere else ""]
    return "\n".join(filter(None, [*parts, script(installing)]))
