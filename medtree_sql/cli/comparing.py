"""The command that compares algorithms."""

from pathlib import Path
from typing import Any

import click

from medtree_sql.cli.flags import (
    flags_of,
    format_flag,
    given,
    language_flag,
    output_path,
    replacing_only,
    source_arguments,
)
from medtree_sql.comparison.options import NOT_FOR_COMPARE, CompareOptions
from medtree_sql.config import FitOptions, Language, SourceOptions
from medtree_sql.output import refuse_overwriting
lazy from medtree_sql.api import comparing
lazy from medtree_sql.cli.printing import print_tables, progress_bar, say, say_left_out, say_notes
lazy from medtree_sql.report.words import say as words


@click.command()
@source_arguments
@click.option(
    "-o",
    "--output",
    type=output_path,
    callback=replacing_only(".html"),
    help="An HTML page to write, with the learning curves.",
)
@flags_of(CompareOptions)
@flags_of(FitOptions, skip=NOT_FOR_COMPARE)
@flags_of(SourceOptions)
@format_flag
@language_flag
def compare(source: str, table: str | None, output: Path | None, format_: str, lang: Language, **options: Any) -> None:
    """Compare algorithms over sample sizes and repeated splits.

    \b
    medtree compare clinic.xlsx --target disease --algorithms id3,id3-improved -o curves.html
    """
    refuse_overwriting(source, output)
    with progress_bar() as progress:
        found = comparing.compare(source, table, progress=progress, **given(options))
    if output:
        found.write_report(output, lang)
    titles = ["curve", "differences"]
    if format_ == "table":
        titles = [words(found.metric, lang), words("differences", lang)]
    print_tables(dict(zip(titles, (found.curve, found.differences), strict=True)), format_, lang)
    say_left_out(found.left_out, lang)
    say_notes(found.notes, lang)
    if output:
        say(f"Wrote {output}.", err=True)
