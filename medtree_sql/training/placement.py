"""Where each row stands in the trees. This stays in the database; only rules go in, and only sums come out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.histograms import Tally, histograms
from medtree_sql.training.lookups import choice
from medtree_sql.training.moves import Columns, Move
from medtree_sql.training.queries import names
from medtree_sql.tree.search.histogram import Histogram, runs

# Setting a column in place costs about twice as much as copying it.
CARRIED_WORTH_AN_UPDATE = 4
_READS_WORTH_A_COPY = 4
_RULE_CELLS_PER_ROW = 3
_FEW_RULE_CELLS = 10_000
Take = Callable[[int, Histogram], None]


class Holders(NamedTuple):
    """Where to find the rows that stand at some positions, which may repeat. Entries are sorted by `key`."""

    key: np.ndarray  # a number for rows that stand alike
    at: np.ndarray  # which of the positions they stand at
    lane: np.ndarray  # the fold whose rows do not count there, or 0
    p: np.ndarray  # the rows' `p` in `Placed.keyed`, in order of their keys
    counts: np.ndarray  # how many of those each key has

    def by_p(self, key: np.ndarray, columns: Arrays) -> Arrays:
        """Columns that go with these keys, as a table to join to the rows."""
        repeated = {name: values.repeat(self.counts[key]) for name, values in columns.items()}
        return {"p": self.p[runs(self.counts, key)]} | repeated


@dataclass(frozen=True)
class Placed:
    """A relation of rows with positions.

    With one lane, a row stands in one tree, at p0. With more, it stands in every tree of its group, at p0, p1, ..., and
    lane k ignores the rows of fold k. Sums are taken at odd positions only, and belong to slot `position // 2`.
    """

    data: Dataset
    relation: Sql
    lanes: int
    terms: dict[Sql, Sql]
    measures: list[Sql]  # the columns that the terms read
    tags: list[Sql]  # other columns to carry along
    scratch: tuple[Sql, ...] = ()
    rows: int = 0  # about how many the relation has
    in_place: bool = False  # the relation is a scratch table whose positions each move overwrites
    # All that the last pass sums, if the tags carry the rest of what it reads. It then starts where growth has ended.
    last_terms: dict[Sql, Sql] | None = None

    @property
    def carried(self) -> list[Sql]:
        return [*self.data.keys, *self.measures, *self.tags]

    @property
    def is_table(self) -> bool:
        """Whether `keyed` reads a stored table once."""
        return self.lanes == 1 and (self.in_place or self.relation in self.scratch)

    @property
    def keeps_finished_rows(self) -> bool:
        """If so, a move needs a rule for every position. Otherwise rows without one are dropped."""
        return self.lanes > 1 or self.in_place

    def moved(self, move: Move) -> Placed:
        columns, outcome = move.tests_of(move.node, "r{lane}")
        outcomes = [Sql(outcome.format(lane=lane)) for lane in range(self.lanes)]
        return self._ruled({"p": move.position, "base": move.base} | columns, outcomes)

    def _updates(self, rules: Columns) -> bool:
        """If so, rows without a rule stay where they are."""
        # DuckDB would run through rules that outweigh the rows, and so update those out of order, 20 times slower.
        return self.in_place and len(rules) * len(rules["p"]) <= max(_RULE_CELLS_PER_ROW * self.rows, _FEW_RULE_CELLS)

    def _ruled(self, rules: Columns, outcomes: list[Sql]) -> Placed:
        session, dialect = self.data.session, self.data.dialect
        uploaded = session.upload(rules)
        values = {"placed": self.relation, "rules": uploaded, "outcomes": outcomes}
        if self._updates(rules):
            session.execute(render("train/move_in_place", dialect, **values))
            session.drop(uploaded)
            return self
        select = render("train/move", dialect, carried=self.carried, **values)
        return replace(self, relation=session.subquery(select), scratch=(*self.scratch, uploaded), in_place=False)

    def stored(self) -> Placed:
        keeps_rows = self.lanes == 1 and self.last_terms is not None
        return self.copied(keeps_rows or len(self.carried) >= self.lanes + CARRIED_WORTH_AN_UPDATE)

    def copied(self, suits_updates: bool) -> Placed:
        """In a scratch table. Later moves update it in place, and so drop no rows, only if that `suits_updates`."""
        data = self.data
        if self.in_place or not data.session.can_store:
            return self
        relation = data.session.store(Sql(f"SELECT * FROM {self.relation} w"))
        self.drop()
        return replace(self, relation=relation, scratch=(relation,), in_place=suits_updates and data.can_update)

    def counting(self, data: Dataset) -> Placed:
        """The same rows, read through that data, summing only rows and weights."""
        data = data.counting()
        terms = {alias: self.terms[alias] for alias in data.rows.terms}
        return replace(self, data=data, terms=terms, measures=[column for column in self.measures if column in terms])

    def drop(self) -> None:
        self.data.session.drop(*self.scratch)

    def holders(self, positions: np.ndarray) -> Holders:
        order, p = np.argsort(positions), np.arange(positions.max() + 1, dtype=np.int32)
        return Holders(positions[order], order, np.zeros(len(order), np.int32), p, np.ones(len(p), np.intp))

    def in_lanes(self, only: np.ndarray | None = None) -> Placed:
        """Rows that stand at none of the positions `only` may be left out."""
        return self

    def in_one_tree(self, held: bool) -> Placed:
        """Each row of these lanes in its main tree, or in the tree that does not learn from it, with the tag `held`."""
        position = choice("fold", {fold: f"p{fold}" for fold in range(1, self.lanes)}) if held else "p0"
        # Test rows stay below 0 in a table that is moved in place.
        select = self._selected([(f"{position} AS p0, {held:d} AS held", "p0 >= 0")], self.carried)
        terms, tags = self.last_terms or self.terms, [*self.tags, *names("held")]
        return Placed(self.data, Sql(f"({select})"), 1, terms, self.measures, tags)

    def keyed(self, columns: Sequence[Sql]) -> Sql:
        """A SELECT of a key `p` and the columns."""
        return self._in_training("p{} AS p", columns, 0)

    def _in_training(self, first: str, columns: Sequence[Sql], mask: int) -> Sql:
        lanes = []
        for lane in range(self.lanes):
            conditions = [f"(p{lane} & {mask}) = {mask}"] * bool(mask) + [f"fold <> {lane}"] * bool(lane)
            lanes.append((first.format(lane), " AND ".join(conditions) or "1 = 1"))
        return self._selected(lanes, columns)

    def _selected(self, lanes: list[tuple[str, str]], columns: Sequence[Sql]) -> Sql:
        """For each of our own first columns and conditions, the rows that meet it."""
        marked = [(Sql(first), Sql(condition)) for first, condition in lanes]
        return render("train/lanes", self.data.dialect, placed=self.relation, lanes=marked, carried=columns)

    def histograms(self, slots: int, take: Take, mask: int = 1) -> None:
        """Hand on each predictor's sums by slot and code, at the positions that have all the bits of `mask` set."""
        rows = self._in_training("p{} >> 1 AS slot0", self._summed, mask)
        tally = Tally(rows, [slots], _READS_WORTH_A_COPY if self.is_table else 1)
        histograms(self.data, tally, self.terms, self.measures, take)

    @property
    def _summed(self) -> list[Sql]:
        return [*self.data.summed_words, *self.measures, *names("c") * bool(self.data.classes)]
