"""Failures that a user can cause. Each message names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class MedtreeError(Exception):
    """Something the user can put right."""


class UsageError(MedtreeError):
    """An option is unknown, malformed or at odds with another."""


class DatabaseError(MedtreeError):
    """The database could not be reached, or refused a statement."""


def suggest(name: str, known: Iterable[str], noun: str) -> str:
    """A sentence offering the nearest known name, or else listing some."""
    names = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"The {noun}s are: {listed(names, 30)}." if names else f"There are no {noun}s."


def listed(names: Iterable[str], most: int = 8) -> str:
    items = list(names)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
