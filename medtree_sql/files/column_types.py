"""Choosing each column's type from its cells, and refusing where a guess could change a result."""

import re
from functools import cached_property

from medtree_sql.columns import ColumnHints, ColumnType, match_name
from medtree_sql.config import SourceOptions
from medtree_sql.errors import MedtreeError
from medtree_sql.files import spellings
from medtree_sql.files.cells import CELLS, TOP_ROWS, Cells, Connection, first_rowid, literal, matched, shown
from medtree_sql.files.codes import code_value
from medtree_sql.files.spellings import DATES, NUMBERS, PLAIN, Kind, fits, tidy
from medtree_sql.files.survey import Group, Survey, survey
from medtree_sql.notes import note

_SAMPLE_ROWS = 2_000
_MANY_VALUES = 20
_TRUE, _FALSE = r"(?i)true|t|yes|y|1(\.0)?|是", r"(?i)false|f|no|n|0(\.0)?|否"
_ROUNDED_CODE = r"\d\.\d{1,5}E\+1\d"
_SERIAL_DATE = r"4\d{4}(\.\d{3,})?"  # days since 1900, from 2009 to 2036
_CURRENCIES = {"元": "¥", "RMB": "¥", "CNY": "¥", "USD": "$", "EUR": "€"}


def demanded_types(hints: ColumnHints, names: list[str]) -> dict[str, ColumnType]:
    """By the file's own spelling of each name. "real" stands for any number."""
    demanded: dict[str, ColumnType] = {}
    for name, type in hints.types.items():
        if (match := match_name(name, names)) is not None and type != "other":
            demanded[match] = "real" if type == "integer" else type
    demanded |= dict.fromkeys(matched(hints.codes, names), "text")
    return demanded | dict.fromkeys(matched(hints.numbers, names), "real")


def _is_words(sample: Survey) -> bool:
    few_values = sample.distinct(*NUMBERS, *DATES) < max(_MANY_VALUES / 2, sample.distinct(Kind.WORD))
    return few_values and sample.count(Kind.WORD) > 50 + 2 * sample.count(*NUMBERS, *DATES)


