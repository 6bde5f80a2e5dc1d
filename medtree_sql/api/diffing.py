"""Comparing two models, in themselves and on a table."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from medtree_sql.api.model import as_model
from medtree_sql.api.publishing import is_reference, load_registered
from medtree_sql.config import SourceOptions
from medtree_sql.db.source import open_source
from medtree_sql.errors import UsageError
from medtree_sql.registry.changes import changed_groups, changed_settings, rerouted
from medtree_sql.registry.impact import impact_hints, measure_impact
from medtree_sql.scoring.numbering import selected
from medtree_sql.tree.forest import Forest


@dataclass(frozen=True)
class Difference:
    settings: pd.DataFrame  # the options and sources that differ
    groups: pd.DataFrame  # every group of either model, with its `change`
    impact: dict[str, Any] | None = None  # on the table, if one was given
    impact_by_group: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()


def diff(
    old: Any,
    new: Any,
    source: Any = None,
    table: str | None = None,
    *,
    db: Any = None,
    where: str | None = None,
    **options: Any,
) -> Difference:
    """What changed from one model to another; on a table, how many claims change group or flag, and the money.

    A model is a Model, a file, or with `db` a registered NAME or NAME@VERSION. `source` defaults to `db`.
    """
    source_options = SourceOptions.take(options)
    SourceOptions.build(options)  # refuses what is left

    def forest(model: Any) -> Forest:
        if db is not None and is_reference(model):
            return load_registered(model, db, password_env=source_options.password_env).forest
        return as_model(model).forest

    if source is None and (table or where):
        if db is None or not table:
            raise UsageError("To compare on claims, give a source, or `db` and `table`.")
        source = db
    first, second = forest(old), forest(new)
    if bool(first.classes) != bool(second.classes):
        raise UsageError("One model predicts classes and the other amounts, so they cannot be compared.")
    settings, groups = changed_settings(first, second), changed_groups(first, second)
    notes = ("Rows with a NULL or an unseen code may now go another way.",) if rerouted(first, second) else ()
    if source is None:
        return Difference(settings, groups, notes=notes)
    with open_source(source, table, source_options, impact_hints(first, second, where), scratch=False) as opened:
        impact = measure_impact(first, second, selected(opened, where))
    return Difference(settings, groups, impact.total, impact.by_group, (*opened.notes, *notes))
