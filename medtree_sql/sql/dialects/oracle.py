"""Oracle, for exports only. Never run on a real server."""

import re
from datetime import timedelta

lazy from sqlalchemy.dialects.oracle.base import RESERVED_WORDS

from medtree_sql.errors import MedtreeError
from medtree_sql.sql.dialect import EPOCH, Dialect
from medtree_sql.sql.render import Sql


class Oracle(Dialect):
    name = "oracle"
    double_type = Sql("BINARY_DOUBLE")
    max_in_list = 1000
    has_booleans = False
    caveat = "Written from the Oracle documentation (12.2 or later), and not run on a real server."

    def ident(self, name: str) -> Sql:
        """A plain lower-case name means Oracle's upper-case one, as it does in SQLAlchemy."""
        if '"' in name:
            raise MedtreeError(f"Oracle allows no double quote in a name, as in {name!r}. Rename it.")
        if not re.fullmatch("[a-z][a-z0-9_]*", name):
            return super().ident(name)
        return super().ident(name.upper()) if name.upper() in RESERVED_WORDS else Sql(name)

    def text_literal(self, value: str) -> Sql:
        return Sql("N" + super().text_literal(value))

    def moment_literal(self, seconds: float) -> Sql:
        return Sql(f"TIMESTAMP '{(EPOCH + timedelta(seconds=seconds)).isoformat(' ', 'microseconds')}'")

    def double_result(self, value: Sql) -> Sql:
        return self.double(value)

    def number(self, column: Sql) -> Sql:
        return Sql(f"NULLIF({self.double(column)}, CAST('NaN' AS BINARY_DOUBLE))")

    def text(self, column: Sql) -> Sql:
        return Sql(f"CAST({column} AS NVARCHAR2(2000))")

    def seconds(self, column: Sql) -> Sql:
        return Sql(f"((CAST({column} AS DATE) - DATE '1970-01-01') * 86400)")
