"""Commands that take a job file."""

from pathlib import Path
from typing import Literal

import click

from medtree_sql.cli.flags import format_flag
from medtree_sql.errors import UsageError
lazy from medtree_sql.cli.printing import print_table, say, say_notes
lazy from medtree_sql.jobs import running, scheduling
lazy from medtree_sql.registry.link import BusyError

NEEDS_ATTENTION, BUSY = 3, 4

_INSTALLING = """\
These entries are not installed. Choose one kind:
  cron     add the line in the .cron file with: crontab -e
  systemd  copy the .service and .timer to ~/.config/systemd/user, then: systemctl --user enable --now NAME.timer
  Windows  schtasks /Create /TN NAME /XML NAME.xml  (never run on Windows by our tests; try the task once by hand)"""


@click.command()
@click.argument("job")
@click.option("--only", type=click.Choice(["score"]), help="Skip the other steps.")
def run(job: str, only: Literal["score"] | None) -> None:
    """Do a job once: refit, evaluate, check drift, publish, report, score.

    \b
    Exit status: 0 done; 1 failed; 2 the job file is wrong;
    3 done, but a gate failed or drift passed a bound; 4 another run holds the lock.

    \b
    medtree run job.toml
    """
    try:
        outcome = running.run(job, only=only, tell=say)
    except BusyError as error:
        say(f"Error: {error}", err=True)
        raise SystemExit(BUSY) from None
    if failed := [check.name for check in outcome.checks if not check.passed]:
        say(f"The job is done, but needs attention: {', '.join(failed)}.", err=True)
        raise SystemExit(NEEDS_ATTENTION)


@click.command()
@click.argument("job")
@click.option("--list", "list_", is_flag=True, help="List the database's scoring jobs and their last runs.")
@click.option("--remove", is_flag=True, help="Remove this job's scoring from the database. The scores stay.")
@click.option("--dry-run", is_flag=True, help="Change nothing; print the SQL for a DBA to run.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the entries. Default: schedule, beside the job.",
)
@format_flag
def schedule(job: str, list_: bool, remove: bool, dry_run: bool, output: Path | None, format_: str) -> None:
    """Set up recurring scoring and refits, at the times in the job's [schedule].

    PostgreSQL, MariaDB and MySQL score by themselves, with pg_cron or an event. Refits, and scoring on other
    engines, get entries for cron, systemd and the Windows Task Scheduler.

    \b
    medtree schedule job.toml
    """
    if list_ + remove + dry_run > 1:
        raise UsageError("Choose one of --list, --remove and --dry-run.")
    elsewhere = "Entries in cron, systemd or the Task Scheduler are managed there."
    if list_:
        jobs = scheduling.scheduled(job)
        if jobs.empty and format_ == "table":
            say(f"The database has no scoring job. {elsewhere}")
        else:
            print_table(jobs, format_)
        return
    if remove:
        done = "Removed the scoring job" if scheduling.unschedule(job) else "The database had no such job"
        say(f"{done}. {elsewhere}")
        return
    made = scheduling.schedule(job, output=output, dry_run=dry_run)
    if dry_run:
        click.echo(made.sql, nl=False, color=True)
        for path, text in made.files.items():
            say(f"\nWould write {path}:\n{text.rstrip()}", err=True)
    else:
        if made.database_job:
            say(f"Installed {made.database_job}: the database now scores new claims by itself. See --list.")
        if made.files:
            say("\n".join([*(f"Wrote {path}" for path in made.files), _INSTALLING]))
    say_notes(made.notes)
