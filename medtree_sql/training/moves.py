"""Splits as a table of rules that the database joins to the rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from medtree_sql.sql.render import Sql
from medtree_sql.training.dataset import Dataset
from medtree_sql.tree.codings import Grid, Splits
from medtree_sql.tree.search.rule import UNPLACED

# A node's own split first, then its surrogates by rank. Each rank has a batch for each predictor.
Tests = Sequence[Sequence[Splits]]
Columns = dict[str, np.ndarray | list[bytes]]


def code_of(data: Dataset, words: Sequence[int], rule: str, suffix: str = "") -> Sql:
    """The code of the predictor that a rule names by its word, shift and mask."""
    word = choice(f"{rule}word{suffix}", {word: f"w.{data.words[word]}" for word in sorted(set(words))})
    return data.dialect.bits(word, Sql(f"{rule}shift{suffix}"), Sql(f"{rule}mask{suffix}"))


def choice(selector: str, values: dict[int, str]) -> Sql:
    *others, last = values.items()
    whens = " ".join(f"WHEN {key} THEN {value}" for key, value in others)
    return Sql(f"CASE {selector} {whens} ELSE {last[1]} END" if others else last[1])


def relabelled(tests: Tests, label: np.ndarray, first: np.ndarray) -> list[list[Splits]]:
    """The tests with each node's branch b replaced by label[first[node] + b]."""
    return [
        [
            replace(
                splits,
                table=np.where(splits.table == UNPLACED, UNPLACED, label[first[splits.node, None] + splits.table]),
            )
            for splits in rank
        ]
        for rank in tests
    ]


