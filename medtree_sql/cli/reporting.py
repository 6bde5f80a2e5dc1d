"""The command that writes a model's report."""

from pathlib import Path

import click

from medtree_sql.cli.flags import output_path
from medtree_sql.cli.models import model_argument, open_model
from medtree_sql.config import Language
from medtree_sql.output import refuse_overwriting

overwrite_flag = click.option("--overwrite", is_flag=True, help="Replace results that are already there.")
report_language_flag = click.option(
    "--lang", type=click.Choice(["en", "zh"]), help="The report's language. Default: that of the study, or en."
)


@click.command()
@model_argument
@click.option("-o", "--output", type=output_path, default="report.html", show_default=True, help="The page to write.")
@report_language_flag
@overwrite_flag
def report(model: str, db: str | None, output: Path, lang: Language | None, overwrite: bool) -> None:
    """Write a model's HTML report. It needs no data.

    \b
    medtree report results/model.json --lang zh -o report-zh.html
    """
    from medtree_sql.api.reporting import write_report
    from medtree_sql.cli.printing import say

    refuse_overwriting(model, output)
    write_report(open_model(model, db), output, lang=lang, overwrite=overwrite)
    say(f"Wrote {output}.", err=True)
