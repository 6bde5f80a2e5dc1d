"""Reading a job file. Anything that it does not understand is an error."""

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medtree_sql import limits
from medtree_sql.config import FitOptions, Options, SourceOptions
from medtree_sql.db.kinds import is_url
from medtree_sql.errors import UsageError, suggest
from medtree_sql.jobs.options import (
    DriftOptions,
    JobOptions,
    PublishOptions,
    ReportOptions,
    Rows,
    ScheduleOptions,
    ScoreOptions,
)
from medtree_sql.payments.options import StandardsOptions
from medtree_sql.registry.options import RegistryOptions
from medtree_sql.registry.relations import join_table_name
from medtree_sql.registry.service import Database
from medtree_sql.sql.names import split_table_name

SECTIONS = ("source", "standards", "fit", "evaluate", "drift", "publish", "report", "score", "schedule")
_PATHS = ("output", "labels", "log_sql", "scratch_dir")


@dataclass(frozen=True)
class Job:
    path: Path
    name: str
    db: Database
    table: str
    refit: StandardsOptions | FitOptions | None
    refit_table: str
    evaluate: Rows | None
    drift: DriftOptions | None
    publish: PublishOptions
    report: ReportOptions | None
    score: ScoreOptions | None
    schedule: ScheduleOptions

    @property
    def scored_table(self) -> str:
        *schema, view = split_table_name(self.name)
        return (self.score and self.score.into) or join_table_name((*schema, f"{view}_scored"))


def read_job(path: str | os.PathLike[str]) -> Job:
    file = Path(path).absolute()
    try:
        job = _job(file, _document(file))
        _check(job)
    except UsageError as error:
        raise UsageError(f"{file.name}: {error}") from None
    return job


def _document(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(limits.MAX_JOB_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the job in {file.parent}: {error.strerror}. Check the path.") from None
    if len(content) > limits.MAX_JOB_BYTES:
        raise UsageError(f"It is over {limits.MAX_JOB_BYTES >> 10:,} KB, too large to be a job file.")
    # The parser's time and memory grow with the square of the parts in a dotted key.
    if content.count(b".") > limits.MAX_JOB_DOTS:
        raise UsageError(f"It has over {limits.MAX_JOB_DOTS:,} dots. Keep long lists of codes in a table or a view.")
    try:
        text = content.decode("utf-8-sig")
        document = tomllib.loads(text)
    except UnicodeDecodeError:
        raise UsageError("It is not UTF-8 text. Save it again as UTF-8.") from None
    except RecursionError:
        raise UsageError("It is nested too deeply to be a job file.") from None
    except ValueError as error:
        hint = " Put a Windows path in 'single quotes'." if "\\" in text else ""
        raise UsageError(f"It is not valid TOML: {str(error)[:200]}. It may be cut short or mistyped.{hint}") from None
    if re.search(r"\\(u|U0000)0000", text):
        raise UsageError("It holds a NUL character. Remove it.")
    return document


def _job(file: Path, document: dict[str, Any]) -> Job:
    for name, value in document.items():
        if isinstance(value, dict) and name not in SECTIONS:
            raise UsageError(f"Unknown section [{name}]. {suggest(name, SECTIONS, 'section')}")
        if name in SECTIONS and not isinstance(value, dict):
            raise UsageError(f"{name} is a section. Write [{name}] on a line, and its keys below.")
    top = JobOptions.build({name: value for name, value in document.items() if name not in SECTIONS})

    def section[Schema: Options](name: str, schema: type[Schema]) -> Schema | None:
        if name not in document:
            return None
        values = dict(document[name])
        values |= {key: _beside(file, values[key]) for key in _PATHS if isinstance(values.get(key), str)}
        if values.get("max_depth") == "none":  # TOML has no null
            values["max_depth"] = None
        try:
            return schema.build(values)
        except UsageError as error:
            raise UsageError(f"In [{name}]: {error}") from None

    if "standards" in document and "fit" in document:
        raise UsageError("A job refits one model. Keep either [standards] or [fit].")
    refit_table = document.get("standards", document.get("fit", {})).pop("table", top.table)
    if not isinstance(refit_table, str) or not refit_table:
        raise UsageError("The table to refit on must be a name in quotes.")
    source = section("source", SourceOptions) or SourceOptions.build({})
    if source.copy_rows:
        raise UsageError("In [source]: a job works inside its database, so it takes no copy. Leave that out.")
    registry = top.registry and _database(file, top.registry)
    options = RegistryOptions(registry=registry, password_env=source.password_env, wait=top.wait)
    return Job(
        file,
        top.name,
        Database(_database(file, top.db), options, source),
        top.table,
        section("standards", StandardsOptions) or section("fit", FitOptions),
        refit_table,
        section("evaluate", Rows),
        section("drift", DriftOptions),
        section("publish", PublishOptions) or PublishOptions.build({}),
        section("report", ReportOptions),
        section("score", ScoreOptions),
        section("schedule", ScheduleOptions) or ScheduleOptions.build({}),
    )


def _beside(file: Path, path: str) -> Path:
    """A scheduler starts a job in some other folder."""
    return file.parent / os.path.expanduser(path)  # noqa: PTH111 - Path.expanduser raises for an unknown user


def _database(file: Path, source: str) -> str:
    if found := re.fullmatch(r"((?:sqlite|duckdb)[\w+]*:///)(.+)", source):
        return f"{found[1]}{_beside(file, found[2])}"
    return source if is_url(source) else str(_beside(file, source))


def _check(job: Job) -> None:
    split_table_name(job.name)
    if not (job.refit or job.evaluate or job.drift or job.report or job.score):
        raise UsageError("It has no step. Add [standards], [fit], [evaluate], [drift], [report] or [score].")
    if job.publish.gates and not job.refit:
        raise UsageError("[publish] judges a refit. Add [standards] or [fit], or leave it out.")
    if job.schedule.score and not job.score:
        raise UsageError("[schedule] score needs a [score] section. Add one, even if it is empty.")
    if measured := [gate for gate in job.publish.gates if gate != "min_rows"]:
        assert job.refit
        if not job.evaluate:
            raise UsageError(f"The gate {measured[0]} is measured on the rows of [evaluate]. Add that section.")
        held_out = [gate for gate in measured if gate in ("min_riv", "min_accuracy", "max_error_increase")]
        same_table = (job.evaluate.table or job.table) == job.refit_table
        overlaps = not job.refit.where or job.evaluate.where in (None, job.refit.where)
        if held_out and same_table and overlaps:
            raise UsageError(
                f"The gate {held_out[0]} would be measured on rows that the refit has seen. "
                "Give the refit and [evaluate] each their own table or where."
            )
