"""The hash that assigns folds. It is plain BIGINT arithmetic, so that every engine gives the same answer."""

from collections.abc import Sequence

from medtree_sql.columns import Column
from medtree_sql.db.source import Source
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql, joined
from medtree_sql.training.queries import column_of

# Three primes just under 2**31. Multiplying modulo one after another leaves no simple pattern between keys.
PRIMES = 2_147_483_647, 2_147_483_629, 2_147_483_587
HASH_RANGE = 2**31
MULTIPLIERS = 1_583_458_089, 1_226_874_159, 1_327_217_885


def scrambled(dialect: Dialect, number: Sql) -> Sql:
    """Of a whole number of any size. The result is not negative and is below HASH_RANGE."""
    # Engines differ in the sign of a negative number's remainder; adding the prime makes that harmless.
    mixed = f"({dialect.bigint(Sql(f'{number} % {PRIMES[0]}'))} + {PRIMES[0]})"
    for multiplier, prime in zip(MULTIPLIERS, PRIMES, strict=True):
        mixed = f"{mixed} * {multiplier} % {prime}"
    return Sql(f"({mixed})")


def row_hash(source: Source, key: Sequence[Column], contents: Sequence[Sql]) -> Sql:
    """Equal for rows with one key. Without a key it is the row's number: in the table, or in order of `contents`."""
    dialect = source.session.dialect
    if not key:
        number = source.table.row_number or Sql(f"ROW_NUMBER() OVER (ORDER BY {joined(contents)})")
        return scrambled(dialect, Sql(f"({number})"))
    parts = [f"COALESCE({_as_integer(dialect, column_of(source, column), column)}, 0)" for column in key]
    mixed = scrambled(dialect, Sql(parts[0]))
    for part in parts[1:]:
        mixed = scrambled(dialect, Sql(f"({mixed} + {scrambled(dialect, Sql(part))} * 31)"))
    return mixed


def _as_integer(dialect: Dialect, value: Sql, column: Column) -> Sql:
    """A whole number hashes alike whether it is stored as an integer, a float or text."""
    if column.type == "integer":
        return value
    if column.type == "boolean":
        return dialect.flag(value)
    if column.type in ("real", "date"):
        number = dialect.measure(value, column.type)
        has_room = f"{number} <> FLOOR({number}) AND ABS({number}) < {2**43}"  # for 20 bits of its fraction
        whole = f"CASE WHEN {has_room} THEN FLOOR({number} * {2**20}) ELSE FLOOR({number}) END"
        return dialect.bigint(Sql(f"CASE WHEN ABS({number}) < 9e18 THEN {whole} END"))
    text = dialect.text(value)
    return Sql(
        f"CASE WHEN {dialect.is_integer_text(text)} THEN {dialect.bigint(text)} ELSE {dialect.text_hash(text)} END"
    )