class Move:
    """Sends the rows at each position to `base` plus the outcome of the first of its node's tests that places them.

    A position whose node is -1 has no test, and its rows go to `base`.
    """

    def __init__(
        self,
        data: Dataset,
        position: np.ndarray,
        base: np.ndarray,
        node: np.ndarray,
        tests: Tests,
        unplaced: np.ndarray,
    ) -> None:
        self._data, self.has_test = data, node >= 0
        self._tests = _reachable(tests, len(unplaced))
        self.position, self.base = position.astype(np.int32), base.astype(np.int32)
        last_rank = np.zeros(len(unplaced), np.intp)
        for number, rank in enumerate(self._tests):
            for splits in rank:
                last_rank[splits.node] = number
        highest = max([0, *(splits.table.max() for rank in self._tests for splits in rank)])
        open_nodes = [s.node[s.is_partial] for rank in self._tests for s in rank]
        highest = max([highest, *(unplaced[nodes].max(initial=0) for nodes in open_nodes)])
        self._pass = int(highest) + 1  # the outcome that hands a row to the next test
        self.bits = max(int(highest + (len(self._tests) > 1)).bit_length(), 1)
        self._sure_bits = max(int(highest).bit_length(), 1)
        self._columns: dict[str, np.ndarray] = {}
        if len(self._tests) > 1:
            self._columns["more"] = np.append(last_rank, 0).astype(np.int32)[node]
        for number, rank in enumerate(self._tests):
            by_node = self._by_node(rank, np.where(last_rank == number, unplaced, self._pass))
            self._columns |= {f"{name}{number}": values[node] for name, values in by_node.items()}

    @property
    def rules(self) -> Columns:
        """A row for each position."""
        return {"p": self.position, "base": self.base} | self.test_columns(np.arange(len(self.position)))

    def test_columns(self, rules: np.ndarray, prefix: str = "") -> Columns:
        chosen = {prefix + name: values[rules] for name, values in self._columns.items()}
        return {name: values.tolist() if values.dtype == object else values for name, values in chosen.items()}

    @cached_property
    def table_bytes(self) -> np.ndarray:
        """Of each rule."""
        tables = [values for values in self._columns.values() if values.dtype == object]
        return sum((np.fromiter(map(len, values), np.intp) for values in tables), np.zeros(len(self.position), np.intp))

    def rule_at(self, positions: np.ndarray) -> np.ndarray:
        order = np.argsort(self.position)
        return order[np.searchsorted(self.position[order], positions)]

    def contents(self) -> np.ndarray:
        """A number for each rule, the same for rules whose tests are the same."""
        rules = list(zip(self.has_test.tolist(), *(values.tolist() for values in self._columns.values()), strict=True))
        number = dict(zip(rules, range(len(rules)), strict=True))
        return np.fromiter(map(number.__getitem__, rules), np.intp)

    def _by_node(self, rank: Sequence[Splits], unplaced: np.ndarray) -> dict[str, np.ndarray]:
        """By node, with one more at the end for positions that have no test."""
        data, count = self._data, len(unplaced) + 1
        outcome_type = np.dtype(">u2" if self.bits > 8 else "u1")
        columns: dict[str, np.ndarray] = {name: np.zeros(count, np.int32) for name in ("word", "shift", "mask")}
        columns["branches"] = np.array([bytes(outcome_type.itemsize)] * count, object)
        if self._grids(rank):
            columns |= {name: np.full(count, -1, np.int32) for name in ("edge", "feature", "below", "above")}
            columns["cut"] = np.zeros(count)
        for splits in rank:
            field, coding, node = data.fields[splits.feature], data.codings[splits.feature], splits.node
            columns["word"][node], columns["shift"][node], columns["mask"][node] = field.word, field.shift, field.mask
            table = np.where(splits.table == UNPLACED, unplaced[node, None], splits.table).astype(outcome_type)
            columns["branches"][node] = np.ascontiguousarray(table).view(f"V{table[0].nbytes}").ravel().tolist()
            if isinstance(coding, Grid) and splits.threshold is not None:
                columns["edge"][node] = coding.bin_of(splits.threshold) + coding.nullable
                columns["feature"][node], columns["cut"][node] = splits.feature, splits.threshold
                columns["below"][node], columns["above"][node] = table[:, -2], table[:, -1]
        return columns

    def _grids(self, rank: Sequence[Splits]) -> list[int]:
        return [splits.feature for splits in rank if isinstance(self._data.codings[splits.feature], Grid)]

    def outcome(self, rule: str) -> Sql:
        """For the row `w`. `rule` is what goes before the names of its rule's columns."""
        if not self._tests:
            return Sql("0")
        sure = self._test(0, rule, self._sure_bits)
        if len(self._tests) == 1:
            return Sql(sure)
        *earlier, last = (self._test(number, rule, self.bits) for number in range(len(self._tests)))
        handed_on = "".join(f"NULLIF({test}, {self._pass}), " for test in earlier)
        return Sql(f"CASE WHEN {rule}more = 0 THEN {sure} ELSE COALESCE({handed_on}{last}) END")

    def _test(self, number: int, rule: str, bits: int) -> str:
        data, rank, suffix = self._data, self._tests[number], str(number)
        branches = Sql(f"{rule}branches{suffix}")
        code = code_of(data, [data.fields[splits.feature].word for splits in rank], rule, suffix)
        if self.bits > 8:
            high, low = (data.dialect.byte_at(branches, Sql(f"(2 * {code} + {at})"), 8) for at in (0, 1))
            outcome = f"({high} * 256 + {low})"
        else:
            outcome = data.dialect.byte_at(branches, code, bits)
        if grids := self._grids(rank):
            # Only in the threshold's own bin does the value itself have to be read.
            value = choice(f"{rule}feature{suffix}", {feature: f"w.x{feature}" for feature in grids})
            exactly = f"CASE WHEN {value} < {rule}cut{suffix} THEN {rule}below{suffix} ELSE {rule}above{suffix} END"
            return f"CASE WHEN {code} = {rule}edge{suffix} THEN {exactly} ELSE {outcome} END"
        return outcome


def _reachable(tests: Tests, nodes: int) -> list[list[Splits]]:
    """Without the tests that come after one which places every row."""
    kept, reached = [], np.ones(nodes, bool)
    for rank in tests:
        batches = [splits.select(rows) for splits in rank if len(rows := np.flatnonzero(reached[splits.node]))]
        if not batches:
            break
        kept.append(batches)
        reached = np.zeros(nodes, bool)
        for splits in batches:
            reached[splits.node] = splits.is_partial
    return kept
