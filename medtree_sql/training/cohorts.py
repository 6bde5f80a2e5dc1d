"""Sharing the work of the fold trees, while they mostly agree.

A cohort is the rows that stand at the same positions in all of a group's trees. While cohorts are few, a row carries
only the id of its cohort, meets each distinct split once, and is summed once or twice instead of once for each tree.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.sql.render import Sql, render
from medtree_sql.training.histograms import histograms
from medtree_sql.training.moves import Columns, Move
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import names, sums_query
from medtree_sql.tree.search.histogram import Histogram, ranks

# With fewer rows to a cohort than this, its sums cost more than they save, and each tree gets a lane of its own.
ROWS_PER_COHORT = 15
_MOST_COHORTS = 100_000
# Each cohort gets its own copy of its tests, which for a predictor of thousands of codes soon outweighs the rows.
_MOST_RULE_BYTES = 20_000_000
_FEW_BUCKETS = 256


@dataclass(frozen=True, kw_only=True)
class Cohorts(Placed):
    """The relation's p0 is the number of a row's cohort."""

    positions: np.ndarray  # cohorts by trees
    rows: int

    def stored(self) -> Placed:
        return self

    def moved(self, move: Move) -> Placed:
        session = self.data.session
        if move.bits * self.lanes + len(self.positions).bit_length() > 62:
            return self._in_lanes().moved(move)
        rule = move.rule_at(self.positions)
        content = move.contents()[rule]
        # Each cohort's distinct tests, and which of them each of its trees uses.
        twin = (content[:, :, None] == content[:, None, :]).argmax(axis=2)
        is_distinct = (twin == np.arange(self.lanes)) & move.has_test[rule]
        test = np.take_along_axis(np.cumsum(is_distinct, axis=1) - 1, twin, axis=1)
        tests = is_distinct.sum(axis=1)
        if move.table_bytes[rule][is_distinct].sum() > _MOST_RULE_BYTES:
            return self._in_lanes().moved(move)
        room = 1 << (move.bits * tests)
        base = np.cumsum(room) - room
        columns: Columns = {"p": np.arange(len(base), dtype=np.int32), "base": base, "tests": tests.astype(np.int32)}
        distinct_first = np.take_along_axis(rule, np.argsort(~is_distinct, axis=1, kind="stable"), axis=1)
        distinct_first[np.arange(self.lanes) >= tests[:, None]] = move.table_bytes.argmin()
        outcome = "0"
        for number in range(tests.max()):
            columns |= move.test_columns(distinct_first[:, number], f"t{number}_")
            digit = self.data.dialect.bigint(move.outcome(f"r0.t{number}_"))
            outcome += f" + CASE WHEN r0.tests > {number} THEN {digit} * {1 << (move.bits * number)} ELSE 0 END"
        rules = session.upload(columns)
        values = {"placed": self.relation, "rules": rules, "outcomes": [Sql(outcome)], "carried": self.carried}
        relation = session.store(render("train/move", self.data.dialect, **values))
        session.drop(rules, *self.scratch)
        ids = np.sort(session.arrays(sums_query(session, relation, names("p0"), {}))["p0"].astype(np.int64))
        old = np.searchsorted(base, ids, side="right") - 1
        outcomes = ((ids - base[old])[:, None] >> (move.bits * np.maximum(test[old], 0))) & ((1 << move.bits) - 1)
        positions, cohort = _distinct_rows(move.base[rule[old]] + outcomes * move.has_test[rule[old]])
        # Numbering the cohorts without gaps lets the joins that follow be look-ups in small arrays.
        numbers = session.upload({"id": ids, "p0": cohort.astype(np.int32)})
        numbered = replace(self, relation=relation)._joined(numbers, "w.p0", names("p0"), self.carried)
        moved = replace(self, relation=Sql(f"({numbered})"), scratch=(relation, numbers), positions=positions)
        return (
            moved
            if len(positions) * ROWS_PER_COHORT <= self.rows and len(positions) <= _MOST_COHORTS
            else moved._in_lanes()
        )

    def _in_lanes(self) -> Placed:
        lanes = {f"p{lane}": column.astype(np.int32) for lane, column in enumerate(self.positions.T)}
        uploaded = self.data.session.upload({"id": np.arange(len(self.positions), dtype=np.int32), **lanes})
        select = self._joined(uploaded, "w.p0", names(*lanes), self.carried)
        fields = self.data, Sql(f"({select})"), self.lanes, self.terms, self.measures, self.tags
        return Placed(*fields, (*self.scratch, uploaded))

    def _joined(self, table: Sql, key: str, taken: Sequence[Sql], carried: Sequence[Sql], where: str = "") -> Sql:
        values = {"table": table, "key": Sql(key), "taken": taken, "carried": carried, "where": Sql(where)}
        return render("train/cohorts", self.data.dialect, placed=self.relation, **values)

    @contextmanager
    def rows_at(self, positions: np.ndarray, columns: Sequence[Sql]) -> Iterator[Sql]:
        cohort, lane = np.nonzero(np.isin(self.positions, positions))
        table = {"id": cohort, "p": self.positions[cohort, lane], "lane": lane}
        uploaded = self.data.session.upload({name: values.astype(np.int32) for name, values in table.items()})
        yield self._joined(uploaded, "w.p0", names("p"), columns, "w.fold <> m.lane")
        self.data.session.drop(uploaded)

    def histograms(self, slots: int, mask: int = 1) -> list[Histogram]:
        """Sums are taken in buckets, of which each slot's are added up."""
        is_active = (self.positions & mask) == mask
        number = ranks(is_active.any(axis=1))
        cohorts, folds = number.max() + 1, np.arange(self.lanes)
        cohort, lane = np.nonzero(is_active)
        slot = self.positions[cohort, lane] >> 1
        if cohorts * self.lanes <= _FEW_BUCKETS:
            # A bucket for each cohort and fold. A tree takes all but its own fold's.
            buckets = np.where(number[:, None] < 0, -1, number[:, None] * self.lanes + folds)
            pair, fold = np.nonzero((folds != lane[:, None]) & (folds > 0))
            summed = self._summed_in(buckets, cohorts * self.lanes)
            return [sums.of_nodes(buckets[cohort[pair], fold]).merged(slot[pair], slots) for sums in summed]
        # A bucket for each cohort, less one for the rows of each slot that its tree must not learn from.
        whole = self._summed_in(np.repeat(number[:, None], self.lanes, axis=1), cohorts)
        whole = [sums.of_nodes(number[cohort]).merged(slot, slots) for sums in whole]
        if not lane.any():
            return whole
        held_out = self._summed_in(np.where(is_active, self.positions >> 1, -1), slots)
        return [sums.minus(held, held.node) for sums, held in zip(whole, held_out, strict=True)]

    def _summed_in(self, bucket: np.ndarray, buckets: int) -> list[Histogram]:
        """Given the bucket of each cohort's rows by fold, or -1."""
        at = np.flatnonzero(bucket >= 0).astype(np.int32)
        table = self.data.session.upload({"id": at, "p": 2 * bucket.take(at).astype(np.int32) + 1})
        rows = self._joined(table, f"w.p0 * {self.lanes} + w.fold", names("p"), self._summed)
        found = histograms(self.data, rows, max(buckets, 1), self.terms, self.measures, False)
        self.data.session.drop(table)
        return found


def _distinct_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique(axis=0, return_inverse=True), but comparing bytes, which is several times faster."""
    rows = np.ascontiguousarray(table, np.int32)
    _, first, inverse = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True, return_inverse=True)
    return table[first], inverse
