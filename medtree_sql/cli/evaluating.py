"""The command that measures a model on a table."""

from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

from medtree_sql.cli.flags import (
    flags_of,
    format_flag,
    given,
    model_language_flag,
    output_path,
    overwrite_flag,
    source_arguments,
)
from medtree_sql.cli.models import model_argument, open_model
from medtree_sql.config import Language, SourceOptions
from medtree_sql.output import refuse_overwriting
lazy from medtree_sql.api import evaluating
lazy from medtree_sql.api.reporting import write_report
lazy from medtree_sql.cli.printing import print_tables, say, say_left_out
lazy from medtree_sql.report.results import refuse_replacing
lazy from medtree_sql.report.words import say as words


@click.command()
@model_argument
@source_arguments
@click.option("--where", help="A SQL condition that selects the rows, such as a later period.")
@click.option(
    "-o", "--output", "--report", type=output_path, help="Write the model's HTML report with this evaluation."
)
@model_language_flag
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
    if output:
        refuse_overwriting(source, output)
        refuse_overwriting(model, output)
        refuse_replacing([output], overwrite)
    opened = open_model(model, db, options["password_env"])
    result = evaluating.evaluate(opened, source, table, **given(options))
    language = (lang or opened.forest.language) if format_ == "table" else "en"
    prefix = "预测为 " if language == "zh" else "as "
    confusion = None if result.confusion is None else result.confusion.add_prefix(prefix).reset_index()
    parts = (
        ("metrics", "summary", pd.DataFrame([result.metrics])),
        ("groups", "diseases", result.groups),
        ("classes", "per class", result.classes),
        ("confusion", "confusion", confusion),
    )
    frames = {words(title, language) if format_ == "table" else key: frame for key, title, frame in parts}
    print_tables({name: frame for name, frame in frames.items() if frame is not None}, format_, language)
    say_left_out(result.left_out, language)
    if output:
        write_report(opened, output, lang=lang, evaluation=result, overwrite=overwrite)
        say(f"Wrote {output}.", err=True)
