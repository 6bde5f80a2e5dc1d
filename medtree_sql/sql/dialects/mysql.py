"""MySQL, and MariaDB where it differs."""

from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql


class MySQL(Dialect):
    name = "mysql"
    bigint_type = integer_type = Sql("SIGNED")
    quote = "`"
    # One statement cannot name a temporary table twice, even through a WITH query.
    shares_ctes = False
    most_leaf_reads = 100
    fence = Sql("LIMIT 18446744073709551615")
    exact_collation = "utf8mb4_0900_bin"

    def text_literal(self, value: str) -> Sql:
        # A backslash depends on sql_mode, and a view's text is stored in a three-byte encoding.
        plain = super().text_literal(value)
        awkward = "\\" in value or "\r" in value or max(value, default="") > "\uffff"
        return Sql(f"CONVERT(x'{value.encode().hex()}' USING utf8mb4)") if awkward else plain

    def number(self, column: Sql) -> Sql:
        # Adding 0 turns -0 into 0. MySQL's hash indexes would keep the two apart, and a join would lose rows.
        return Sql(f"({super().number(column)} + 0e0)")

    def text(self, column: Sql) -> Sql:
        return Sql(f"CONVERT({column} USING utf8mb4) COLLATE {self.exact_collation}")

    def moment(self, column: Sql) -> Sql:
        # Arithmetic turns the zero date into NULL.
        return Sql(f"(CAST({column} AS DATETIME(6)) + INTERVAL 0 DAY)")

    def seconds(self, column: Sql) -> Sql:
        return Sql(f"(TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', {self.moment(column)}) / 1e6)")

    def _byte(self, blob: Sql, index: Sql, bits: int) -> Sql:
        return Sql(f"ASCII(SUBSTRING({blob}, {index} + 1, 1))")

    def is_integer_text(self, text: Sql) -> Sql:
        return Sql(f"({text} REGEXP '^(0|-?[1-9][0-9]{{0,17}})$' AND {text} NOT REGEXP '[^-0-9]')")

    def text_hash(self, text: Sql) -> Sql:
        return self.bigint(Sql(f"CONV(SUBSTRING(SHA2({text}, 256), 1, 8), 16, 10)"))


class MariaDB(MySQL):
    name = "mariadb"
    exact_collation = "utf8mb4_nopad_bin"
