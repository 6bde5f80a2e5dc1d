"""Splits as a table of rules that the database joins to the rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
import pyarrow as pa

from medtree_sql.sql.render import Sql
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.lookups import Blobs, choice
from medtree_sql.tree.codings import Grid, Splits, Values
from medtree_sql.tree.search.histogram import distinct, distinct_rows
from medtree_sql.tree.search.rule import UNPLACED

# A node's own split first, then its surrogates by rank. Each rank has a batch for each predictor.
Tests = Sequence[Sequence[Splits]]
Columns = dict[str, np.ndarray | pa.Array]
_NO_SOURCE = -1
_BRANCHES = "sure", "passing"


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

    A position whose node is -1 has no test, and its rows go to `base`. A test looks a code up in its branches. Its
    `source` is the word that holds the code, or past the words, a binned predictor to compare with its `cut`.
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
        self._data, self.node = data, node
        tests = _reachable(tests, len(unplaced))
        self._tests, self._unplaced = tests, unplaced
        self.position, self.base = position.astype(np.int32), base.astype(np.int32)
        # What is kept by node has one more entry at the end, for the positions that have no test.
        self._last_rank = np.zeros(len(unplaced) + 1, np.int32)
        for number, rank in enumerate(tests):
            for splits in rank:
                self._last_rank[splits.node] = number
        highest = max([0, *(splits.table.max() for rank in tests for splits in rank)])
        open_nodes = [splits.node[splits.is_partial] for rank in tests for splits in rank]
        highest = max([highest, *(unplaced[nodes].max(initial=0) for nodes in open_nodes)])
        self._pass = int(highest) + 1  # the outcome that hands a row to the next test
        self.bits = max(int(highest).bit_length(), 1)
        self._passing_bits = self._pass.bit_length()
        self._sides = np.zeros((len(self._last_rank), 2), np.int64)
        for splits in tests[0] if tests else []:
            self._sides[splits.node] = splits.table[:, -2:]
        blobs = Blobs()
        self._ranks = [self._by_node(rank, unplaced, number, blobs) for number, rank in enumerate(tests)]
        self._blobs, sizes = blobs.array(), blobs.sizes()
        nothing = np.zeros(len(self._last_rank), np.intp)
        self.table_bytes = sum((sizes[rank[name]] for rank in self._ranks for name in _BRANCHES), nothing)  # by node

    def _by_node(
        self, rank: Sequence[Splits], unplaced: np.ndarray, number: int, blobs: Blobs
    ) -> dict[str, np.ndarray]:
        """A node's first test has `sure` branches, which are narrower and so quicker to read.

        They are read for every row. For the lowest `unsure` codes, among which are all that the test hands on, they
        are 0, and the `passing` ones count.
        """
        data, count = self._data, len(unplaced) + 1
        source, cut = np.full(count, _NO_SOURCE, np.int32), np.zeros(count)
        shift, mask, unsure = np.zeros((3, count), np.int32)
        sure, passing = (
            np.repeat(blobs.add(np.zeros((1, 3), np.intp), data.dialect.entry_width(bits)), count)
            for bits in (self.bits, self._passing_bits)
        )
        unplaced = np.where(self._last_rank[:-1] == number, unplaced, self._pass).astype(np.int32)
        for splits in rank:
            field, coding, node = data.fields[splits.feature], data.codings[splits.feature], splits.node
            table = np.where(splits.table == UNPLACED, unplaced[node, None], splits.table)
            if isinstance(coding, Grid):
                source[node], cut[node] = len(data.words) + splits.feature, splits.threshold
                table = table[:, [0, -2, -1]]  # NULL, below, above
            else:
                source[node], shift[node], mask[node] = field.word, field.shift, field.mask
            which = np.arange(len(node))
            if isinstance(coding, Values) and splits.threshold is not None:
                table, which = coding.by_code(table, splits.threshold)
            if (needed := self._last_rank[node] > 0).any():
                tables, place = distinct(which[needed], len(table))
                passing[node[needed]] = blobs.add(table[tables], data.dialect.entry_width(self._passing_bits))[place]
                is_unsure = np.logical_or.accumulate(table[:, ::-1] == self._pass, axis=1)[:, ::-1]
                unsure[node], table = is_unsure.sum(axis=1)[which], table * ~is_unsure
            if not number:
                sure[node] = blobs.add(table, data.dialect.entry_width(self.bits))[which]
        return {
            "source": source,
            "shift": shift,
            "mask": mask,
            "cut": cut,
            "unsure": unsure,
            "sure": sure,
            "passing": passing,
        }

    def rule_at(self, positions: np.ndarray) -> np.ndarray:
        rule = np.zeros(self.position.max() + 1, np.intp)
        rule[self.position] = np.arange(len(self.position))
        return rule[positions]

    def in_parts(self) -> tuple[Move, np.ndarray]:
        """A move whose tests give the parts of our outcomes, and by our node, those parts' nodes or -1, lowest first.

        Two-bit outcomes are parted. The bit that says "wait" is then one test for all splits of a predictor.
        """
        nodes = np.append(np.arange(len(self._unplaced)), -1)[:, None]
        if self.bits != 2 or len(self._tests) > 1:
            return self, nodes
        parts, tests = np.full((len(nodes), 2), -1), []
        for splits, bit in product(self._tests[0], range(2)):
            table = np.where(splits.table == UNPLACED, self._unplaced[splits.node, None], splits.table) >> bit & 1
            part = replace(splits, node=2 * splits.node + bit, table=table)
            if splits.threshold is not None:
                # A threshold that parts nothing must not keep equal tests apart.
                part = replace(part, threshold=np.where(table[:, -2] == table[:, -1], 0, splits.threshold))
            part = part.select(np.flatnonzero(table.any(axis=1)))
            parts[part.node >> 1, bit] = part.node
            tests.append(part)
        return Move(self._data, self.position, self.base, self.node, [tests], np.zeros(2 * len(nodes), np.intp)), parts

    def contents(self) -> np.ndarray:
        """A number for each node, the same for nodes whose tests are the same."""
        ranks = (rank | {"cut": np.unique(rank["cut"], return_inverse=True)[1]} for rank in self._ranks)
        columns = [self._last_rank, *(values for rank in ranks for values in rank.values())]
        return distinct_rows(np.column_stack(columns))[1]

    def tests_of(self, nodes: np.ndarray, rule: str, prefix: str = "") -> tuple[Columns, Sql]:
        """The columns that hold these nodes' tests, and the outcome for a row `w` joined to them as `rule`."""
        dialect, last_rank, columns = self._data.dialect, self._last_rank[nodes], Columns()

        @cache
        def column(number: int, name: str) -> Sql:
            values = self._ranks[number][name][nodes]
            columns[f"{prefix}{name}{number}"] = self._blobs.take(values) if name in _BRANCHES else values
            return Sql(f"{rule}.{prefix}{name}{number}")

        def code(number: int) -> Sql:
            return self._code(self._ranks[number]["source"][nodes], partial(column, number))

        def test(number: int, branches: str, bits: int) -> Sql:
            return dialect.entry(column(number, branches), code(number), dialect.entry_width(bits), bits)

        sure = test(0, "sure", self.bits) if self._ranks else Sql("0")
        if not last_rank.any():
            return columns, sure
        *earlier, last = (test(number, "passing", self._passing_bits) for number in range(last_rank.max() + 1))
        passed = "".join(f"NULLIF({outcome}, {self._pass}), " for outcome in earlier) + last
        return columns, Sql(
            f"({sure} + CASE WHEN {code(0)} < {column(0, 'unsure')} THEN COALESCE({passed}) ELSE 0 END)"
        )

    def short_cut(self, nodes: np.ndarray, rule: str, digits: Sql) -> tuple[Columns, Sql]:
        """`digits` has the outcomes of each row of `nodes`, which is padded with -1.

        Where those all cut one binned predictor, a value below or above all their cuts needs none of the tests.
        """
        words, first, is_test = len(self._data.words), self._ranks[0], nodes >= 0
        source = first["source"][nodes[:, 0]]
        is_alike = (source >= words) & ((first["source"][nodes] == source[:, None]) | ~is_test).all(axis=1)
        if not is_test[is_alike, 1:].any():
            return {}, digits
        beyond, cuts, sides = np.finfo(float).max, first["cut"][nodes], self._sides[nodes].transpose(2, 0, 1)
        is_cut, (below, above) = sides[0] != sides[1], (sides << (self.bits * np.arange(nodes.shape[1]))).sum(axis=2)
        columns: Columns = {
            "predictor": source,
            "low": np.where(is_alike, cuts.min(axis=1, where=is_cut, initial=beyond), -beyond),
            "high": np.where(is_alike, cuts.max(axis=1, where=is_cut, initial=-beyond), beyond),
            "below": below,
            "above": above,
        }
        value = choice(f"{rule}.predictor", {at: f"w.x{at - words}" for at in _commonest(source[is_alike])})
        whens = f"WHEN {value} < {rule}.low THEN {rule}.below WHEN {value} >= {rule}.high THEN {rule}.above"
        return columns, Sql(f"CASE {whens} ELSE {digits} END")

    def _code(self, sources: np.ndarray, column: Callable[[str], Sql]) -> Sql:
        """The index into the branches, for tests with these sources."""
        dialect, words, used = self._data.dialect, self._data.words, _commonest(sources)
        source, codes = column("source") if used[1:] else "", []
        if coded := {at: f"w.{words[at]}" for at in used if at < len(words)}:
            codes.append(dialect.bits(choice(source, coded), column("shift"), column("mask")))
        if binned := {at: f"w.x{at - len(words)}" for at in used if at >= len(words)}:
            # 1 below the cut, and otherwise 2. A shift is quicker than a sum, which DuckDB checks for overflow.
            is_below = dialect.integer(Sql(f"{choice(source, binned)} < {column('cut')}"))
            nullable = any(self._data.codings[at - len(words)].nullable for at in binned)
            codes.append(Sql(f"COALESCE(2 >> {is_below}, 0)" if nullable else f"(2 >> {is_below})"))
        return Sql(f"CASE WHEN {source} < {len(words)} THEN {codes[0]} ELSE {codes[1]} END" if codes[1:] else codes[0])


def _commonest(sources: np.ndarray) -> list[int]:
    """The sources in use, in the order in which to try them, and never none."""
    uses = np.bincount(sources + 1, minlength=2)[1:]
    return np.argsort(-uses, kind="stable")[: max(np.count_nonzero(uses), 1)].tolist()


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
