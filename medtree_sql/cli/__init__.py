"""The `medtree` command. It parses, calls the Python interface and prints."""

import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from medtree_sql.errors import MedtreeError, UsageError
lazy from medtree_sql.cli.flags import as_flags

# name: (module, summary). A module is imported only to run its command, so that help is instant.
COMMANDS = {
    "demo": ("demonstration", "Make a synthetic warehouse and run the payment study on it."),
    "check": ("checking", "Test a connection, and show how each column will be treated."),
    "standards": ("payments", "Set payment standards and limits for every disease."),
    "fit": ("fitting", "Grow a tree, or one per disease, inside the database."),
    "show": ("models", "Print a model's trees, rules and tables."),
    "report": ("reporting", "Write a model's HTML report."),
    "export": ("models", "Write a model as a SQL SELECT or view."),
    "predict": ("predicting", "Score a table into a file."),
    "evaluate": ("evaluating", "Measure a model's error on a table."),
    "audit": ("payments", "Find claims over their limit, and compare hospitals."),
    "compare": ("comparing", "Compare algorithms over sample sizes and repeated splits."),
    "publish": ("publishing", "Register a model and switch its view to it."),
    "rollback": ("publishing", "Switch a view back to its previous version."),
    "models": ("publishing", "List a registry's models and versions."),
    "diff": ("diffing", "Show what changed between two models."),
    "run": ("jobs", "Do a job once: refit, check, report, score."),
    "schedule": ("jobs", "Set up recurring scoring and refits."),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{COMMANDS[cmd_name][0]}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MedtreeError as error:
            # A job file spells its options as Python does.
            is_job = COMMANDS[str(ctx.invoked_subcommand)][0] == "jobs"
            failure = click.ClickException(str(error) if is_job else as_flags(str(error)))
            failure.exit_code = 2 if isinstance(error, UsageError) else 1  # type: ignore[misc]
            raise failure from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="medtree-sql")
def main() -> None:
    """Decision trees and payment standards, grown inside a SQL database.

    Start with: medtree demo
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            # Redirected output would otherwise use the locale's code page, which may lack Chinese.
            stream.reconfigure(encoding="utf-8")
