"""The command that compares two models."""

from typing import Any

import click
lazy import pandas as pd

from medtree_sql.cli.flags import flags_of, format_flag, given
from medtree_sql.config import SourceOptions
lazy from medtree_sql.api import diffing
lazy from medtree_sql.cli.printing import print_tables, say, say_notes

_MOST_SHOWN = 60


@click.command()
@click.argument("old")
@click.argument("new")
@click.argument("source", required=False)
@click.argument("table", required=False)
@click.option("--db", metavar="SOURCE", help="A registry; a model may then be NAME or NAME@VERSION.")
@click.option("--table", "db_table", help="Compare on this table of --db.")
@click.option("--where", help="A SQL condition that selects the claims.")
@format_flag
@flags_of(SourceOptions)
def diff(
    old: str, new: str, source: str | None, table: str | None, db_table: str | None, format_: str, **options: Any
) -> None:
    """Show what changed between two models, and what that does to a table's claims.

    \b
    medtree diff 2024.json 2025.json claims.csv
    medtree diff limits limits@2 --db claims.duckdb --table claims
    """
    found = diffing.diff(old, new, source, table or db_table, **given(options))
    if format_ != "table":
        impact = pd.DataFrame([found.impact]) if found.impact else None
        parts = {"groups": found.groups, "settings": found.settings}
        parts |= {"impact": impact, "impact_by_group": found.impact_by_group}
        print_tables({name: part for name, part in parts.items() if part is not None}, format_)
        say_notes(found.notes)
        return
    changed = found.groups[found.groups["change"] != "same"]
    shown = {"Settings": found.settings, "Groups that changed": changed.head(_MOST_SHOWN)}
    if (by_group := found.impact_by_group) is not None:
        wanted = ["group", "claims", "changed_group", "changed_class", "newly_over", "no_longer_over", "money_change"]
        order = by_group["money_change" if "money_change" in by_group else "changed_class"].abs()
        shown["Largest effects"] = by_group.loc[order[order > 0].nlargest(15).index].filter(wanted)
    if shown := {title: part for title, part in shown.items() if len(part)}:
        print_tables(shown)
        say("")
    counts = found.groups["change"].value_counts()
    summary = ", ".join(f"{counts.get(change, 0):,} {change}" for change in ("added", "removed", "repriced", "same"))
    say(f"Groups: {summary}." + (" List them all with --format csv." if len(changed) > _MOST_SHOWN else ""))
    if found.impact:
        say("\n".join(_impact_lines(found.impact)))
    say_notes(found.notes)


def _impact_lines(total: dict[str, Any]) -> list[str]:
    lines = [
        "Of {claims:,} claims, {changed_group:,} change group. For {changed_rule:,}, the group's rule is not the same.",
        "Claims priced: {old_priced:,} -> {new_priced:,}",
    ]
    if "changed_class" in total:
        lines[1] = "The predicted class changes for {changed_class:,}."
    if "money_change" in total:
        share = "" if total["money_change_share"] is None else ", {money_change_share:+.2%}"
        lines.append("Their total price: {old_money:,.2f} -> {new_money:,.2f} ({money_change:+,.2f}" + share + ")")
    if "newly_over" in total:
        lines.append(
            "Over the limit: {old_over:,} -> {new_over:,} ({newly_over:,} newly, {no_longer_over:,} no longer)"
        )
        excess = ("withheld" if total[name] is None else f"{total[name]:,.2f}" for name in ("old_excess", "new_excess"))
        lines.append("Paid above the limit: " + " -> ".join(excess))
    return [line.format(**total) for line in lines]
