"""Reading a registry. It needs only SELECT."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from medtree_sql.db.session import Session
from medtree_sql.errors import MedtreeError, listed, suggest
from medtree_sql.registry.engines import statement
from medtree_sql.registry.records import Records, digest_of
from medtree_sql.registry.relations import find
from medtree_sql.registry.schema import revision_of
from medtree_sql.sql.names import split_table_name
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.model_file import from_json


@dataclass(frozen=True)
class Publication:
    """One switch of a view."""

    name: str
    number: int
    version: int
    action: str  # publish or rollback
    state: str  # pending, done or abandoned
    published_at: Any
    published_by: str
    engine: str
    source_table: str
    view_columns: str  # a JSON list
    mark: str  # occurs in the definition of the view that it made

    @property
    def columns(self) -> list[str]:
        return list(json.loads(self.view_columns))


def standing(publications: Iterable[Publication]) -> list[Publication]:
    """The publications that no rollback has undone. The last is live, and a rollback returns to the one before."""
    stack: list[Publication] = []
    for new in publications:
        if new.state != "done":
            continue
        if new.action == "rollback":
            del stack[-2:]
        elif stack and (stack[-1].version, stack[-1].source_table) == (new.version, new.source_table):
            stack.pop()
        stack.append(new)
    return stack


def split_reference(reference: str) -> tuple[str, int | None]:
    """NAME or NAME@VERSION."""
    found = re.fullmatch(r"(.+)@([0-9]{1,9})", reference, re.DOTALL)
    return (found[1], int(found[2])) if found else (reference, None)


class Registry:
    """`home` keeps the registry and `data` the claims and views. They are one session, except for Spark."""

    def __init__(self, home: Session, data: Session) -> None:
        self.home, self.data = home, data
        self.records = Records(home.dialect)
        self.revision = revision_of(home)

    def select(self, table: str, columns: Iterable[str], **matching: Any) -> list[tuple[Any, ...]]:
        """Rows whose columns have the values given; None matches anything."""
        if self.revision is None:
            return []
        dialect = self.home.dialect
        wanted = self.records.literals({column: value for column, value in matching.items() if value is not None})
        names = [dialect.ident(column) for column in columns]
        return self.home.rows(statement("select", dialect, table=Sql(table), columns=names, matching=wanted))

    def digests(self, name: str) -> dict[int, str]:
        """Each version of a name, oldest first."""
        return dict(sorted(self.select("medtree_models", ("version", "digest"), name=name)))

    def require(self, name: str) -> list[int]:
        """The versions of a name that must have some."""
        if versions := list(self.digests(name)):
            return versions
        names = sorted({known for (known,) in self.select("medtree_models", ("name",))})
        remedy = suggest(name, names, "model") if names else "Nothing is registered there; use `medtree publish`."
        raise MedtreeError(f"There is no model {name!r} in the registry. {remedy}")

    def resolve(self, reference: str) -> tuple[str, int]:
        """A bare name means the live version, or the newest draft if none is live."""
        name, version = split_reference(reference)
        versions = self.require(name)
        if version is None:
            live = self.live(name)
            return name, live.version if live else versions[-1]
        if version not in versions:
            raise MedtreeError(f"{name!r} has no version {version}. Choose from {listed(map(str, versions[::-1]))}.")
        return name, version

    def forest(self, name: str, version: int) -> Forest:
        parts = self.select("medtree_model_parts", ("part", "body"), name=name, version=version)
        text = "".join(body or "" for _, body in sorted(parts))
        if digest_of(text) != self.digests(name).get(version):
            raise MedtreeError(
                f"The model {name}@{version} was changed after it was registered. "
                "Restore medtree_models and medtree_model_parts from a backup."
            )
        return from_json(text, f"{name}@{version}")

    def publications(self, name: str | None) -> list[Publication]:
        """Oldest first. Where a switch was cut short, the view itself says whether it happened."""
        rows = self.select("medtree_publications", (field.name for field in fields(Publication)), name=name)
        return [self._settled(Publication(*row)) for row in sorted(rows, key=lambda row: row[:2])]

    def live(self, name: str) -> Publication | None:
        stack = standing(self.publications(name))
        return stack[-1] if stack else None

    def mending(self, name: str) -> list[Sql]:
        """Statements that record how switches that were cut short ended. The name must be locked."""
        pending = {number for (number,) in self.select("medtree_publications", ("number",), name=name, state="pending")}
        return [
            self.records.update("medtree_publications", {"state": found.state}, name=name, number=found.number)
            for found in (self.publications(name) if pending else ())
            if found.number in pending
        ]

    def _settled(self, publication: Publication) -> Publication:
        if publication.state != "pending" or publication.engine != self.data.dialect.name:
            return publication
        view = find(self.data, split_table_name(publication.name))
        if view and view.definition == "":
            return publication
        return replace(publication, state="done" if view and publication.mark in str(view.definition) else "abandoned")
