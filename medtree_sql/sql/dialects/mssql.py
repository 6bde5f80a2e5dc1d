"""SQL Server, for exports only. Never run on a real server."""

from datetime import timedelta

from medtree_sql.columns import ColumnType
from medtree_sql.sql.dialect import EPOCH, Dialect
from medtree_sql.sql.render import Sql

# Comparisons ignore trailing blanks under every collation, so codes are compared with a visible blank.
_BLANK = "\N{OPEN BOX}"


class SQLServer(Dialect):
    name = "mssql"
    double_type = Sql("FLOAT")
    max_case_nesting = 10
    has_booleans = False
    caveat = "Written from the SQL Server documentation, and not run on a real server."

    def ident(self, name: str) -> Sql:
        return Sql(f"[{super().ident(name)[1:-1].replace(self.quote * 2, self.quote).replace(']', ']]')}]")

    def text_literal(self, value: str) -> Sql:
        # A backslash before a line break would join the lines.
        return Sql("N" + super().text_literal(value).replace("\\\n", "\\' + N'\n").replace("\\\r", "\\' + N'\r"))

    def moment_literal(self, seconds: float) -> Sql:
        return self.moment(Sql(f"'{(EPOCH + timedelta(seconds=seconds)).isoformat()}'"))

    def code_literal(self, level: str, type: ColumnType) -> Sql:
        return super().code_literal(level.replace(" ", _BLANK) if type == "text" else level, type)

    def text(self, column: Sql) -> Sql:
        return Sql(f"CAST({column} AS NVARCHAR(4000)) COLLATE Latin1_General_BIN2")

    def code(self, column: Sql, type: ColumnType) -> Sql:
        value = super().code(column, type)
        return Sql(f"REPLACE({value}, N' ', N'{_BLANK}')") if type == "text" else value

    def moment(self, column: Sql) -> Sql:
        return Sql(f"CAST({column} AS DATETIME2)")

    def seconds(self, column: Sql) -> Sql:
        return Sql(f"(DATEDIFF_BIG(millisecond, {self.moment_literal(0)}, {self.moment(column)}) / 1e3)")
