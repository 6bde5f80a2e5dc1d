"""The registry's revision, and upgrading it with Alembic."""

from importlib import import_module
from importlib.resources import files
from typing import Any

lazy from alembic import command
lazy from alembic.config import Config

from medtree_sql.errors import MedtreeError
from medtree_sql.registry.link import Link
from medtree_sql.registry.relations import Reader, find
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql

# Listed here so that only an upgrade pays for importing Alembic. A test checks them against migrations/.
REVISIONS = ("0001",)
VERSION_TABLE = "medtree_alembic_version"
_FIRST_TABLES = ("models", "model_parts", "groups", "publications", "runs", "scored_tables")


def revision_of(session: Reader) -> str | None:
    """None if there is no registry, or only part of one."""
    if not find(session, (VERSION_TABLE,)):
        for table in (f"medtree_{table}" for table in _FIRST_TABLES):
            # Another command may have begun the registry since the first look.
            if find(session, (table,)) and not find(session, (VERSION_TABLE,)):
                raise MedtreeError(
                    f"There is a table {table} but no {VERSION_TABLE}. If it is part of a registry, restore "
                    f"{VERSION_TABLE} or grant SELECT on it. If it is your own, rename it."
                )
        return None
    found = [revision for (revision,) in session.rows(Sql(f"SELECT version_num FROM {VERSION_TABLE}"))]
    if unknown := [revision for revision in found if revision not in REVISIONS]:
        raise MedtreeError(
            f"The registry was written by a newer release (revision {unknown[0]}; this one knows {REVISIONS[-1]}). "
            "It was left untouched. Upgrade medtree-sql to use it."
        )
    return max(found, default=None)


def upgrade(link: Link) -> None:
    """Bring the registry to the newest revision."""
    with link.locked(""), link.connected():
        if revision_of(link) != REVISIONS[-1]:
            with link.transaction() as connection:
                _alembic(link.dialect, "head", connection=connection)


def upgrade_statements(dialect: Dialect, revision: str | None) -> list[Sql]:
    """The same upgrade as text."""
    if revision == REVISIONS[-1]:
        return []
    statements = _Statements()
    _alembic(dialect, f"{revision or 'base'}:head", url=f"{dialect.name}://", output_buffer=statements)
    return statements


class _Statements(list[Sql]):
    """Alembic writes one statement or comment at a time."""

    def write(self, text: str) -> None:
        if not text.startswith("--"):
            self.append(Sql(text.strip().removesuffix(";")))

    def flush(self) -> None:
        pass


def _alembic(dialect: Dialect, revisions: str, **settings: Any) -> None:
    if dialect.name == "duckdb":
        import_module("duckdb_sqlalchemy.alembic_impl")
    config = Config(attributes={"version_table": VERSION_TABLE, "transactional_ddl": False, **settings})
    config.set_main_option("script_location", str(files("medtree_sql.migrations")).replace("%", "%%"))
    command.upgrade(config, revisions, sql="output_buffer" in settings)
