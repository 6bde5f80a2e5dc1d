"""The command that measures a model on a table."""

from pathlib import Path
from typing import Any

import click

from medtree_sql.cli.flags import flags_of, format_flag, given, output_path, source_arguments
from medtree_sql.cli.models import model_argument, open_model
from medtree_sql.cli.reporting import overwrite_flag, report_language_flag
from medtree_sql.config import Language, SourceOptions


@click.command()
@model_argument
@source_arguments
@click.option("--where", help="A SQL condition that selects the rows, such as a later period.")
@click.option(
    "-o", "--output", "--report", type=output_path, help="Write the model's HTML report with this evaluation."
)
@report_language_flag
@overwrite_flag
@format_flag
@flags_of(SourceOptions)
def evaluate(
    model: str,
    db: str | None,
    source: str,
    table: str | None,
    output: Path | None,
    lang: Language | None,
    overwrite: bool,
    format_: str,
    **options: Any,
) -> None:
    """Measure a model on a table: error and RIV, or accuracy, kappa and the confusion matrix.

    \b
    medtree evaluate results/model.json claims.duckdb claims --where "year = 2025"
    """
    import pandas as pd

    from medtree_sql.api import evaluating
    from medtree_sql.cli.printing import print_tables, say, say_notes
    from medtree_sql.output import refuse_overwriting

    if output:
        from medtree_sql.report.results import refuse_replacing

        refuse_overwriting(source, output)
        refuse_overwriting(model, output)
        refuse_replacing([output], overwrite)
    opened = open_model(model, db)
    result = evaluating.evaluate(opened, source, table, **given(options))
    confusion = None if result.confusion is None else result.confusion.add_prefix("as ").reset_index()
    frames = {"metrics": pd.DataFrame([result.metrics]), "groups": result.groups}
    frames |= {"classes": result.classes, "confusion": confusion}
    print_tables({name: frame for name, frame in frames.items() if frame is not None}, format_)
    say_notes(f"Left out {rows:,} rows: {reason}." for reason, rows in result.left_out.items())
    if output:
        from medtree_sql.api.reporting import write_report

        write_report(opened, output, lang=lang, evaluation=result, overwrite=overwrite)
        say(f"Wrote {output}.", err=True)
