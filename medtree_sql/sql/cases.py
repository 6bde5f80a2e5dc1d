"""Decisions laid out as indented CASE expressions, nested no deeper than an engine allows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil

from medtree_sql.sql.render import Sql
lazy from medtree_sql.sql.dialect import Dialect

# Stands for a line break of the layout until `finished`, so that indenting leaves one inside a literal alone.
BREAK = "\0"


@dataclass
class Choice:
    """At most one of the conditions is true of a row."""

    options: list[tuple[Sql, Outcome]]
    otherwise: Outcome
    depth: int = field(init=False)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        outcomes = [self.otherwise, *(outcome for _, outcome in self.options)]
        self.depth = 1 + max(outcome.depth if isinstance(outcome, Choice) else 0 for outcome in outcomes)
        self.size = sum(map(_size, outcomes))


Outcome = Sql | Choice


def _block(opening: str, lines: list[str], closing: str) -> Sql:
    return Sql(BREAK.join([opening, *lines]).replace(BREAK, BREAK + "  ") + BREAK + closing)


def finished(text: str, margin: int = 0) -> Sql:
    return Sql(text.replace(BREAK, "\n" + " " * margin))


def case(whens: Sequence[tuple[str, str]], otherwise: str | None = None, subject: str = "") -> Sql:
    lines = [f"WHEN {condition} THEN {result}" for condition, result in whens]
    lines += [f"ELSE {otherwise}"] if otherwise else []
    return _block(f"CASE {subject}".rstrip(), lines, "END")


def subscripted(opening: str, values: dict[int, Sql], number: Sql) -> Sql:
    """An array with each value at its number, which is read in one step where a CASE would try each in turn."""
    keys = sorted(values)
    lines = [
        f"{'NULL, ' * (key - before - 1)}{values[key]}{',' * (key != keys[-1])} -- {key}"
        for before, key in pairwise([0, *keys])
    ]
    return _block(f"({opening} -- each value, then its number", lines, f"])[{number}]")


def nested(outcome: Outcome, dialect: Dialect, levels: int) -> Sql:
    """Nested as the decisions are, if that fits in so many levels of CASE."""
    if not isinstance(outcome, Choice):
        return outcome
    if outcome.depth <= levels:
        whens = [(condition, nested(result, dialect, levels - 1)) for condition, result in outcome.options]
        return case(whens, nested(outcome.otherwise, dialect, levels - 1))
    *flat, (_, last) = _flattened(outcome, dialect, levels, ())
    return case(flat, last)


def _flattened(outcome: Outcome, dialect: Dialect, levels: int, path: tuple[Sql, ...]) -> Iterator[tuple[Sql, Sql]]:
    """WHENs that settle every row on the path.

    The largest outcome comes last, where it needs neither a level nor a condition. Any other is at most half the
    size, so that a path holds few conditions however deep the tree is.
    """
    while isinstance(outcome, Choice):
        options, largest = list(outcome.options), outcome.otherwise
        at = max(range(len(options)), key=lambda index: _size(options[index][1]))
        if _size(options[at][1]) > _size(largest):
            condition, largest = options.pop(at)
            options.append((dialect.not_true(condition), outcome.otherwise))
        for condition, result in options:
            if levels > 1:
                yield Sql(" AND ".join((*path, condition))), nested(result, dialect, levels - 1)
            else:
                yield from _flattened(result, dialect, levels, (*path, condition))
        outcome = largest
    yield Sql(" AND ".join(path)), outcome


def _size(outcome: Outcome) -> int:
    return outcome.size if isinstance(outcome, Choice) else 1


def dispatched(results: dict[str, Sql], among: Callable[[list[str]], Sql], otherwise: Sql, levels: int) -> Sql:
    """The result for a row's key. Engines look an IN list up by hash, so lists narrow the keys down first."""
    keys = list(results)
    ways = max(8, ceil(len(keys) ** (1 / levels)))
    if levels == 1 or len(keys) <= ways:
        return case([(among([key]), results[key]) for key in keys], otherwise)
    size = ceil(len(keys) / ways)
    parts = (keys[at : at + size] for at in range(0, len(keys), size))
    whens = [(among(p), dispatched({key: results[key] for key in p}, among, otherwise, levels - 1)) for p in parts]
    return case(whens, otherwise)
