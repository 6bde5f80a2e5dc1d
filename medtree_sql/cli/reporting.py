"""The command that writes a model's report."""

from pathlib import Path

import click

from medtree_sql.cli.flags import model_language_flag, output_path, overwrite_flag, password_flag
from medtree_sql.cli.models import model_argument, open_model
from medtree_sql.config import Language
from medtree_sql.output import refuse_overwriting
lazy from medtree_sql.api.reporting import write_report
lazy from medtree_sql.cli.printing import say


@click.command()
@model_argument
@password_flag
@click.option("-o", "--output", type=output_path, default="report.html", show_default=True, help="The page to write.")
@model_language_flag
@overwrite_flag
def report(
    model: str, db: str | None, password_env: str | None, output: Path, lang: Language | None, overwrite: bool
) -> None:
    """Write a model's HTML report. It needs no data.

    \b
    medtree report results/model.json --lang zh -o report-zh.html
    """
    refuse_overwriting(model, output)
    write_report(open_model(model, db, password_env), output, lang=lang, overwrite=overwrite)
    say(f"Wrote {output}.", err=True)
