"""The command that fits a model."""

from pathlib import Path
from typing import Any

import click

from medtree_sql.cli.flags import (
    flags_of,
    format_flag,
    given,
    language_flag,
    output_path,
    overwrite_flag,
    source_arguments,
)
from medtree_sql.config import FitOptions, Language, SourceOptions
from medtree_sql.errors import MedtreeError
from medtree_sql.output import refuse_overwriting
lazy from medtree_sql.api import fitting
lazy from medtree_sql.api.model import load
lazy from medtree_sql.cli.printing import print_table, progress_bar, say, say_notes
lazy from medtree_sql.tree.text import headline


@click.command()
@source_arguments
@click.option("-o", "--output", type=output_path, help="The model file to write.")
@overwrite_flag
@flags_of(FitOptions)
@flags_of(SourceOptions)
@format_flag
@language_flag
def fit(
    source: str, table: str | None, output: Path | None, overwrite: bool, format_: str, lang: Language, **options: Any
) -> None:
    """Grow a tree, or one per disease, inside the database.

    SOURCE is a database URL, or a DuckDB, SQLite, CSV, Parquet, Excel, SPSS or ARFF file.

    \b
    medtree fit claims.duckdb claims --target payment --log --by disease --key claim_id -o model.json
    """
    refuse_overwriting(source, output)
    if output and not overwrite and output.exists() and not _is_an_earlier_fit(output):
        raise MedtreeError(
            f"{output} is already there, and `medtree fit` did not write it. Choose another name, or give --overwrite."
        )
    with progress_bar() as progress:
        model = fitting.fit(source, table, progress=progress, **given(options))
    if output:
        model.save(output)
    say("\n".join(headline(model.forest, lang)), err=format_ != "table")
    print_table(model.rules(lang), format_, lang)
    say_notes(model.notes, lang)
    say(f"Saved {output}. Next: medtree show {output}" if output else "Not saved: add -o model.json.", err=True)


def _is_an_earlier_fit(path: Path) -> bool:
    """Trying again may replace a fit, but not a study's standards or some other file."""
    try:
        return load(path).forest.study is None
    except MedtreeError:
        return False
