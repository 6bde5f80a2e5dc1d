from datetime import timedelta

from medtree_sql.sql.dialect import EPOCH, Dialect
from medtree_sql.sql.render import Sql


class SQLite(Dialect):
    name = "sqlite"
    double_type = Sql("REAL")
    version = "sqlite_version()"
    # A misspelt name in double quotes would be read as text.
    quote = "`"
    # The parser's stack also holds whatever query the scoring SELECT is put in.
    max_case_nesting = 10
    most_leaf_reads = 4
    fence = computed_once = Sql("LIMIT -1 OFFSET 0")
    # Of two columns with one name SQLite would silently read the first; this makes the name ambiguous instead.
    clash_guard = Sql("JOIN (SELECT 1 AS medtree_leaf) ON medtree_leaf = 1 -- fails on a table that is scored already")

    def double_literal(self, value: float) -> Sql:
        # Short decimals are sometimes read one bit off.
        exact = abs(value) < 1e9 and float(value * 64).is_integer()
        return super().double_literal(value) if exact else Sql(f"{value:.17e}")

    def moment_literal(self, seconds: float) -> Sql:
        return Sql(f"'{(EPOCH + timedelta(seconds=seconds)).isoformat(' ', 'microseconds').removesuffix('000')}'")

    def number(self, column: Sql) -> Sql:
        # Importing a CSV leaves empty text for a missing number, and a cast would make that 0.
        return self.double(Sql(f"NULLIF({column}, '')"))

    def text(self, column: Sql) -> Sql:
        return Sql(f"CAST({column} AS TEXT) COLLATE BINARY")

    def flag(self, column: Sql) -> Sql:
        return column

    def moment(self, column: Sql) -> Sql:
        return Sql(f"strftime('%Y-%m-%d %H:%M:%f', {column})")

    def seconds(self, column: Sql) -> Sql:
        return Sql(f"(ROUND((julianday({column}) - 2440587.5) * 86400000) / 1000)")

    def floor_to_integer(self, value: Sql) -> Sql:
        return self.integer(value)

    def least(self, first: Sql, second: Sql) -> Sql:
        return Sql(f"MIN({first}, {second})")

    def greatest(self, first: Sql, second: Sql) -> Sql:
        return Sql(f"MAX({first}, {second})")

    def _byte(self, blob: Sql, index: Sql, bits: int) -> Sql:
        # No function gives a byte's value, but its place among all bytes does.
        return Sql(f"instr(x'{bytes(range(1, 1 << bits)).hex()}', substr({blob}, {index} + 1, 1))")

    def is_integer_text(self, text: Sql) -> Sql:
        return Sql(f"({self.text(self.integer(text))} = {text} AND length(ltrim({text}, '-')) <= 18)")

    def text_hash(self, text: Sql) -> Sql:
        return Sql(f"medtree_text_hash({text})")  # registered by the session
