"""The command that tries a source."""

from typing import Any

import click

from medtree_sql.cli.flags import flags_of, format_flag, given, source_arguments
from medtree_sql.config import FitOptions, SourceOptions
lazy from medtree_sql.api import checking
lazy from medtree_sql.cli.printing import print_table, say, say_notes

_ROLES = {"features", "exclude", "categorical", "log", "by", "where", "key", "fold", "weight", "task"}


@click.command()
@source_arguments
@click.option("--target", help="The column to predict.")
@flags_of(FitOptions, skip=FitOptions.model_fields.keys() - _ROLES)
@flags_of(SourceOptions)
@format_flag
def check(source: str, table: str | None, format_: str, **options: Any) -> None:
    """Test a connection and its rights, and show how each column will be treated.

    \b
    medtree check postgresql://analyst@replica/fund claims --password-env FUND_PASSWORD --target payment
    """
    found = checking.check(source, table, **given(options))
    say(
        f"Opened {found.source} on {found.engine} {found.version}. {found.table} has {found.rows:,} rows.\n"
        f"Rights: SELECT, {'and' if found.temporary_tables else 'but no'} temporary tables.\n",
        err=format_ != "table",
    )
    print_table(found.columns, format_)
    say_notes(found.notes)
