"""Portable SQL expressions. Each engine's subclass states only where it differs."""

from datetime import datetime, timedelta

from medtree_sql.columns import ColumnType
from medtree_sql.errors import MedtreeError
from medtree_sql.sql.cases import case
from medtree_sql.sql.render import Sql

EPOCH = datetime(1970, 1, 1)


def _refuse_nul(text: str) -> None:
    if "\0" in text:
        raise MedtreeError(f"{text!r} holds a NUL character, which SQL cannot carry. Remove it.")


class Dialect:
    name: str
    double_type = Sql("DOUBLE")
    bigint_type = Sql("BIGINT")
    integer_type = Sql("INTEGER")
    quote = '"'
    # Reading one column again is cheap, so a source that would not shrink is not copied before it is profiled.
    columnar = False
    # An UPDATE writes only the columns that it sets, so it is cheaper than copying wide scratch rows.
    updates_columns = False
    # A window with no order of its own takes the rows as they come, and needs no copy of them.
    streams_windows = False
    # A WITH query named several times is computed once.
    shares_ctes = True
    # Ends a subquery whose columns are to be worked out once for a row, however often its reader names them.
    computed_once = Sql()
    has_nan = False
    max_case_nesting = 100
    max_in_list = 10_000
    has_booleans = True
    exact_collation = ""
    version = "version()"
    # For the scoring SELECT:
    caveat = ""
    scores_laterally = False
    casts_once = False  # a subquery's columns are worked out once, so casting them there spares each split a cast
    fence = Sql()  # ends a subquery that must not be merged into its reader
    most_leaf_reads = 0  # past this many, merging the tree into each place that reads its leaf costs too much
    clash_guard = Sql()  # makes the query fail if the table has a medtree_leaf of its own
    walks_arrays = False  # a large model is faster as arrays than as CASE

    # Names and values

    def ident(self, name: str) -> Sql:
        _refuse_nul(name)
        return Sql(self.quote + name.replace(self.quote, self.quote * 2) + self.quote)

    def path(self, parts: tuple[str, ...]) -> Sql:
        return Sql(".".join(self.ident(part) for part in parts))

    def text_literal(self, value: str) -> Sql:
        _refuse_nul(value)
        return Sql("'" + value.replace("'", "''") + "'")

    def double_literal(self, value: float) -> Sql:
        """An exponent makes it a double, where a plain 0.1 would be a decimal."""
        digits = repr(float(value)).removesuffix(".0")
        return Sql(digits if "e" in digits else f"{digits}e0")

    def moment_literal(self, seconds: float) -> Sql:
        return Sql(f"TIMESTAMP '{EPOCH + timedelta(seconds=seconds)}'")

    def code_literal(self, level: str, type: ColumnType) -> Sql:
        """A level, comparable with `code` of a column of that type."""
        if type == "integer":
            return Sql(int(level))
        if type == "real":
            return self.double_literal(float(level))
        if type == "boolean":
            return Sql(int(level == "true"))
        if type == "date":
            return self.moment_literal((datetime.fromisoformat(level) - EPOCH).total_seconds())
        return self.text_literal(level)

    # A user's column, read as the product needs it

    def double(self, value: Sql) -> Sql:
        return Sql(f"CAST({value} AS {self.double_type})")

    def bigint(self, value: Sql) -> Sql:
        return Sql(f"CAST({value} AS {self.bigint_type})")

    def integer(self, value: Sql) -> Sql:
        return Sql(f"CAST({value} AS {self.integer_type})")

    def number(self, column: Sql) -> Sql:
        """As a double, with NaN as NULL."""
        return Sql(f"NULLIF({self.double(column)}, 'NaN')") if self.has_nan else self.double(column)

    def text(self, column: Sql) -> Sql:
        """As text that is equal only to the very same characters."""
        raise NotImplementedError

    def flag(self, column: Sql) -> Sql:
        """A boolean or bit as 0 or 1."""
        return self.integer(column)

    def moment(self, column: Sql) -> Sql:
        """A date or time, comparable with `moment_literal`."""
        return Sql(f"CAST({column} AS TIMESTAMP)")

    def seconds(self, column: Sql) -> Sql:
        """A date or time as seconds since 1970, in a double."""
        raise NotImplementedError

    def code(self, column: Sql, type: ColumnType) -> Sql:
        """A column of codes, for grouping and for comparing with `code_literal`."""
        if type == "integer":
            return column
        return {"real": self.number, "boolean": self.flag, "date": self.moment}.get(type, self.text)(column)

    def measure(self, column: Sql, type: ColumnType) -> Sql:
        """A numeric or date column as a number."""
        if type == "integer":
            return column
        return self.seconds(column) if type == "date" else self.number(column)

    def place_among(self, text: Sql, members: tuple[str, ...]) -> Sql:
        """From 0, or NULL. Only for an engine that stores text in dictionaries."""
        raise NotImplementedError

    # Arithmetic

    def ln(self, value: Sql) -> Sql:
        return Sql(f"LN({value})")

    def floor_to_integer(self, value: Sql) -> Sql:
        """Of a value that is not negative."""
        return self.integer(Sql(f"FLOOR({value})"))

    def least(self, first: Sql, second: Sql) -> Sql:
        """Of two values that are not NULL."""
        return Sql(f"LEAST({first}, {second})")

    def greatest(self, first: Sql, second: Sql) -> Sql:
        return Sql(f"GREATEST({first}, {second})")

    def bits(self, word: Sql, shift: Sql | int, mask: Sql | int) -> Sql:
        """A bit field of a number that is not negative."""
        return self.integer(Sql(f"({word} >> {shift}) & {mask}"))

    def raised(self, number: Sql, bits: int, shift: int) -> Sql:
        """A number of so many bits, shifted up. It must be a single term."""
        return Sql(f"({number} * {1 << shift})")

    def entry_width(self, bits: int) -> int:
        """The bits that an uploaded blob gives to each number of this many."""
        return 8 if bits <= 8 else 16

    def entry(self, blob: Sql, index: Sql, width: int, bits: int) -> Sql:
        """The number at a 0-based index of such a blob. Only its lowest `bits` bits can be set."""
        if width == 8:
            return self._byte(blob, index, bits)
        high, low = (self._byte(blob, Sql(f"(2 * {index} + {at})"), 8) for at in (0, 1))
        return Sql(f"({high} * 256 + {low})")

    def _byte(self, blob: Sql, index: Sql, bits: int) -> Sql:
        raise NotImplementedError

    # Keys

    def is_integer_text(self, text: Sql) -> Sql:
        """Whether text is an integer of at most 18 digits, spelt with no plus sign or leading zero."""
        raise NotImplementedError

    def text_hash(self, text: Sql) -> Sql:
        """The first eight hex digits of the SHA-256 of the UTF-8 text, as a BIGINT."""
        raise NotImplementedError

    # Scoring

    def not_true(self, condition: Sql) -> Sql:
        return Sql(f"({condition}) IS NOT TRUE" if self.has_booleans else f"CASE WHEN {condition} THEN 1 END IS NULL")

    def by_number(self, number: Sql, values: dict[int, Sql]) -> Sql:
        """The value for a small positive number."""
        return case([(str(key), value) for key, value in sorted(values.items())], subject=number)

    def double_result(self, value: Sql) -> Sql:
        """Of an expression that picks among `double_literal`s."""
        return value

    def columns_except(self, names: list[str]) -> Sql:
        """The columns of `t`, less these where the engine can leave out columns that may not exist."""
        return Sql("t.*")

    def create_view(self, name: Sql, select: Sql) -> Sql:
        return Sql(f"CREATE VIEW {name} AS\n{select}")
