"""Scoring by the database's own scheduler: a pg_cron job, or a MariaDB or MySQL event."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from medtree_sql.db.connecting import parse_url
from medtree_sql.errors import MedtreeError
from medtree_sql.jobs.entries import plain_name
from medtree_sql.jobs.job_file import Job
from medtree_sql.jobs.timing import Timing
from medtree_sql.registry.engines import statement
from medtree_sql.registry.relations import Reader, find
from medtree_sql.registry.scored_table import ScoringPlan
from medtree_sql.registry.service import Database
from medtree_sql.registry.store import Registry
from medtree_sql.sql.render import Sql

_OTHERWISE = "Or set in_database = false under [schedule], to score through cron, systemd or the Task Scheduler."


@dataclass(frozen=True)
class Scheduler:
    job: Job
    name: str  # of the pg_cron job or the event
    database: str
    is_cron: bool

    @classmethod
    def of(cls, job: Job, registry: Registry) -> Scheduler:
        is_cron = registry.data.dialect.name == "postgresql"
        ((database,),) = registry.data.rows(Sql("SELECT current_database()" if is_cron else "SELECT DATABASE()"))
        return cls(job, plain_name(job.name, database), database, is_cron)

    @property
    def is_elsewhere(self) -> bool:
        """pg_cron lives in one database of a server, and can run jobs in the others."""
        return self.is_cron and self.job.schedule.cron_database not in (None, self.database)

    @property
    def home(self) -> Database:
        db = self.job.db
        if not self.is_elsewhere:
            return db
        return replace(db, source=parse_url(db.source).set(database=self.job.schedule.cron_database))

    def obstacle(self, home: Reader) -> str | None:
        """Why nothing would run."""
        if self.is_cron and not find(home, ("cron", "job")):
            return (
                "pg_cron is not installed in this database. Ask the DBA to add pg_cron to shared_preload_libraries, "
                "run CREATE EXTENSION pg_cron, and grant you USAGE on the schema cron. "
                f"If it is in another database, name that as cron_database under [schedule]. {_OTHERWISE}"
            )
        if not self.is_cron and home.rows(Sql("SELECT @@event_scheduler"))[0][0] != "ON":
            return f"The server's event scheduler is off. Ask the DBA to set event_scheduler = ON. {_OTHERWISE}"
        return None

    def installing(self, registry: Registry, plan: ScoringPlan, timing: Timing) -> list[Sql]:
        """Statements that put this job in the place of any earlier one."""
        dialect, runs = registry.data.dialect, find(registry.data, ("medtree_runs",))
        if not runs:
            raise MedtreeError("The registry has lost its table medtree_runs. Restore it from a backup.")
        text = dialect.text_literal
        first = int(timing.next_after(datetime.now()).timestamp())
        shared = {"add_scores": plan.add_scores, "runs": dialect.path(runs.path), "name": text(self.job.name)}
        if not self.is_cron:
            every = timing.every or 24 * 60
            event = dialect.ident(self.name)
            created = statement("schedule", dialect, job=event, view=plan.view, every=every, first=first, **shared)
            return [self.removing(registry.data), created]
        # pg_cron itself replaces a job of the same name.
        return [
            statement(
                "schedule",
                dialect,
                job=text(self.name),
                command=text(statement("scheduled_command", dialect, **shared)),
                database=text(self.database) if self.is_elsewhere else None,
                timing=text(timing.cron) if timing.every else None,
                first=first,
            )
        ]

    def removing(self, home: Reader) -> Sql:
        dialect = home.dialect
        return statement(
            "unschedule", dialect, job=(dialect.text_literal if self.is_cron else dialect.ident)(self.name)
        )

    def installed(self, home: Reader) -> list[tuple[Any, ...]]:
        """Each job of ours that this account can see: its name, timing, whether it will run, and its last failure."""
        if self.is_cron and self.obstacle(home):
            return []
        return [row for row in home.rows(statement("scheduled", home.dialect)) if str(row[0]).startswith("medtree_")]
