"""The command that scores a table into a file."""

from pathlib import Path
from typing import Any

import click

from medtree_sql.cli.flags import flags_of, given, output_path, overwrite_flag, source_arguments
from medtree_sql.cli.models import model_argument, open_model
from medtree_sql.config import SourceOptions
from medtree_sql.output import refuse_overwriting
lazy from medtree_sql.api import predicting
lazy from medtree_sql.cli.printing import say, say_notes


@click.command()
@model_argument
@source_arguments
@click.option("-o", "--output", type=output_path, required=True, help="The .csv, .tsv, .xlsx or .parquet to write.")
@overwrite_flag
@flags_of(SourceOptions)
def predict(model: str, db: str | None, source: str, table: str | None, output: Path, **options: Any) -> None:
    """Score a table into a file: its own columns, then the leaf, prediction and status.

    Every row is fetched. To keep the rows on the server, make a view with `medtree export` or `publish`.

    \b
    medtree predict model.json claims.duckdb claims -o scored.csv
    """
    refuse_overwriting(model, output)
    opened = open_model(model, db, options["password_env"])
    counts = predicting.predict(opened, source, table, output=output, **given(options))
    say_notes(counts.attrs["notes"], opened.forest.language)
    statuses = "".join(f", {n:,} {status}" for status, n in counts.itertuples(index=False))
    say(f"Wrote {output}: {counts.n.sum():,} rows{statuses}.", err=True)
