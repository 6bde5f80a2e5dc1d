"""How numbers and dates are spelt: SQL that sorts a cell into a kind, and SQL that reads each kind.

The patterns suit both Python's re and DuckDB's RE2.
"""

import re
from enum import StrEnum, auto

from medtree_sql.files.cells import PADDING, literal, trimmed


class Kind(StrEnum):
    BLANK = auto()
    MISSING = auto()  # NA
    CODE = auto()  # 0389, or more digits than a double holds
    WHOLE = auto()  # 12, 1 250
    POINT = auto()  # 12.5, 1,250.00
    COMMA = auto()  # 12,5, 1.250,00
    POINT_OR_THOUSANDS = auto()  # 1.250
    COMMA_OR_THOUSANDS = auto()  # 1,250
    DATE = auto()  # 2024-01-31, 31 Jan 2024
    DAY_FIRST = auto()  # 31/01/2024
    MONTH_FIRST = auto()  # 01/31/2024
    EITHER_FIRST = auto()  # 01/02/2024
    WORD = auto()


NUMBERS = (Kind.CODE, Kind.WHOLE, Kind.POINT, Kind.COMMA, Kind.POINT_OR_THOUSANDS, Kind.COMMA_OR_THOUSANDS)
DATES = (Kind.DATE, Kind.DAY_FIRST, Kind.MONTH_FIRST, Kind.EITHER_FIRST)

_EXPONENT = r"([eE][+-]?[012]?\d?\d)?"
PLAIN = {
    "BIGINT": r"-?(0|[1-9]\d{0,14})",
    "DOUBLE": rf"-?(0|[1-9]\d{{0,14}})(\.\d+)?{_EXPONENT}",
    "DATE": r"\d{4}-\d\d-\d\d",
    "TIMESTAMP": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d",
}
YEAR_FIRST = r"\d{4}[-/]\d\d?[-/]\d\d?( \d\d:\d\d:\d\d)?"

# A dash is left out because accountants mean zero by it, and None because it may be a level.
MISSING = r"(?i)na|n/a|#n/a|nan|nat|<na>|null|\(null\)|\\n|\.|\?"
_UNIT = r"[$¥€£%元]|RMB|CNY|USD|EUR"
_FULL_WIDTH = "０１２３４５６７８９．，－＋％￥＄（）／：−’\xa0\u202f\u2009\u3000"
_HALF_WIDTH = "0123456789.,-+%¥$()/:-'    "


