from medtree_sql.sql.cases import subscripted
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql, joined


class DuckDB(Dialect):
    name = "duckdb"
    columnar = True
    updates_columns = True
    streams_windows = True
    has_nan = True
    casts_once = True
    walks_arrays = True

    def text(self, column: Sql) -> Sql:
        return Sql(f'CAST({column} AS VARCHAR) COLLATE "binary"')

    def seconds(self, column: Sql) -> Sql:
        return Sql(f"epoch({self.moment(column)})")

    def place_among(self, text: Sql, members: tuple[str, ...]) -> Sql:
        return self.integer(Sql(f"enum_code(TRY_CAST({text} AS ENUM({joined(map(self.text_literal, members))})))"))

    def raised(self, number: Sql, bits: int, shift: int) -> Sql:
        # Unless it knows the bounds, DuckDB checks each +, * and << for overflow, at five times the cost of & or |.
        return Sql(f"(-{number} & {1 << shift})") if bits == 1 and shift else super().raised(number, bits, shift)

    def entry_width(self, bits: int) -> int:
        return bits

    def entry(self, blob: Sql, index: Sql, width: int, bits: int) -> Sql:
        # Blobs are uploaded as BIT, the only type here with fast access by position.
        if width == 1:
            return Sql(f"get_bit({blob}, {index})")
        read = (Sql(f"get_bit({blob}, {index} * {width} + {width - 1 - bit})") for bit in range(bits))
        return Sql(f"({' | '.join(self.raised(bit, 1, shift) for shift, bit in enumerate(read))})")

    def by_number(self, number: Sql, values: dict[int, Sql]) -> Sql:
        return subscripted("[", values, number)

    def columns_except(self, names: list[str]) -> Sql:
        # A second column of one name would be renamed, and the old scores silently read in its place.
        listed = joined(self.text_literal(name.lower()) for name in names)
        return Sql(f"COLUMNS(lambda c: lower(c) NOT IN ({listed}))")

    def is_integer_text(self, text: Sql) -> Sql:
        return Sql(f"regexp_full_match({text}, '0|-?[1-9][0-9]{{0,17}}')")

    def text_hash(self, text: Sql) -> Sql:
        return Sql(f"CAST('0x' || substr(sha256({text}), 1, 8) AS BIGINT)")
