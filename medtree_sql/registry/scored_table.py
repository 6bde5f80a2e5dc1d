"""The table in which each claim gets one row, with the version that priced it."""

import json
from dataclasses import dataclass
from uuid import uuid4

from medtree_sql.columns import Column, ColumnHints
from medtree_sql.db.source import Source
from medtree_sql.errors import DatabaseError, MedtreeError, UsageError
from medtree_sql.registry.engines import TRAITS, statement
from medtree_sql.registry.published_view import AMOUNTS, OUTPUTS
from medtree_sql.registry.records import as_json
from medtree_sql.registry.relations import Relation, find, join_table_name, new_path
from medtree_sql.registry.service import Database, Service
from medtree_sql.registry.store import Publication, Registry
from medtree_sql.registry.switching import own_view
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql


@dataclass(frozen=True)
class ScoringPlan:
    dialect: Dialect
    view: Sql
    table: Sql
    record: list[Sql]  # in the registry, first
    create: list[Sql]
    add_scores: Sql


def live_view(db: Database, registry: Registry, name: str) -> tuple[Relation, Publication]:
    """The published view, once it is known to answer."""
    if not (live := registry.live(name)):
        raise MedtreeError(f"No version of {name!r} is live. Put one into service with `medtree publish`.")
    remedy = f"Mend it with `medtree publish {name}`, or publish a model that suits the table as it is now."
    view, made_by = own_view(registry, name) or (None, None)
    if view is None or made_by != live:
        raise MedtreeError(f"The view {name!r} was {'replaced by an older one' if view else 'dropped'}. {remedy}")
    with db.open(live.source_table, ColumnHints(needed=frozenset())) as source:
        present = {column.name for column in source.table.columns}
    if gone := [column for column in live.columns if column not in present and not column.startswith("medtree_")]:
        try:
            registry.data.rows(Sql(f"SELECT * FROM {registry.data.dialect.path(view.path)} WHERE 1 = 0"))
        except DatabaseError:
            raise MedtreeError(
                f"The view {name!r} no longer works: {live.source_table} has lost the column {gone[0]!r}. {remedy}"
            ) from None
    return view, live


def check_table(db: Database, live: Publication, table: str) -> None:
    """A job must be about the table that its view scores."""
    with db.open(table, ColumnHints(needed=frozenset())) as source:
        meant = join_table_name(source.table.path)
    if meant != live.source_table:
        raise MedtreeError(
            f"The view {live.name!r} scores {live.source_table}, but the job names {meant}. "
            "Correct the job, or publish again with that table."
        )


def plan_scoring(db: Database, registry: Registry, name: str, into: str, key: tuple[str, ...] | None) -> ScoringPlan:
    dialect, traits = registry.data.dialect, TRAITS[registry.data.dialect.name]
    view, live = live_view(db, registry, name)
    with db.open(live.source_table, ColumnHints(needed=frozenset(key or ()))) as source:
        keys = _checked_keys(source, key, live)
    wanted = {"name": name, "source_table": live.source_table, "key_columns": as_json([key.name for key in keys])}
    path = new_path(into, dialect)
    existing, known = find(registry.data, path), registry.select("medtree_scored_tables", wanted, scored_table=into)
    if existing:
        _check_own(registry, into, existing, known, wanted)
    # In the view's schema, unless it has its own: the scheduler's search path may not be ours.
    table = dialect.path(existing.path if existing else (*view.path[:-1], *path)[-len(view.path) :])
    is_class = AMOUNTS[0] not in live.columns
    names = [dialect.ident(key.name) for key in keys]
    # MySQL indexes a text key only by a copy with a collation of its own.
    exact = Sql(getattr(dialect, "exact_collation", ""))
    texts = [dialect.ident(key.name) for key in keys if exact and key.type == "text"]
    shared = {
        "scored": table,
        "view": dialect.path(view.path),
        "outputs": [Sql(output) for output in (*OUTPUTS, *(() if is_class else AMOUNTS))],
    }
    values = {name: dialect.text(Sql(f"v.{name}")) if name in texts else Sql(f"v.{name}") for name in names}
    record: list[Sql] = []
    create: list[Sql] = []
    if not existing:
        records = registry.records
        if known:
            record = [records.update("medtree_scored_tables", wanted, scored_table=into)]
        else:
            record = list(records.insert("medtree_scored_tables", [{"scored_table": into} | wanted]))
        create = [
            statement(
                "create_scored", dialect, keys=names, text_keys=texts, is_class=is_class, collation=exact, **shared
            )
        ]
        if traits.indexes_keys:
            create.append(Sql(f"CREATE UNIQUE INDEX medtree_{uuid4().hex[:16]} ON {table} ({', '.join(names)})"))
    add_scores = statement("add_scores", dialect, keys=values, **shared)
    return ScoringPlan(dialect, dialect.path(view.path), table, record, create, add_scores)


def score_new_claims(service: Service, into: str, key: tuple[str, ...] | None) -> int:
    """Add the claims that have no score yet, and count them."""

    def count(plan: ScoringPlan) -> int:
        with service.db.reading() as registry:
            return int(registry.data.rows(Sql(f"SELECT COUNT(*) FROM {plan.table}"))[0][0])

    with service.db.reading() as registry:
        plan = plan_scoring(service.db, registry, service.name, into, key)
    before = 0 if plan.create else count(plan)
    service.write(plan.record, [*plan.create, plan.add_scores])
    return count(plan) - before


def _checked_keys(source: Source, key: tuple[str, ...] | None, live: Publication) -> list[Column]:
    table, dialect = source.table, source.session.dialect
    keys = list(dict.fromkeys(table.column(name) for name in key or table.primary_key))
    if not keys:
        raise UsageError(f"{table.name} has no primary key. Name the column that identifies a claim: [score] key.")
    if new := [column.name for column in keys if column.name not in live.columns]:
        raise MedtreeError(f"The key {new[0]!r} is newer than the view. Add it with `medtree publish {live.name}`.")
    names = [column.name for column in keys]
    # Only SQLite lets a primary key be NULL.
    if set(names) == set(table.primary_key) and dialect.name != "sqlite":
        return keys
    ((faulty,),) = source.session.rows(
        statement("key_faults", dialect, table=table.sql, keys=list(map(dialect.ident, names)))
    )
    if faulty:
        raise MedtreeError(
            f"{int(faulty):,} rows of {table.name} have a NULL or repeated {', '.join(names)}, so each claim could not "
            "be scored exactly once. Correct them, or name the columns that identify a claim in [score] key."
        )
    return keys


def _check_own(
    registry: Registry, into: str, existing: Relation, known: list[tuple[str, ...]], wanted: dict[str, str]
) -> None:
    foreign = MedtreeError(
        f"There is already a table or view {into!r} that medtree did not make for scores. It was left as it is. "
        "Choose another name in [score] into."
    )
    if not known or existing.definition is not None:
        raise foreign
    name, table, keys = known[0]
    if known[0] != tuple(wanted.values()):
        raise MedtreeError(
            f"{into} holds the scores of {name!r} on {table}, by {', '.join(json.loads(keys))}. "
            "Keep that key, or choose another table in [score] into."
        )
    try:
        registry.data.rows(
            Sql(f"SELECT s.medtree_scored_at FROM {registry.data.dialect.path(existing.path)} s LIMIT 0")
        )
    except DatabaseError:
        raise foreign from None
