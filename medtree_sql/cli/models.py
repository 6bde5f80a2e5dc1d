"""Commands that read a model and no data."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

import medtree_sql
from medtree_sql.cli.flags import format_flag, model_language_flag, output_path, password_flag, replacing_only
from medtree_sql.config import Language
from medtree_sql.errors import MedtreeError, suggest
from medtree_sql.output import refuse_overwriting, write_text
lazy from medtree_sql.api.model import Model
lazy from medtree_sql.cli.printing import print_table, print_tables, say, say_notes
lazy from medtree_sql.payments.tables import standards_table
lazy from medtree_sql.payments.words import left_out, study_notes
lazy from medtree_sql.tree import tables, text


def model_argument[Command: Callable[..., Any]](command: Command) -> Command:
    """MODEL and --db, for `open_model`."""
    registry = click.option("--db", metavar="SOURCE", help="A registry; MODEL is then NAME or NAME@VERSION.")
    return click.argument("model")(registry(command))


def open_model(model: str, db: str | None, password_env: str | None) -> Model:
    if not db and not Path(model).suffix and not Path(model).exists():
        raise MedtreeError(f"There is no file {model}. Check the path, or for a registered model add --db.")
    opened: Model = medtree_sql.load_registered(model, db, password_env=password_env) if db else medtree_sql.load(model)
    return opened


@click.command()
@model_argument
@password_flag
@click.option(
    "--part",
    type=click.Choice(["tree", "rules", "leaves", "pruning", "importance", "splits", "standards"]),
    help="Print only this.",
)
@click.option("--group", help="Print only this disease's tree.")
@format_flag
@model_language_flag
def show(
    model: str,
    db: str | None,
    password_env: str | None,
    part: str | None,
    group: str | None,
    format_: str,
    lang: Language | None,
) -> None:
    """Print a model's trees, rules and tables.

    \b
    medtree show model.json --part rules --lang zh
    """
    forest = open_model(model, db, password_env).forest
    language = lang or forest.language
    if forest.study:
        forest = replace(forest, left_out=left_out(forest.study.ledger, language, forest.column_labels))
    if group is not None:
        groups = {tree.group: tree for tree in forest.trees if tree.group is not None}
        if group not in groups:
            raise MedtreeError(f"The model has no tree for {group!r}. {suggest(group, groups, 'group')}")
        forest = forest.with_trees((groups[group],))
    frames = {
        "leaves": lambda: tables.leaves(forest, language),
        "pruning": lambda: tables.pruning_table(forest),
        "importance": lambda: tables.importance(forest),
        "splits": lambda: tables.splits(forest),
    }
    if forest.study or part == "standards":
        frames["standards"] = lambda: standards_table(forest, language)
    if part in frames or (part and format_ != "table"):
        print_table(frames.get(str(part), frames["leaves"])(), format_, language)
    elif format_ != "table":
        print_tables({name: frame() for name, frame in frames.items()}, format_)
    elif part:
        say({"tree": text.describe, "rules": text.if_then_rules}[part](forest, language))
    else:
        say(text.describe(forest, language))
        say(f"\n{text.heading('Rules', language)}\n{text.if_then_rules(forest, language)}\n")
        shown = {
            "Pruning (all rows: --part pruning)": _near_chosen(frames["pruning"]()),
            "Importance": frames["importance"](),
        }
        if forest.fit_options.family != "cart":
            shown["Predictors at the root"] = frames["splits"]().query("node == 1")
        if forest.study:
            shown["Standards"] = frames["standards"]().filter(["group", "leaf", "n", "standard", "limit", "n_over"])
        print_tables({text.heading(title, language): frame for title, frame in shown.items()}, format_, language)
        say_notes(study_notes(forest, language), language)


def _near_chosen(pruning: pd.DataFrame) -> pd.DataFrame:
    """Each tree's rows up to a few past the chosen one, and its largest subtree."""
    trees = pruning.groupby("group" if "group" in pruning else lambda row: 0, sort=False)
    past = trees["chosen"].cummax().groupby(trees.ngroup()).cumsum()
    return pruning[(past <= 6) | (trees.cumcount(ascending=False) == 0)]


@click.command()
@model_argument
@password_flag
@click.option("--dialect", required=True, help="duckdb, postgresql, mariadb, mysql, sqlite, spark, mssql or oracle.")
@click.option("--table", required=True, help="The table to score.")
@click.option("--view", help="Write CREATE VIEW with this name, instead of a SELECT.")
@click.option(
    "-o", "--output", type=output_path, callback=replacing_only(".sql"), help="The file to write. Default: print."
)
def export(
    model: str,
    db: str | None,
    password_env: str | None,
    dialect: str,
    table: str,
    view: str | None,
    output: Path | None,
) -> None:
    """Write a model as a SQL SELECT or view.

    \b
    medtree export model.json --dialect postgresql --table claims --view claims_scored
    """
    refuse_overwriting(model, output)
    statement = open_model(model, db, password_env).to_sql(dialect, table, view) + ";\n"
    if output:
        write_text(output, statement)
    else:
        click.echo(statement, nl=False, color=True)
