"""The outcomes of all of a cohort's tests as one number, with a digit for each distinct test."""

import numpy as np

from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql
from medtree_sql.training.moves import Columns, Move
from medtree_sql.tree.search.histogram import distinct

_NESTED_TESTS = 6


class Digits:
    def __init__(self, move: Move, node: np.ndarray, dialect: Dialect) -> None:
        """`node` has cohorts by trees: the move's node, or -1."""
        self._move, parts = move.in_parts()
        self._dialect, self._trees, node = dialect, node.shape[1], parts[node].reshape(len(node), -1)
        contents, is_tested = self._move.contents(), node >= 0
        cohort, tested = is_tested.nonzero()[0], node[is_tested]
        tests, test = distinct(cohort * len(contents) + contents[tested], len(node) * len(contents))
        counts = np.bincount(tests // len(contents), minlength=len(node))
        digit = test - (np.cumsum(counts) - counts)[cohort]
        self._digit = np.full(node.shape, -1)
        self._distinct = np.full((len(node), counts.max(initial=1)), -1)  # each cohort's tests, padded with -1
        self._digit[is_tested], self._distinct[cohort, digit] = digit, tested
        # By cohort: the size of its tests, and how many numbers they can give.
        self.table_bytes = (self._move.table_bytes[self._distinct] * (self._distinct >= 0)).sum(axis=1)
        self.room = 1 << (self._move.bits * counts)

    def tests_of(self, cohorts: np.ndarray) -> tuple[Columns, Sql]:
        """The columns that hold these cohorts' tests, and the number for a row `w` joined to them as `r0`."""
        move, nodes = self._move, self._distinct[cohorts]
        counts = (nodes >= 0).sum(axis=1, dtype=np.int32)
        columns: Columns = {"tests": counts}
        rest = ""
        for number in reversed(range(max(counts.max(), 1))):
            more, digit = move.tests_of(nodes[:, number], "r0", f"t{number}_")
            columns |= more
            digit = self._dialect.bigint(digit) if move.bits * counts.max() > 30 else digit
            # Nesting spares the rows of most cohorts the later tests, but engines allow only so much of it.
            inside, after = (rest, "") if number < _NESTED_TESTS else ("", rest)
            placed = self._dialect.raised(digit, move.bits, move.bits * number)
            term = f"CASE WHEN r0.tests > {number} THEN {placed}{inside} ELSE 0 END"
            rest = f" | {term}{after}" if number else f"({digit}{rest})"
        more, digits = move.short_cut(nodes, "r0", Sql(rest))
        return columns | more, digits

    def outcomes(self, cohorts: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """For a number of each of these cohorts, the outcome in each tree."""
        bits, digit = self._move.bits, self._digit[cohorts]
        values = ((numbers[:, None] >> (bits * np.maximum(digit, 0))) & ((1 << bits) - 1)).astype(np.int32)
        parts = (values * (digit >= 0)).reshape(len(cohorts), self._trees, -1)
        return np.asarray(sum(parts[:, :, part] << part for part in range(parts.shape[2])))
