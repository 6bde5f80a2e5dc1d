from medtree_sql.sql.cases import subscripted
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql


class PostgreSQL(Dialect):
    name = "postgresql"
    double_type = Sql("DOUBLE PRECISION")
    version = "current_setting('server_version')"
    computed_once = Sql("OFFSET 0")
    has_nan = True
    scores_laterally = True

    def text_literal(self, value: str) -> Sql:
        # An E string reads the same whatever standard_conforming_strings says.
        plain = super().text_literal(value)
        return Sql("E" + plain.replace("\\", "\\\\")) if "\\" in value else plain

    def double_literal(self, value: float) -> Sql:
        plain = super().double_literal(value).removesuffix("e0")
        return Sql(f"({plain})::float8" if value < 0 else f"{plain}::float8")

    def text(self, column: Sql) -> Sql:
        return Sql(f'CAST({column} AS TEXT) COLLATE "C"')

    def seconds(self, column: Sql) -> Sql:
        return Sql(f"date_part('epoch', {self.moment(column)})")

    def _byte(self, blob: Sql, index: Sql, bits: int) -> Sql:
        return Sql(f"get_byte({blob}, {index})")

    def by_number(self, number: Sql, values: dict[int, Sql]) -> Sql:
        return subscripted("ARRAY[", values, number)

    def is_integer_text(self, text: Sql) -> Sql:
        return Sql(f"{text} ~ '^(0|-?[1-9][0-9]{{0,17}})$'")

    def text_hash(self, text: Sql) -> Sql:
        return Sql(f"('x' || substr(encode(sha256(convert_to({text}, 'UTF8')), 'hex'), 1, 8))::bit(32)::bigint")
