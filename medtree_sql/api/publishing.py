"""Putting models into service, and reading a registry."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from medtree_sql.api.model import Model, load
from medtree_sql.errors import UsageError
from medtree_sql.registry import listing
from medtree_sql.registry.options import RegistryOptions
from medtree_sql.registry.service import Database
from medtree_sql.registry.store import Registry, split_reference
from medtree_sql.registry.switching import Plan, Switch, carry_out, dry_run_script, plan_publish, plan_rollback


def publish(
    model: Any, db: Any, table: str | None = None, name: str | None = None, *, dry_run: bool = False, **options: Any
) -> Switch:
    """Register a model as the next version of `name`, and switch the view of that name to it.

    `model` is a Model, a file, or a registered NAME or NAME@VERSION. `table` defaults to that of the live version.
    A dry run needs only SELECT, changes nothing, and returns the statements in `.sql`.
    The options are `registry`, `password_env` and `wait`.
    """
    database = database_at(db, options)
    if is_reference(model):
        name = name or split_reference(model)[0]
    elif not isinstance(model, Model):
        model = load(model)
    if not name:
        raise UsageError("Give the model a name, with `name`. Its view will have that name too.")

    def plan(registry: Registry) -> Plan:
        if isinstance(model, Model):
            return plan_publish(database, registry, name, model.forest, table)
        owner, version = registry.resolve(model)
        return plan_publish(
            database, registry, name, version if owner == name else registry.forest(owner, version), table
        )

    return _switch(database, name, plan, dry_run)


def rollback(name: str, db: Any, *, dry_run: bool = False, **options: Any) -> Switch:
    """Switch a view back to the version that was live before. Claims that are scored already keep their scores."""
    database = database_at(db, options)
    return _switch(database, name, lambda registry: plan_rollback(database, registry, name), dry_run)


def models(db: Any, name: str | None = None, **options: Any) -> pd.DataFrame:
    """Each registered version, and whether it is live, retired or a draft. Times are in UTC."""
    with database_at(db, options).reading() as registry:
        if name:
            registry.require(name)
        return listing.versions(registry, name)


def history(db: Any, name: str | None = None, **options: Any) -> dict[str, pd.DataFrame]:
    """The `publications` and `runs` of one name or of all. Times are in UTC."""
    with database_at(db, options).reading() as registry:
        return listing.history(registry, name)


def load_registered(name: str, db: Any, **options: Any) -> Model:
    """Read NAME@VERSION from a registry. A bare NAME is the live version, or the newest if none is live."""
    with database_at(db, options).reading() as registry:
        return Model(registry.forest(*registry.resolve(name)))


def is_reference(model: Any) -> bool:
    """Where a registry is at hand, text that does not name a model file names a registered model."""
    return isinstance(model, str) and not model.lower().endswith(".json") and not os.path.isfile(model)  # noqa: PTH113


def database_at(db: Any, options: dict[str, Any]) -> Database:
    chosen = RegistryOptions.build(options)
    return Database(db, chosen, chosen.source)


def _switch(database: Database, name: str, plan: Callable[[Registry], Plan], dry_run: bool) -> Switch:
    if dry_run:
        with database.reading() as registry:
            planned = plan(registry)
            return replace(planned.switch, sql=dry_run_script(registry, planned))
    with database.locked(name) as service:
        with database.reading() as registry:
            planned = plan(registry)
        carry_out(service, planned)
    return planned.switch
