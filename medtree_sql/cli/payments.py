"""The commands that set payment standards and audit claims."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

from medtree_sql.cli.flags import flags_of, format_flag, given, output_path, overwrite_flag, source_arguments
from medtree_sql.cli.models import model_argument, open_model
from medtree_sql.config import SourceOptions
from medtree_sql.output import refuse_overwriting, replacing
from medtree_sql.payments.options import AuditOptions, StandardsOptions
from medtree_sql.tree.forest import Forest
lazy from medtree_sql.api import payments
lazy from medtree_sql.cli.printing import print_table, print_tables, progress_bar, say, say_notes
lazy from medtree_sql.payments import tables
lazy from medtree_sql.payments.words import study_notes
lazy from medtree_sql.report.results import csv_bytes, refuse_replacing
lazy from medtree_sql.report.words import say as words

_MOST_GROUPS_PRINTED = 80
_MOST_DISEASES_PRINTED = 20
_LEVELS_PRINTED = 5
_RARE_COUNTS = ("n_excluded", "n_no_tree", "n_no_standard", "n_fallback", "n_no_limit")  # printed only if not all 0


def _repeatable[Command: Callable[..., Any]](name: str, shape: str) -> Callable[[Command], Command]:
    text = f"{StandardsOptions.model_fields[name].description} May be repeated."
    return click.option(f"--{name}", multiple=True, metavar=shape, help=text)


@click.command()
@source_arguments
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), help="The folder for the results.")
@overwrite_flag
@flags_of(StandardsOptions, skip=["drop", "merge"])
@_repeatable("drop", "[NAME:]CONDITION")
@_repeatable("merge", "[DISEASE:]A+B")
@flags_of(SourceOptions)
@format_flag
def standards(source: str, table: str | None, output: Path | None, format_: str, **options: Any) -> None:
    """Set payment standards and limits for every disease.

    Writes model.json, standards.csv, standards.xlsx, exclusions.csv, view.sql and report.html.

    \b
    medtree standards claims.duckdb claims --payment payment --by disease --stay los_days \\
        --features surgery,hospital_level,age --key claim_id -o results
    """
    with progress_bar() as progress:
        model = payments.standards(source, table, output=output, progress=progress, **given(options))
    print_study(model.forest, format_)
    if output:
        say(words("wrote results", model.forest.language, folder=output, page=output / "report.html"), err=True)
    else:
        say("Not saved: add -o FOLDER.", err=True)


def print_study(forest: Forest, format: str = "table") -> None:
    """For reading, the groups if they are few, or else the largest diseases; otherwise every figure."""
    study = tables.study_of(forest)
    language = study.language
    if format != "table":
        print_table(tables.standards_table(forest, language), format)
    else:
        shown = {words("exclusions", language): tables.exclusions_table(forest, language)}
        diseases = tables.diseases_table(forest, language).sort_values("n", ascending=False, kind="stable")
        title = words("diseases", language)
        if len(diseases) > _MOST_DISEASES_PRINTED:
            title = words("largest", language, shown=_MOST_DISEASES_PRINTED, of=len(diseases))
        columns = ["group", "n", "groups", "mean", "riv", "riv_log", "n_over", "share_over"]
        shown[title] = diseases.head(_MOST_DISEASES_PRINTED)[columns]
        if len(study.groups) <= _MOST_GROUPS_PRINTED:
            columns = ["group"] * bool(forest.by) + ["leaf", "n", "standard", "limit", "n_over", "rule"]
            shown[words("standards", language)] = tables.standards_table(forest, language, _LEVELS_PRINTED)[columns]
        print_tables(shown, format, language)
    say_notes(study_notes(forest, language), language)


@click.command()
@model_argument
@source_arguments
@flags_of(AuditOptions)
@click.option("-o", "--output", type=output_path, help="Write the table as a CSV file for Excel.")
@click.option("--flagged", type=output_path, help="Write the claims over their limit, whole: CSV, XLSX or Parquet.")
@overwrite_flag
@format_flag
@flags_of(SourceOptions)
def audit(
    model: str, db: str | None, source: str, table: str | None, output: Path | None, format_: str, **options: Any
) -> None:
    """Find claims over their limit, and compare hospitals, departments or doctors.

    \b
    medtree audit results/model.json claims.duckdb claims --group-by hospital --where "year = 2025"
    """
    refuse_overwriting(model, options["flagged"])
    if output:
        if output.suffix.lower() != ".csv" or output == options["flagged"]:
            raise click.BadParameter("Give a .csv file, other than that of --flagged.", param_hint="--output")
        refuse_overwriting(source, output)
        refuse_replacing([output], options["overwrite"])
    opened = open_model(model, db, options["password_env"])
    language = options["lang"] or opened.forest.language
    result = payments.audit(opened, source, table, **given(options))
    if output:
        with replacing(output) as draft:
            draft.write_bytes(csv_bytes(result.table))
    if format_ == "table":
        labels = opened.forest.column_labels
        units = result.table.columns.difference(list(result.total), sort=False)
        by = words("by", language, names=", ".join(labels.get(name, name) for name in units))
        shown = (
            {by: result.table.rename(columns={name: labels.get(name, name) for name in units})} if len(units) else {}
        )
        shown[words("all claims", language)] = pd.DataFrame([result.total])
        unmet = [name for name in _RARE_COUNTS if not result.total[name]]
        print_tables({title: frame.drop(columns=unmet) for title, frame in shown.items()}, format_, language)
    else:
        print_table(result.table, format_)
    say_notes(result.notes, language)
    if output:
        say(f"Wrote {output}.", err=True)
    if options["flagged"]:
        say(f"Wrote {options['flagged']}. It holds patients' rows: keep it as you keep the claims.", err=True)
