"""How the engines differ in keeping a registry and its views."""

from dataclasses import dataclass
from typing import Any

from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql, render


@dataclass(frozen=True)
class Traits:
    folder: str  # in sql_templates/registry/
    own_templates: tuple[str, ...] = ()  # those that the folder has its own version of
    now: str = ""  # in UTC
    user: str | None = None  # None: the engine has no accounts
    begin: str = "BEGIN"
    embedded: bool = False  # a file, which is locked as a whole
    replaces_views: bool = True  # else drop and create, in one transaction
    indexes_keys: bool = False  # a scored table needs a CREATE UNIQUE INDEX
    has_scheduler: bool = False
    longest_name: tuple[int, str] = (200, "characters")
    settings: tuple[str, ...] = ()  # for each session that writes; {seconds} is how long to wait for a lock
    script_settings: tuple[str, ...] = ()  # what a DBA's client needs besides


_MYSQL = Traits(
    "mysql",
    ("find", "lock", "replace_view", "create_scored", "add_scores", "schedule", "scheduled", "unschedule"),
    now="UTC_TIMESTAMP(6)",
    user="CURRENT_USER()",
    has_scheduler=True,
    longest_name=(64, "characters"),
    # At REPEATABLE READ, INSERT ... SELECT would block the writers of the claims table.
    settings=("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", "SET SESSION lock_wait_timeout = {seconds}"),
    script_settings=("SET NAMES utf8mb4",),
)
TRAITS = {
    "duckdb": Traits("duckdb", ("find",), now="(now() AT TIME ZONE 'UTC')", embedded=True),
    "sqlite": Traits(
        "sqlite",
        ("find",),
        now="strftime('%Y-%m-%d %H:%M:%f', 'now')",
        begin="BEGIN IMMEDIATE",
        embedded=True,
        replaces_views=False,
        indexes_keys=True,
        settings=("PRAGMA busy_timeout = {seconds}000",),
    ),
    "postgresql": Traits(
        "postgresql",
        ("find", "lock", "replace_view", "add_scores", "schedule", "scheduled_command", "scheduled", "unschedule"),
        now="(clock_timestamp() AT TIME ZONE 'UTC')",
        user="CURRENT_USER",
        indexes_keys=True,
        has_scheduler=True,
        longest_name=(63, "bytes"),
        settings=("SET lock_timeout = '{seconds}s'", "SET jit = off"),
        script_settings=("SET client_encoding = 'UTF8'",),
    ),
    "mariadb": _MYSQL,
    "mysql": _MYSQL,
    "spark": Traits("spark", now="current_timestamp()"),
}


def statement(template: str, dialect: Dialect, /, **values: Any) -> Sql:
    """Render a registry template, in the engine's own version if it has one. `now` is the time in UTC there."""
    traits = TRAITS[dialect.name]
    folder = f"registry/{traits.folder}" if template in traits.own_templates else "registry"
    return render(f"{folder}/{template}", dialect, now=Sql(traits.now), **values)
