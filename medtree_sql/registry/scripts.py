"""Statements as a file for a DBA to run."""

from collections.abc import Iterable

from medtree_sql.registry.engines import TRAITS
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql


def transaction(dialect: Dialect, statements: Iterable[Sql]) -> list[Sql]:
    return [Sql(TRAITS[dialect.name].begin), *statements, Sql("COMMIT")]


def script(statements: Iterable[Sql]) -> str:
    # An event's body has semicolons of its own, at which the client would stop reading.
    return "\n".join(
        f"DELIMITER //\n{text}//\nDELIMITER ;\n" if text.startswith("CREATE EVENT") else f"{text};\n"
        for text in statements
    )
