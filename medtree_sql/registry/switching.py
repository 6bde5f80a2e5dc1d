"""Publishing and rolling back. A switch is planned from reads alone, and then either run or printed."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from uuid import uuid4

from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.registry.engines import TRAITS
from medtree_sql.registry.published_view import published_view, switch_statements
from medtree_sql.registry.records import as_json, digest_of, stored_text
from medtree_sql.registry.relations import Relation, find, join_table_name, new_path
from medtree_sql.registry.schema import upgrade_statements
from medtree_sql.registry.scripts import script, transaction
from medtree_sql.registry.service import Database, Service
from medtree_sql.registry.store import Publication, Registry, split_reference, standing
from medtree_sql.scoring.predictions import scoring_hints
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Forest


@dataclass(frozen=True)
class Switch:
    """What a publish or rollback did, or in a dry run would do."""

    name: str
    version: int
    previous: int | None  # the version that was live
    table: str
    changed: bool  # False: that version was live already
    notes: tuple[str, ...] = ()
    sql: str | None = field(default=None, repr=False)  # a dry run's script


@dataclass(frozen=True)
class Plan:
    """The registry announces the switch, the view changes in one step, and the registry confirms it."""

    switch: Switch
    before: list[Sql] = field(default_factory=list)
    view: list[Sql] = field(default_factory=list)
    after: list[Sql] = field(default_factory=list)


def check_name(name: str, registry: Registry) -> tuple[str, ...]:
    if split_reference(name)[1] is not None:
        raise UsageError(f"The name {name!r} would be read as NAME@VERSION. Choose another.")
    return new_path(name, registry.data.dialect)


def own_view(registry: Registry, name: str) -> tuple[Relation, Publication] | None:
    """The view of this name and the publication that made it; an error if the name is something else's."""
    existing = find(registry.data, check_name(name, registry))
    if existing is None:
        return None
    if existing.definition == "":
        raise MedtreeError(f"This account may not read the view {name!r}. Ask for SELECT and SHOW VIEW on it.")
    for publication in registry.publications(name):
        if publication.mark in (existing.definition or ""):
            return existing, publication
    raise MedtreeError(
        f"There is already a {'view' if existing.definition else 'table'} {existing.path[-1]!r} that medtree did not "
        f"publish as {name!r}. It was left as it is. Choose another name, or drop it yourself."
    )


def plan_publish(
    db: Database, registry: Registry, name: str, model: Forest | int, table: str | None, action: str = "publish"
) -> Plan:
    """`model` is a new model, or the number of one of the name's versions."""
    records, publications = registry.records, registry.publications(name)
    live = registry.live(name)
    existing, made_by = own_view(registry, name) or (None, None)
    digests = registry.digests(name)
    if isinstance(model, int):
        forest, version = registry.forest(name, model), model
    else:
        forest, digest = model, digest_of(stored_text(model))
        version = next((known for known in digests if digests[known] == digest), max(digests, default=0) + 1)
    if live and live.version != version:
        check_same_kind(name, registry.forest(name, live.version), forest)
    fitted_on = forest.origin.table if isinstance(model, int) else None
    if not (table := table or (live.source_table if live else fitted_on)):
        raise UsageError(f"Name the table that the view {name!r} is to score, with `table`.")

    mark = f"medtree_{uuid4().hex[:16]}"
    with db.open(table, scoring_hints(forest)) as source:
        view = published_view(forest, source, version, mark, made_by.columns if made_by else [])
        table = join_table_name(source.table.path)
    if live and live.source_table != table:
        _check_new_table(registry, live, table)
    is_current = live and live == made_by and (live.version, live.source_table) == (version, table)
    changed = not (action == "publish" and live and is_current and live.columns == view.columns)
    switch = Switch(name, version, live.version if live else None, table, changed, view.notes)
    if not changed:
        return Plan(switch)

    dialect, number = registry.data.dialect, len(publications) and publications[-1].number
    announced = Publication(
        name, number + 1, version, action, "pending", records.now, records.user, dialect.name, table,
        as_json(view.columns), mark,
    )  # fmt: skip
    return Plan(
        switch,
        [
            *([] if version in digests else records.add_version(name, version, forest, {})),
            *records.insert("medtree_publications", [asdict(announced)]),
        ],
        switch_statements(dialect, check_name(name, registry), existing, view.select),
        [records.update("medtree_publications", {"state": "done"}, name=name, number=announced.number)],
    )


def plan_rollback(db: Database, registry: Registry, name: str) -> Plan:
    registry.require(name)
    stack = standing(registry.publications(name))
    if len(stack) < 2:
        state = f"version {stack[0].version} is the first that was published" if stack else "no version is live"
        raise MedtreeError(f"{name!r} has nothing to roll back to: {state}. To choose one, publish {name}@VERSION.")
    earlier = stack[-2]
    return plan_publish(db, registry, name, earlier.version, earlier.source_table, "rollback")


def carry_out(service: Service, plan: Plan) -> None:
    service.prepare()
    if not plan.switch.changed:
        return
    try:
        service.write(plan.before, plan.view, plan.after)
    except MedtreeError as error:
        with suppress(MedtreeError):
            service.prepare()
        if "view column" in str(error) or "columns from view" in str(error):
            raise MedtreeError(
                f"{error}\nPostgreSQL lets a view only gain columns. Publish under another name, or drop the view."
            ) from None
        raise


def dry_run_script(registry: Registry, plan: Plan) -> str:
    home, data, name = registry.home.dialect, registry.data.dialect, plan.switch.name
    if not plan.switch.changed:
        return f"-- Version {plan.switch.version} is live already. There is nothing to run.\n"
    settings = list(map(Sql, TRAITS[home.name].script_settings))
    first = [*upgrade_statements(home, registry.revision), *registry.mending(name), *plan.before]
    if home is data:
        return script([*settings, *transaction(home, [*first, *plan.view, *plan.after])])
    return (
        f"-- 1. In the registry\n{script([*settings, *transaction(home, first)])}\n"
        f"-- 2. In Spark\n{script(plan.view)}\n-- 3. In the registry\n{script(plan.after)}"
    )


def check_same_kind(name: str, live: Forest, new: Forest) -> None:
    def predicts(forest: Forest) -> str:
        return f"{forest.target.type} classes" if forest.classes else "amounts"

    if predicts(live) != predicts(new):
        raise MedtreeError(
            f"{name!r} predicts {predicts(live)}, and this model predicts {predicts(new)}. "
            "That would change the type of the view's columns. Publish it under another name."
        )


def _check_new_table(registry: Registry, live: Publication, table: str) -> None:
    """The keys of two tables must not mix in one scored table: a claim could be taken for one that is scored."""
    for (scored,) in registry.select("medtree_scored_tables", ("scored_table",), name=live.name):
        if find(registry.data, new_path(scored, registry.data.dialect)):
            raise MedtreeError(
                f"{scored} holds scores of {live.source_table} under {live.name!r}, so that view cannot move to "
                f"{table}. Publish under another name, or rename {scored} first."
            )