class Typist:
    """Gives the SQL that turns columns of text cells into typed values."""

    def __init__(self, connection: Connection, cells: Cells, options: SourceOptions, hints: ColumnHints) -> None:
        self.connection, self.cells, self.options, self.hints = connection, cells, options, hints
        self.names: dict[int, str] = {}
        self.demanded: dict[int, ColumnType] = {}

    def values(self, names: dict[int, str]) -> dict[int, str]:
        """Of the columns that may be read, and never of none. Those that are not needed stay as written."""
        by_name = demanded_types(self.hints, list(names.values()))
        self.names = names
        self.demanded = {index: by_name[name] for index, name in names.items() if name in by_name}
        needed = names.values() if self.hints.needed is None else matched(self.hints.needed, names.values())
        used = [index for index, name in names.items() if name in needed or index in self.demanded]

        values = self._plain_values([index for index in used if self.demanded.get(index) in (None, "real", "date")])
        unsettled = [index for index in used if index not in values]
        surveys = self._surveys([index for index in unsettled if self.demanded.get(index) not in ("text", "boolean")])
        for index in unsettled:
            if self.demanded.get(index) == "boolean":
                values[index] = self._booleans(index)
            else:
                typed = self._surveyed_value(index, surveys[index]) if index in surveys else None
                values[index] = typed or code_value(self.connection, self.cells, index, names[index])
        for index in used:
            self._note_spreadsheet_damage(index)
        kept = used if used and not self.hints.filtered else names
        return {index: values.get(index, f"nullif(c{index}, '')") for index in kept}

    # Clean columns, which need only one test of each cell and a cast

    def _plain_values(self, indexes: list[int]) -> dict[int, str]:
        guesses = {index: type for index in indexes if (type := self._plain_type(index))}
        if not guesses:
            return {}
        tallies = []
        for index, type in guesses.items():
            cell, empty = f"c{index}", ", ".join(map(literal, self._empties(index)))
            plain = f"bool_and({cell} IN ({empty}) OR coalesce({spellings.casts_rightly(cell, type)}, false))"
            # Not FILTER, whose memory grows with the square of the number of columns.
            tallies.append(f"({plain}, count(CASE WHEN {cell} IN ({empty}) AND {cell} <> '' THEN 1 END))")
        (found,) = self.connection.execute(f"SELECT {', '.join(tallies)} FROM {CELLS}").fetchall()
        values = {}
        for (index, type), (is_plain, missing) in zip(guesses.items(), found, strict=True):
            if is_plain:
                empties = self._empties(index)
                cast = (
                    f"CASE WHEN c{index} NOT IN ({', '.join(map(literal, empties))}) THEN CAST(c{index} AS {type}) END"
                )
                values[index] = self._narrowed(cast) if type == "DOUBLE" else cast
                self._note_missing(index, empties[-1], missing)
        return values

    def _empties(self, index: int) -> list[str]:
        """The empty cell, then the words for it, such as NA, that the column's first cells use."""
        return ["", *sorted({text for text in self._first_cells[index] if re.fullmatch(spellings.MISSING, text)})]

    def _plain_type(self, index: int) -> str | None:
        """The type that the column's first cells suggest, if they are spelt plainly."""
        empties = self._empties(index)
        first = [text for text in self._first_cells[index] if text not in empties]
        allowed = {"real": ["BIGINT", "DOUBLE"], "date": ["DATE", "TIMESTAMP"]}.get(self.demanded.get(index, ""), PLAIN)
        type = next((type for type in allowed if spellings.all_fit(first, PLAIN[type])), None)
        if type == "DOUBLE" and index not in self.cells.stored_numbers:
            certain = Kind.POINT in map(spellings.number_kind, first)
            return type if certain and self.options.decimal != "," else None
        return type if first else None

    @cached_property
    def _first_cells(self) -> dict[int, list[str]]:
        listed = ", ".join(f"c{index}" for index in self.names)
        rows = self.connection.execute(f"SELECT {listed} FROM {CELLS} LIMIT {TOP_ROWS}").fetchall()
        return {index: [row[at] for row in rows if row[at]] for at, index in enumerate(self.names)}

    def _narrowed(self, number: str) -> str:
        """As integers if all are whole, so that 12.0 reads as 12 does."""
        fraction = f"SELECT 1 FROM {CELLS} WHERE {number} % 1 <> 0 OR abs({number}) > 9e15 LIMIT 1"
        return number if self.connection.execute(fraction).fetchall() else f"CAST({number} AS BIGINT)"

    # Every other column

    def _surveys(self, indexes: list[int]) -> dict[int, Survey]:
        """Leaves out the columns that a sample shows to be words beyond doubt."""
        ((rows,),) = self.connection.execute(f"SELECT count(*) FROM {CELLS}").fetchall()
        every = max(1, rows // _SAMPLE_ROWS)
        samples = survey(self.connection, indexes, every)
        if every == 1:
            return samples
        return {
            index: survey(self.connection, [index])[index]
            for index, sample in samples.items()
            if index in self.demanded or not _is_words(sample)
        }

    def _surveyed_value(self, index: int, found: Survey) -> str | None:
        """None for a column of codes."""
        demanded = self.demanded.get(index)
        if demanded == "real":
            return self._numbers(index, found)
        if demanded == "date":
            return self._dates(index, found)
        kinds = max(NUMBERS, DATES, key=lambda kinds: found.count(*kinds))
        fitting, strays = found.count(*kinds), found.other_than(kinds)
        stray_cells = sum(group.cells for group in strays)
        # A lab result may be "not done" in most rows, and is still a quantity.
        values, words = found.distinct(*kinds), sum(group.distinct for group in strays)
        is_quantity = values >= _MANY_VALUES and words * 4 <= values
        if fitting <= stray_cells and not is_quantity:
            return None
        if codes := found.of(Kind.CODE):
            self._note(index, "long codes", text=shown(codes[0].text))
            return None
        if stray_cells > max(2, fitting // 9) and not is_quantity:
            self._note(index, "mixed codes", cells=f"{stray_cells:,}", text=shown(strays[0].text))
            return None
        return self._numbers(index, found) if kinds == NUMBERS else self._dates(index, found)

    def _numbers(self, index: int, found: Survey) -> str:
        self._check_strays(index, found, NUMBERS, "a number")
        mark = self._decimal_mark(index, found)
        if misfits := found.of(Kind.COMMA if mark == "." else Kind.POINT):
            raise self._refusal(
                index, misfits[0], f"is not a number with the decimal mark {mark!r}", "Correct the cell"
            )
        units = {_CURRENCIES.get(group.unit, group.unit): group for group in reversed(found.of(*NUMBERS))}
        if len(units.keys() - {""}) > 1 or ("%" in units and len(units) > 1):
            first, other, *_ = sorted(units.values(), key=lambda group: (not group.unit, group.rowid))
            raise self._refusal(
                index, other, f"is not in the same unit as {shown(first.text)}", "Write them all in one unit"
            )
        digits = (
            f"CASE WHEN regexp_matches(c{index}, '[0-9０-９]') THEN {spellings.digits(tidy(f'c{index}'), mark)} END"
        )
        if "%" in units:
            self._note(index, "percentages")
            return f"coalesce(TRY_CAST({digits} || 'e-2' AS DOUBLE), CAST({digits} AS DOUBLE) / 100)"
        if not found.of(*set(NUMBERS) - {Kind.WHOLE, Kind.CODE}) and self._fit_bigint(digits):
            return f"CAST({digits} AS BIGINT)"
        # Every cell is now known to be a number or missing, and most need only their marks mended.
        quick = f"nullif(TRY_CAST({spellings.with_point(f'c{index}', mark)} AS DOUBLE), 'NaN')"
        return self._narrowed(f"coalesce({quick}, CAST({digits} AS DOUBLE))")

    def _fit_bigint(self, digits: str) -> bool:
        """Such integers must not pass through a double, which would round the long ones."""
        misfit = f"SELECT 1 FROM {CELLS} WHERE NOT {fits(digits, '[+-]?[0-9]{1,18}')} LIMIT 1"
        return not self.connection.execute(misfit).fetchall()

    def _decimal_mark(self, index: int, found: Survey) -> str:
        if index in self.cells.stored_numbers:
            return "."
        if self.options.decimal:
            return self.options.decimal
        points, commas = found.count(Kind.POINT), found.count(Kind.COMMA)
        if commas > points:
            # Beside columns with decimal points, 1,2 is more likely a list of codes.
            if "." in self._marks_besides(index) and self.cells.separator == "," and index not in self.demanded:
                raise self._refusal(index, found.of(Kind.COMMA)[0], "may be a number or a list", 'Set --decimal ","')
            return ","
        doubtful = found.of(Kind.COMMA_OR_THOUSANDS, Kind.POINT_OR_THOUSANDS)
        if points or not doubtful:
            return "."
        marks = self._marks_besides(index)
        if marks == {"."} or (not marks and self.cells.separator != ";" and not found.of(Kind.COMMA_OR_THOUSANDS)):
            return "."
        if marks == {","} and self.cells.separator != ",":
            return ","
        raise self._refusal(
            index, doubtful[0], "may have a decimal mark or a thousands mark", 'Set --decimal "." or --decimal ","'
        )

    def _marks_besides(self, index: int) -> set[str]:
        """The decimal marks that the first cells of the other numeric columns leave in no doubt."""
        return {mark for other, mark in self._certain_marks if other != index}

    @cached_property
    def _certain_marks(self) -> list[tuple[int, str]]:
        marks = []
        for index, first in self._first_cells.items():
            if index not in self.cells.stored_numbers and self.demanded.get(index) != "text":
                kinds = set(map(spellings.number_kind, set(first) - set(self._empties(index))))
                if not kinds & {None, Kind.CODE}:
                    marks += [(index, mark) for mark, kind in ((".", Kind.POINT), (",", Kind.COMMA)) if kind in kinds]
        return marks

    def _dates(self, index: int, found: Survey) -> str:
        text = tidy(f"c{index}")
        if found.of(Kind.WHOLE) and not found.other_than([Kind.WHOLE]):
            compact = f"CASE WHEN {fits(text, '[0-9]{8}')} THEN CAST(try_strptime({text}, '%Y%m%d') AS DATE) END"
            self._refuse_unread(index, f"{fits(text, '.*[0-9].*')} AND {compact} IS NULL", "a date such as 2024-01-31")
            return compact
        self._check_strays(index, found, DATES, "a date such as 2024-01-31")
        day_first, month_first = found.count(Kind.DAY_FIRST), found.count(Kind.MONTH_FIRST)
        order = self.options.date_order or ("mdy" if month_first > day_first else "dmy")
        if misfits := found.of(Kind.MONTH_FIRST if order == "dmy" else Kind.DAY_FIRST):
            raise self._refusal(index, misfits[0], f"is not a date in the order {order}", "Write all the dates one way")
        if (doubtful := found.of(Kind.EITHER_FIRST)) and not (self.options.date_order or day_first or month_first):
            raise self._refusal(
                index, doubtful[0], "may have the day or the month first", "Set --date-order to dmy or mdy"
            )
        type = "TIMESTAMP" if any(group.has_time for group in found.of(*DATES)) else "DATE"
        quick = f"CASE WHEN {fits(f'c{index}', spellings.YEAR_FIRST)} THEN TRY_CAST(c{index} AS TIMESTAMP) END"
        return f"CAST(coalesce({quick}, {spellings.moment(text, order)}) AS {type})"

    def _booleans(self, index: int) -> str:
        text = tidy(f"c{index}")
        value = f"CASE WHEN {fits(text, _TRUE)} THEN true WHEN {fits(text, _FALSE)} THEN false END"
        self._refuse_unread(index, f"NOT {fits(text, spellings.MISSING + '|')} AND {value} IS NULL", "true or false")
        return value

    # Messages

    def _note(self, index: int, kind: str, **values: str) -> None:
        self.cells.notes.append(note(kind, name=repr(self.names[index]), **values))

    def _note_spreadsheet_damage(self, index: int) -> None:
        first = self._first_cells[index]
        if self.demanded.get(index) == "real":
            return
        if rounded := [text for text in first if re.fullmatch(_ROUNDED_CODE, text)]:
            self._note(index, "rounded code", text=shown(rounded[0]))
        elif index not in self.demanded and len(first) >= _MANY_VALUES and spellings.all_fit(first, _SERIAL_DATE):
            days = [float(text) for text in first]
            # Row numbers rise by one, and amounts spread far wider.
            if len(days) < max(days) - min(days) < 4_000 and len(set(days)) > len(days) / 4:
                self._note(index, "serial date", text=first[0])

    def _note_missing(self, index: int, example: str, cells: int) -> None:
        if cells:
            self._note(index, "missing marks", text=shown(example), cells=f"{cells:,}")

    def _refuse_unread(self, index: int, condition: str, noun: str) -> None:
        unread = f"SELECT rowid, c{index} FROM {CELLS} WHERE {condition} ORDER BY rowid LIMIT 1"
        for rowid, text in self.connection.execute(unread).fetchall():
            raise self._refusal(
                index, Group(Kind.WORD, "", 1, 1, rowid, text, False), f"is not {noun}", "Correct the cell"
            )

    def _check_strays(self, index: int, found: Survey, kinds: tuple[Kind, ...], noun: str) -> None:
        if strays := found.other_than(kinds):
            others = sum(group.cells for group in strays) - 1
            fault = f"is not {noun}" + (f" (nor {'is' if others == 1 else 'are'} {others:,} more)" if others else "")
            remedy = "Correct or empty such cells"
            if not others and strays[0].rowid == first_rowid(self.connection):
                remedy = "Delete the row if it holds units or more of the header. Otherwise correct the cell"
            raise self._refusal(index, strays[0], fault, remedy)
        for group in found.of(Kind.MISSING):
            self._note_missing(index, group.text, group.cells)

    def _refusal(self, index: int, group: Group, fault: str, remedy: str) -> MedtreeError:
        if index not in self.demanded:
            remedy += ", read the column as codes with --categorical, or leave it out with --exclude or --features"
        return MedtreeError(
            f"In {self.cells.source}, column {self.names[index]!r}, {self.cells.place(group.rowid)}: "
            f"{shown(group.text)} {fault}. {remedy}."
        )
