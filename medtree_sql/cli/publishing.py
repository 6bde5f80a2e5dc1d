"""Commands that switch a view, or list a registry."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from medtree_sql.cli.flags import flags_of, format_flag, given, output_path, replacing_only
from medtree_sql.errors import DatabaseError, UsageError
from medtree_sql.output import refuse_overwriting, write_text
from medtree_sql.registry.options import RegistryOptions
lazy from medtree_sql.api import publishing
lazy from medtree_sql.cli.printing import print_table, print_tables, say, say_notes
lazy from medtree_sql.db.failures import ASK_FOR_THE_RIGHT
lazy from medtree_sql.registry.switching import Switch

db_flag = click.option("--db", required=True, metavar="SOURCE", help="A database URL, or a DuckDB or SQLite file.")


def dry_run_flags[Command: Callable[..., Any]](command: Command) -> Command:
    dry_run = click.option("--dry-run", is_flag=True, help="Change nothing; print the SQL for a DBA to run.")
    return dry_run(
        click.option(
            "-o",
            "--output",
            type=output_path,
            callback=replacing_only(".sql"),
            help="Write a dry run's SQL to this file.",
        )(command)
    )


@click.command()
@click.argument("model")
@db_flag
@click.option("--table", help="The table to score. Default: that of the live version.")
@click.option("--name", help="The name of the model and its view. Default: a registered MODEL's own.")
@dry_run_flags
@flags_of(RegistryOptions)
def publish(
    model: str, db: str, table: str | None, name: str | None, dry_run: bool, output: Path | None, **options: Any
) -> None:
    """Register a model and switch its view to it.

    MODEL is a file, or a registered NAME@VERSION such as a job's draft.

    \b
    medtree publish model.json --db claims.duckdb --table claims --name limits
    medtree publish limits@2 --db claims.duckdb
    """
    _check_output(output, dry_run, model, db)
    with _offering_a_dry_run(dry_run):
        _tell(publishing.publish(model, db, table, name, dry_run=dry_run, **given(options)), output)


@click.command()
@click.argument("name")
@db_flag
@dry_run_flags
@flags_of(RegistryOptions)
def rollback(name: str, db: str, dry_run: bool, output: Path | None, **options: Any) -> None:
    """Switch a view back to its previous version.

    Each rollback goes one publication further back. Claims that are scored already keep their scores.

    \b
    medtree rollback limits --db claims.duckdb
    """
    _check_output(output, dry_run, db)
    with _offering_a_dry_run(dry_run):
        _tell(publishing.rollback(name, db, dry_run=dry_run, **given(options)), output)


@click.command()
@click.argument("name", required=False)
@db_flag
@click.option("--history", is_flag=True, help="List the publications and runs instead.")
@format_flag
@flags_of(RegistryOptions, skip=["wait"])
def models(name: str | None, db: str, history: bool, format_: str, **options: Any) -> None:
    """List a registry's models and versions. Times are in UTC.

    \b
    medtree models --db claims.duckdb
    medtree models limits --db claims.duckdb --history
    """
    if history:
        print_tables(publishing.history(db, name, **given(options)), format_)
        return
    versions = publishing.models(db, name, **given(options))
    if format_ != "table":
        print_table(versions, format_)
    elif versions.empty:
        say("No model is registered there. Start with: medtree publish")
    else:
        print_table(versions.drop(columns="created_by").dropna(axis=1, how="all"))


def _check_output(output: Path | None, dry_run: bool, *inputs: str) -> None:
    if output and not dry_run:
        raise UsageError("--output is for the SQL of a dry run. Add --dry-run, or leave it out.")
    for source in inputs:
        refuse_overwriting(source, output)


@contextmanager
def _offering_a_dry_run(dry_run: bool) -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        if dry_run or not str(error).endswith(ASK_FOR_THE_RIGHT):
            raise
        raise DatabaseError(f"{error} Or add --dry-run -o switch.sql, and have them run that file.") from None


def _tell(switch: Switch, output: Path | None) -> None:
    version = f"{switch.name}@{switch.version}"
    say_notes(switch.notes)
    if switch.sql is not None:
        write_text(output, switch.sql) if output else click.echo(switch.sql, nl=False, color=True)
        say(f"Nothing was changed. Running this SQL, stopping at any error, makes {version} live.", err=True)
    elif not switch.changed:
        say(f"{version} is live already. Nothing was changed.")
    else:
        before = f", in place of version {switch.previous}" if switch.previous not in (None, switch.version) else ""
        say(f"{version} is live{before}. The view {switch.name} scores {switch.table}.")
