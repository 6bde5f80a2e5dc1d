"""The view that a publication makes. Its columns keep their order and types from one version to the next."""

from dataclasses import dataclass, replace

from medtree_sql.columns import match_name
from medtree_sql.db.source import Source
from medtree_sql.errors import MedtreeError
from medtree_sql.registry.engines import TRAITS, statement
from medtree_sql.registry.priced import group_value
from medtree_sql.registry.relations import Relation
from medtree_sql.scoring.predictions import scored
from medtree_sql.scoring.view import output_names
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Forest

OUTPUTS = ("medtree_version", "medtree_group", "medtree_leaf", "medtree_status", "medtree_prediction")
# Every view of amounts has these, so that a scored table need not change when standards are first published.
AMOUNTS = ("medtree_standard", "medtree_limit")
_TRIAL_ROWS = 20_000


@dataclass(frozen=True)
class PublishedView:
    select: Sql
    columns: list[str]
    notes: tuple[str, ...]


def published_view(forest: Forest, source: Source, version: int, mark: str, earlier: list[str]) -> PublishedView:
    """The view's SELECT, tried on the table. `earlier` are the columns of the view that it replaces."""
    dialect, table = source.session.dialect, source.table
    names = [column.name for column in table.present]
    if taken := [name for name in names if name.lower().startswith("medtree_")]:
        raise MedtreeError(f"{table.name} has a column {taken[0]}, so it is scored already. Give the table behind it.")
    stored = replace(source, table=replace(table, sql=dialect.path(table.path)))
    select = scored(forest, stored)

    def column(name: str) -> Sql:
        return Sql(f"{mark}.{dialect.ident(name)}")

    given = list(output_names(forest))
    values = {name: column(name) for name in [*names, *OUTPUTS, *given]}
    values["medtree_version"] = Sql(version)
    values["medtree_group"] = group_value(forest, source, mark)
    # A column that this version lacks stays, empty, so that dependent views and queries survive.
    kept = [name for name in earlier if name.startswith("medtree_")]
    for name in [*(() if forest.classes else AMOUNTS), *kept]:
        values.setdefault(name, dialect.double(Sql("NULL")))
    order = list(dict.fromkeys([*(name for name in earlier if name in values), *values]))
    columns = {name: values[name] for name in order}
    select = statement("published_select", dialect, columns=columns, scored=select, mark=Sql(mark))
    notes = [
        f"{table.name} has no column {column.name!r}, so the view does not apply the cleaning rules that read it."
        for column in forest.scoring_columns()
        if not match_name(column.name, names)
    ]
    return PublishedView(select, order, (*notes, *_trial(forest, source, select, given)))


def _trial(forest: Forest, source: Source, select: Sql, outputs: list[str]) -> list[str]:
    dialect, table = source.session.dialect, source.table.name

    def statuses(most: int | None) -> dict[str, int]:
        query = statement("trial", dialect, select=select, outputs=list(map(dialect.ident, outputs)), most=most)
        return {status: n for status, n, *_ in source.session.rows(query)}

    counts = statuses(_TRIAL_ROWS)
    if counts.get("no_tree") == _TRIAL_ROWS:
        counts = statuses(None)
    if forest.by and set(counts) == {"no_tree"}:
        raise MedtreeError(
            f"No row of {table} has a {forest.by.name} that the model knows, so the view would price nothing. "
            "Check that it is the right table, and that its codes are spelt as in the fit."
        )
    total = sum(counts.values())
    if not total:
        return [f"{table} is empty, so the view was checked on its columns alone."]
    meanings = {
        "no_tree": "have no tree",
        "fallback": "were placed despite a NULL or an unseen code",
        "excluded": "are excluded by the cleaning rules",
    }
    return [
        f"Of {total:,} rows tried, {counts[status]:,} {meaning}."
        for status, meaning in meanings.items()
        if counts.get(status)
    ]


def switch_statements(dialect: Dialect, path: tuple[str, ...], existing: Relation | None, select: Sql) -> list[Sql]:
    """A first CREATE fails, rather than replace whatever has taken the name since it was checked."""
    view = dialect.path(existing.path if existing else path)
    if existing is None:
        return [dialect.create_view(view, select)]
    if TRAITS[dialect.name].replaces_views:
        return [statement("replace_view", dialect, view=view, select=select, settings=existing.settings)]
    return [Sql(f"DROP VIEW {view}"), dialect.create_view(view, select)]
