"""Where each row stands in the trees. This stays in the database; only rules go in, and only sums come out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.histograms import histograms
from medtree_sql.training.moves import Move
from medtree_sql.training.queries import names
from medtree_sql.tree.search.histogram import Histogram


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

    @property
    def carried(self) -> list[Sql]:
        return [*self.data.keys, *self.measures, *self.tags]

    def moved(self, move: Move) -> "Placed":
        data = self.data
        rules = data.session.upload(move.rules)
        outcomes = [move.outcome(f"r{lane}.") for lane in range(self.lanes)]
        values = {"placed": self.relation, "rules": rules, "outcomes": outcomes, "carried": self.carried}
        select = render("train/move", data.dialect, **values)
        return replace(self, relation=data.session.subquery(select), scratch=(*self.scratch, rules))

    def stored(self) -> "Placed":
        if not self.data.session.can_store:
            return self
        relation = self.data.session.store(Sql(f"SELECT * FROM {self.relation} w"))
        self.drop()
        return replace(self, relation=relation, scratch=(relation,))

    def drop(self) -> None:
        self.data.session.drop(*self.scratch)

    @contextmanager
    def rows_at(self, positions: np.ndarray, columns: Sequence[Sql]) -> Iterator[Sql]:
        """A SELECT of `p` and the columns, for each tree that learns from a row. It may hold other positions too."""
        yield self._in_training(columns, 0)

    def _in_training(self, columns: Sequence[Sql], mask: int) -> Sql:
        lanes = []
        for lane in range(self.lanes):
            conditions = [f"(p{lane} & {mask}) = {mask}"] * bool(mask) + [f"fold <> {lane}"] * bool(lane)
            lanes.append((Sql(f"p{lane}"), Sql(" AND ".join(conditions) or "1 = 1")))
        return render("train/lanes", self.data.dialect, placed=self.relation, lanes=lanes, carried=columns)

    def histograms(self, slots: int, mask: int = 1) -> list[Histogram]:
        """For each predictor, the sums by slot and code, at the positions that have all the bits of `mask` set."""
        is_cheap = self.lanes == 1 and self.relation in self.scratch
        return histograms(self.data, self._in_training(self._summed, mask), slots, self.terms, self.measures, is_cheap)

    @property
    def _summed(self) -> list[Sql]:
        return [*self.data.words, *self.measures, *names("c") * bool(self.data.classes)]
