"""Sharing the work of the fold trees, while they mostly agree.

A cohort is the rows that stand at the same positions in all of a group's trees. While cohorts are few, a row carries
only an id of its cohort, meets each distinct split once, and is summed once or twice instead of once for each tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.digits import Digits
from medtree_sql.training.histograms import Tally, histograms
from medtree_sql.training.lookups import choice
from medtree_sql.training.moves import Columns, Move
from medtree_sql.training.placement import Holders, Placed, Take
from medtree_sql.training.queries import names, sums_query
from medtree_sql.tree.search.histogram import Histogram, distinct_rows, ranks, runs

# With fewer rows to a cohort than this, its sums cost more than they save, and the trees are kept apart.
ROWS_PER_COHORT = 6
_MOST_COHORTS = 100_000
# Each cohort gets its own copy of its tests, which for a predictor of thousands of codes soon outweighs the rows.
_MOST_RULE_BYTES = 20_000_000
_FEW_BUCKETS = 256
# With so many rows to a bucket, one tally by fold is quicker than a second tally of the held-out rows.
_ROWS_PER_BUCKET = 700
_BUCKETS_PER_SLOT = 1.5
_FEW_MOVING = 0.8  # of the cohorts
# Ids that range wider than this are numbered afresh: if bins are looked into by many joins, and otherwise.
_SPARSE_IDS = 30_000
_VERY_SPARSE_IDS = 300_000


class Buckets(NamedTuple):
    """How the rows `w` are summed, given their cohort `m`, and which sums are then added to which slot."""

    tallies: dict[str, int]  # an expression for each kind of bucket, and how many there are
    columns: Arrays  # of the cohorts, that these read besides `slot`
    bucket: np.ndarray
    slot: np.ndarray
    trees: int = 0  # as in a Tally


@dataclass(frozen=True, kw_only=True)
class Cohorts(Placed):
    """The relation's p0 is one of `ids`. Several can stand for one cohort."""

    ids: np.ndarray  # sorted
    cohort: np.ndarray  # of each id
    positions: np.ndarray  # cohorts by trees

    @property
    def is_table(self) -> bool:
        return self.in_place or self.relation in self.scratch

    @property
    def _are_few(self) -> bool:
        return len(self.positions) * ROWS_PER_COHORT <= self.rows and len(self.positions) <= _MOST_COHORTS

    def stored(self) -> Placed:
        return self if self.is_table else self.copied(suits_updates=True)

    def moved(self, move: Move) -> Placed:
        if move.bits * self.lanes + len(self.positions).bit_length() > 62:
            return self.apart().moved(move)
        rule = move.rule_at(self.positions)
        node = move.node[rule]
        if (node < 0).all():
            positions, cohort = distinct_rows(move.base[rule])
            return replace(self, cohort=cohort[self.cohort], positions=positions)
        digits = Digits(move, node, self.data.dialect)
        if digits.table_bytes[self.cohort].sum() > _MOST_RULE_BYTES:
            return self.apart().moved(move)
        moved, ids, old, numbers = self._moved_by(digits, is_two_way=move.bits == 1)
        positions, cohort = distinct_rows(move.base[rule[old]] + digits.outcomes(old, numbers))
        moved = replace(cast(Cohorts, moved), ids=ids, cohort=cohort, positions=positions)
        if not moved._are_few:
            return moved.apart()
        is_sparse = ids[-1] > (_SPARSE_IDS if self.data.grids else _VERY_SPARSE_IDS)
        return moved._numbered() if moved.in_place and is_sparse else moved

    def _moved_by(self, digits: Digits, is_two_way: bool) -> tuple[Placed, np.ndarray, np.ndarray, np.ndarray]:
        """The rows with new ids; those ids; and for each, its old cohort and the number that its tests gave."""
        session, has_test = self.data.session, digits.room > 1
        # Where few cohorts move, the others keep their ids, and an update passes them over.
        stays = ~has_test[self.cohort] & (self.in_place and has_test.mean() < _FEW_MOVING)
        room, first = digits.room * (has_test | (not stays.any())), self.ids[stays].max(initial=-1) + 1
        base = first + np.cumsum(room) - room
        onward = np.where(stays, self.ids, base[self.cohort])

        def rules_of(chosen: np.ndarray | slice) -> tuple[Columns, list[Sql]]:
            columns, number = digits.tests_of(self.cohort[chosen])
            return {"p": self.ids[chosen], "base": onward[chosen]} | columns, [number]

        rules, outcomes = rules_of(~stays)
        if stays.any() and not self._updates(rules):
            rules, outcomes = rules_of(slice(None))
        moved = self._ruled(rules, outcomes).stored()
        if is_two_way and room.max() <= 2:
            # A lone two-way test nearly always parts its cohort, and an id without rows does no harm.
            new = first + np.arange(room.sum())
        else:
            new = np.sort(session.arrays(sums_query(session, moved.relation, names("p0"), {}, f"p0 >= {first}"))["p0"])
        ids = np.concatenate([self.ids[stays], new.astype(np.int64)])
        old = np.concatenate([self.cohort[stays], np.searchsorted(base, new, side="right") - 1])
        return moved, ids, old, ids - base[old]

    def _numbered(self) -> Placed:
        """With no gaps between ids, so that joins on them are look-ups in small arrays."""
        numbers = np.arange(len(self.positions))
        numbered = cast(Cohorts, self._ruled({"p": self.ids, "base": self.cohort}, [Sql("0")]))
        return replace(numbered, ids=numbers, cohort=numbers)

    def apart(self) -> Placed:
        """With each tree on its own. Lanes name a table several times in one statement, which not all engines allow."""
        if self.data.dialect.shares_ctes:
            return self.in_lanes()
        learnt = "CASE WHEN m.t <> w.fold THEN {} ELSE 0 END"
        return self._in_copies({alias: Sql(learnt.format(term)) for alias, term in self.terms.items()})

    def _in_copies(self, sums: dict[Sql, Sql]) -> Placed:
        """A row for each tree `m.t` to which it adds these sums."""
        data, trees = self.data, np.tile(np.arange(self.lanes, dtype=np.int32), len(self.ids))
        positions = self.positions[self.cohort].astype(np.int32).ravel()
        uploaded = data.session.upload({"id": self.ids.repeat(self.lanes), "t": trees, "p": positions})
        taken = [Sql("m.p AS p0"), *(Sql(f"{sum} AS {alias}") for alias, sum in sums.items())]
        select = f"SELECT * FROM ({self._joined(uploaded, taken, data.keys)}) copies WHERE n > 0"
        terms, scratch = {alias: alias for alias in sums}, (*self.scratch, uploaded)
        return Placed(data, Sql(f"({select})"), 1, terms, list(terms), [], scratch, self.rows)

    def in_lanes(self, only: np.ndarray | None = None) -> Placed:
        kept = slice(None) if only is None else np.isin(self.positions, only)[self.cohort].any(axis=1)
        positions = self.positions[self.cohort[kept]].astype(np.int32)
        lanes = {f"p{lane}": np.ascontiguousarray(column) for lane, column in enumerate(positions.T)}
        uploaded = self.data.session.upload({"id": self.ids[kept], **lanes})
        select = self._joined(uploaded, [Sql(f"m.{lane}") for lane in lanes], self.carried)
        fields = self.data, Sql(f"({select})"), self.lanes, self.terms, self.measures, self.tags
        return Placed(*fields, (*self.scratch, uploaded), self.rows, last_terms=self.last_terms)

    def _joined(self, table: Sql, taken: Sequence[Sql], carried: Sequence[Sql]) -> Sql:
        values = {"table": table, "taken": taken, "carried": carried}
        return render("train/cohorts", self.data.dialect, placed=self.relation, **values)

    def holders(self, positions: np.ndarray) -> Holders:
        counts = np.bincount(positions, minlength=self.positions.max() + 1)
        patterns, pattern = distinct_rows(np.where((counts > 0)[self.positions], self.positions, -1))
        (key, lane), pattern = np.nonzero(patterns >= 0), pattern[self.cohort]
        held = patterns[key, lane]
        at, copies = np.argsort(positions, kind="stable")[runs(counts, held)], counts[held]
        ids = self.ids[np.argsort(pattern, kind="stable")]
        return Holders(key.repeat(copies), at, lane.astype(np.int32).repeat(copies), ids, np.bincount(pattern))

    def keyed(self, columns: Sequence[Sql]) -> Sql:
        return self._selected([("p0 AS p", "1 = 1")], columns)

    def histograms(self, slots: int, take: Take, mask: int = 1) -> None:
        """Sums are taken in buckets, of which each slot's are added up."""
        # Cohorts that differ only at positions which are not summed count as one.
        patterns, pattern = distinct_rows(np.where((self.positions & mask) == mask, self.positions >> 1, -1))
        is_summed, session = patterns.max(axis=1) >= 0, self.data.session
        buckets, number = self._buckets(patterns[is_summed], slots), ranks(is_summed)[pattern[self.cohort]]
        ids, number = self.ids[number >= 0], number[number >= 0].astype(np.int32)

        def add_up(feature: int, sums: Histogram, held_out: Histogram | None = None) -> None:
            take(feature, sums.gathered(buckets.bucket, buckets.slot, slots, held_out))

        if len(self.ids) == len(ids) == 1 and list(buckets.tallies) == [self._by_fold]:
            # At the roots of one group, the table's own folds are the buckets.
            rows, scratch = self._selected([("fold AS slot0", f"p0 = {ids[0]}")], self._summed), []
            tally = Tally(rows, [self.lanes], np.inf)
        else:
            columns = {name: column[number] for name, column in buckets.columns.items()}
            scratch = [session.upload({"id": ids, "slot": number} | columns)]
            taken = [Sql(f"{value} AS slot{kind}") for kind, value in enumerate(buckets.tallies)]
            rows = self._joined(scratch[0], taken, self._summed)
            tally = Tally(rows, list(buckets.tallies.values()), trees=buckets.trees)
        histograms(self.data, tally, self.terms, self.measures, add_up)
        session.drop(*scratch)

    @property
    def _by_fold(self) -> str:
        return f"m.slot * {self.lanes} + w.fold"

    def _buckets(self, patterns: np.ndarray, slots: int) -> Buckets:
        """`patterns` has cohorts by trees: the slot, or -1."""
        (cohort, lane), cohorts, lanes = np.nonzero(patterns >= 0), max(len(patterns), 1), self.lanes
        slot = patterns[cohort, lane]
        if not lane.any():
            return Buckets({"m.slot": cohorts}, {}, cohort, slot)
        if cohorts * lanes <= max(_FEW_BUCKETS, self.rows / _ROWS_PER_BUCKET, _BUCKETS_PER_SLOT * slots):
            # A bucket for each cohort and fold. A tree takes all but its own fold's.
            pair, fold = np.nonzero((np.arange(lanes) != lane[:, None]) & (np.arange(lanes) > 0))
            return Buckets({self._by_fold: cohorts * lanes}, {}, cohort[pair] * lanes + fold, slot[pair])
        # A bucket for each cohort, less one for the rows of each slot that its tree must not learn from.
        held = {f"held{fold}": patterns[:, fold].astype(np.int32) for fold in range(1, lanes)}
        own = choice("w.fold", {fold: f"m.held{fold}" for fold in range(1, lanes)})
        return Buckets({"m.slot": cohorts, own: slots}, held, cohort, slot)