def _number_pattern(mark: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(({group}\d{{3}})+|( \d{{3}})+|('\d{{3}})+)"
    return rf"[+-]?((\d+|{grouped})({mark}\d*)?|{mark}\d+){_EXPONENT}"


# The first that fits a bare number wins.
_NUMBER_KINDS = {
    Kind.CODE: r"0\d+(\.\d+)?|-?\d{16,}",
    Kind.POINT_OR_THOUSANDS: r"[+-]?[1-9]\d{0,2}\.\d{3}",
    Kind.COMMA_OR_THOUSANDS: r"[+-]?[1-9]\d{0,2},\d{3}",
    Kind.WHOLE: r"[+-]?(\d+|[1-9]\d{0,2}(( \d{3})+|('\d{3})+))",
    Kind.POINT: _number_pattern(r"\.", ","),
    Kind.COMMA: _number_pattern(",", r"\."),
}
_TIMES = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%n", " %I:%M:%S %p", " %I:%M %p")
_DAYS = {
    "ymd": ("%Y-%m-%d",),
    "named": ("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d%b%Y"),
    "dmy": ("%d-%m-%Y",),
    "mdy": ("%m-%d-%Y",),
}
_DAY_SHAPES = {
    "ymd": r"^\d{4}-\d\d?-\d",
    "named": r"^(\d\d?[ -]?[A-Za-z]{3,9}[ -]?|[A-Za-z]{3,9} \d\d?, )\d{4}",
    "dmy": r"^\d\d?-\d\d?-\d{4}",
    "mdy": r"^\d\d?-\d\d?-\d{4}",
}


def number_kind(text: str) -> Kind | None:
    """For the few cells that Python looks at, above and below a table."""
    bare = re.sub(_UNIT, "", text.translate(str.maketrans(_FULL_WIDTH, _HALF_WIDTH))).strip(PADDING)
    return next((kind for kind, pattern in _NUMBER_KINDS.items() if re.fullmatch(pattern, bare)), None)


def all_fit(texts: list[str], pattern: str) -> bool:
    return all(re.fullmatch(pattern, text, re.ASCII) for text in texts)


def fits(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def casts_rightly(cell: str, type: str) -> str:
    """Quicker than a pattern. DuckDB's casts alone would take 007, 1_000, 0x10 and inf, and round 1.5 to 2."""
    cast = f"TRY_CAST({cell} AS {type})"
    if type == "BIGINT":
        longer = f"strlen({cell}) < 16 AND CAST({cast} AS VARCHAR) = {cell}"
        return f"CASE WHEN strlen({cell}) = 1 THEN {cell} BETWEEN '0' AND '9' ELSE {longer} END"
    if type == "DOUBLE":
        return f"abs({cast}) < 1e15 AND NOT contains({cell}, '_') AND {cell} NOT BETWEEN '00' AND '0:'"
    shape = "____-__-__" if type == "DATE" else "____-__-__ __:__:__"
    return f"{cell} LIKE '{shape}' AND {cast} IS NOT NULL"


def tidy(cell: str) -> str:
    """Without padding or full-width forms. Most cells have neither, and are spared the slow functions."""
    narrowed = f"translate({trimmed(cell)}, {literal(_FULL_WIDTH)}, {literal(_HALF_WIDTH)})"
    return f"CASE WHEN {fits(cell, '([!-~]([ -~]*[!-~])?)?')} THEN {cell} ELSE {narrowed} END"


def unit(text: str) -> str:
    return f"regexp_extract({text}, {literal(_UNIT)})"


def bare(text: str) -> str:
    """Without its currency or percent sign, and with an accountant's (12.50) as -12.50."""
    signed = rf"regexp_replace({text}, '^\((.*\d[.,]\d.*)\)$', '-\1')"
    stripped = rf"regexp_replace({signed}, {literal(f'^([+-]?)(?:{_UNIT}) ?| ?(?:{_UNIT})$')}, '\1')"
    return f"CASE WHEN {fits(text, '[0-9.,-]*')} THEN {text} ELSE {stripped} END"


def kind(text: str, bare_text: str) -> str:
    numbers = " ".join(f"WHEN {fits(bare_text, pattern)} THEN '{name}'" for name, pattern in _NUMBER_KINDS.items())
    day_first, month_first = _parsed(text, "dmy"), _parsed(text, "mdy")
    return f"""CASE WHEN coalesce({text}, '') = '' THEN '{Kind.BLANK}'
        {numbers}
        WHEN {fits(text, MISSING)} THEN '{Kind.MISSING}'
        WHEN NOT regexp_matches({text}, '[0-9]{{4}}') THEN '{Kind.WORD}'
        WHEN {moment(text, None)} IS NOT NULL OR {day_first} = {month_first} THEN '{Kind.DATE}'
        WHEN {day_first} <> {month_first} THEN '{Kind.EITHER_FIRST}'
        WHEN {day_first} IS NOT NULL THEN '{Kind.DAY_FIRST}'
        WHEN {month_first} IS NOT NULL THEN '{Kind.MONTH_FIRST}'
        ELSE '{Kind.WORD}' END"""


def digits(text: str, mark: str) -> str:
    """A number as DuckDB's casts read it, given its decimal mark."""
    return with_point(f"replace(replace({bare(text)}, ' ', ''), '''', '')", mark)


def with_point(text: str, mark: str) -> str:
    return f"replace({text}, ',', '')" if mark == "." else f"replace(replace({text}, '.', ''), ',', '.')"


def moment(text: str, order: str | None) -> str:
    """A TIMESTAMP, or NULL. The clock time is kept as written, whatever zone follows it."""
    forms = ("ymd", "named") if order is None else (order, "ymd", "named")
    return f"coalesce({', '.join(_parsed(text, form) for form in forms)})"


def _parsed(text: str, form: str) -> str:
    dashed = rf"regexp_replace({text}, '^(\d+)[-/.年](\d+)[-/.月](\d+)日?[T ]?', '\1-\2-\3 ')"
    local = rf"rtrim(regexp_replace({dashed}, '(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)$', '\1'))"
    formats = ", ".join(literal(day + time) for time in _TIMES for day in _DAYS[form])
    parsed = f"CAST(try_strptime({local}, [{formats}]) AS TIMESTAMP)"
    return f"CASE WHEN regexp_matches({dashed}, {literal(_DAY_SHAPES[form])}) THEN {parsed} END"
