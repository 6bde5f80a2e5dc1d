from datetime import timedelta

from medtree_sql.errors import MedtreeError
from medtree_sql.sql.dialect import EPOCH, Dialect
from medtree_sql.sql.render import Sql

# Spark substitutes ${...} anywhere in a statement before reading it.
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "$": "\\u0024", "\r": "\\r", "\0": "\\0"})


class Spark(Dialect):
    name = "spark"
    quote = "`"
    columnar = True
    shares_ctes = False
    has_nan = True
    max_case_nesting = 20

    def ident(self, name: str) -> Sql:
        if "${" in name:
            raise MedtreeError(f"Spark would read the name {name!r} as a variable. Rename it.")
        return super().ident(name)

    def text_literal(self, value: str) -> Sql:
        return Sql(f"'{value.translate(_ESCAPES)}'")

    def moment_literal(self, seconds: float) -> Sql:
        return Sql(f"TIMESTAMP_NTZ '{EPOCH + timedelta(seconds=seconds)}'")

    def number(self, column: Sql) -> Sql:
        return Sql(f"NANVL({self.double(column)}, NULL)")

    def text(self, column: Sql) -> Sql:
        return Sql(f"CAST({column} AS STRING)")

    def moment(self, column: Sql) -> Sql:
        return Sql(f"CAST({column} AS TIMESTAMP_NTZ)")

    def seconds(self, column: Sql) -> Sql:
        return self.double(Sql(f"CAST({self.moment(column)} - {self.moment_literal(0)} AS DECIMAL(18, 6))"))

    def floor_to_integer(self, value: Sql) -> Sql:
        return self.integer(value)

    def _byte(self, blob: Sql, index: Sql, bits: int) -> Sql:
        byte = f"substring({blob}, {self.integer(index)} + 1, 1)"
        return Sql(f"ascii({byte})") if bits < 8 else self.integer(Sql(f"conv(hex({byte}), 16, 10)"))

    def is_integer_text(self, text: Sql) -> Sql:
        return Sql(f"{text} RLIKE '^(0|-?[1-9][0-9]{{0,17}})\\\\z'")

    def text_hash(self, text: Sql) -> Sql:
        return self.bigint(Sql(f"conv(substr(sha2({text}, 256), 1, 8), 16, 10)"))
