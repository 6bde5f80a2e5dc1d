"""Where each row stands in the trees. This stays in the database; only rules go in, and only sums come out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset, Pack
from medtree_sql.training.moves import Move
from medtree_sql.training.queries import names, summed
from medtree_sql.tree.search.histogram import Histogram, distinct

_PACKS_PER_QUERY = 24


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
        outcomes = [move.outcome(Sql(f"r{lane}")) for lane in range(self.lanes)]
        values = {"placed": self.relation, "rules": rules, "outcomes": outcomes, "carried": self.carried}
        select = render("train/move", data.dialect, **values)
        return replace(self, relation=Sql(f"({select})"), scratch=(*self.scratch, rules))

    def stored(self) -> "Placed":
        if not self.data.session.can_store:
            return self
        relation = self.data.session.store(Sql(self.relation[1:-1]))
        self.drop()
        return replace(self, relation=relation, scratch=(relation,))

    def drop(self) -> None:
        self.data.session.drop(*self.scratch)

    def in_training(self, columns: Sequence[Sql], mask: int = 0) -> Sql:
        """A SELECT of `p` and the columns, for each tree that learns from a row. p has all the bits of `mask` set."""
        lanes = []
        for lane in range(self.lanes):
            conditions = [f"(p{lane} & {mask}) = {mask}"] * bool(mask) + [f"fold <> {lane}"] * bool(lane)
            lanes.append((Sql(f"p{lane}"), Sql(" AND ".join(conditions) or "1 = 1")))
        return render("train/lanes", self.data.dialect, placed=self.relation, lanes=lanes, carried=columns)

    def histograms(self, slots: int, mask: int = 1) -> list[Histogram]:
        """For each predictor, the sums by slot and code."""
        data = self.data
        columns = [*data.words, *self.measures, *names("c") * bool(data.classes)]
        scanned = self.in_training(columns or names("p0"), mask)
        found: dict[int, Histogram] = {}
        for at in range(0, len(data.packs), _PACKS_PER_QUERY):
            packs = data.packs[at : at + _PACKS_PER_QUERY]
            numbers = (
                None if data.dialect.shares_ctes else data.session.upload({"t": np.arange(len(packs), dtype=np.int32)})
            )
            cells = [self._cell(pack, slots) for pack in packs]
            values = {"scanned": scanned, "cells": cells, "numbers": numbers, "sums": summed(self.terms)}
            fetched = data.session.cell_sums(render("train/histograms", data.dialect, **values))
            data.session.drop(*filter(None, [numbers]))
            for pack, part in zip(packs, _by_pack(fetched, len(packs)), strict=True):
                found |= self._margins(pack, part, slots)
        return [found[feature] for feature in range(len(data.codings))]

    def _cell(self, pack: Pack, slots: int) -> Sql:
        dialect, field, classes = self.data.dialect, pack.field, self.data.classes
        size = (slots << field.bits) * max(classes, 1)
        slot = dialect.bits(Sql("p"), 1, (1 << slots.bit_length()) - 1)
        cell = f"{dialect.bigint(slot) if size >= 2**30 else slot} * {1 << field.bits}"
        cell += f" + {dialect.bits(self.data.words[field.word], field.shift, field.mask)}"
        return dialect.bounded(Sql(f"(({cell}) * {classes} + c)" if classes else f"({cell})"), size)

    def _margins(self, pack: Pack, fetched: Arrays, slots: int) -> dict[int, Histogram]:
        data, cell = self.data, fetched["cell"].astype(np.intp)
        if data.classes:
            cell, fetched["c"] = np.divmod(cell, data.classes)
        slot, histograms = cell >> pack.field.bits, {}
        for feature in pack.features:
            field, coding = data.fields[feature], data.codings[feature]
            key = (slot << field.bits) + ((cell >> (field.shift - pack.field.shift)) & field.mask)
            keys, index = distinct(key, slots << field.bits)
            stats = data.statistics(fetched, index, len(keys))
            histograms[feature] = Histogram(
                slots, coding.size, coding.nullable, keys >> field.bits, keys & field.mask, stats
            )
        return histograms


def _by_pack(fetched: Arrays, packs: int) -> list[Arrays]:
    pack = fetched.pop("pack")
    if (pack[1:] < pack[:-1]).any():
        order = np.argsort(pack.astype(np.uint8), kind="stable")
        pack, fetched = pack[order], {name: column[order] for name, column in fetched.items()}
    ends = np.searchsorted(pack, np.arange(packs + 1))
    return [{name: column[ends[i] : ends[i + 1]] for name, column in fetched.items()} for i in range(packs)]


def upload_roots(data: Dataset, groups: np.ndarray, places: np.ndarray | None = None) -> Sql:
    """The number of each group's main tree within its batch."""
    places = np.arange(len(groups)) if places is None else places
    return data.session.upload({"g": groups.astype(np.int32), "root": (places * data.trees).astype(np.int32)})


def plant(data: Dataset, groups: np.ndarray) -> tuple[Placed, list[Histogram]]:
    """Put the groups' training rows at the roots of their trees, and give those roots' histograms."""
    session, dialect, count = data.session, data.dialect, len(groups) * data.trees
    terms = {alias: data.rows.terms[alias] for alias in data.growth_sums}
    roots = upload_roots(data, groups)
    values = {"coded": data.coded, "roots": roots, "count": data.trees}
    if data.trees > 1 and (data.rows.compressed or not (session.can_store and dialect.shares_ctes)):
        # A combination that occurs in most folds makes about as many rows by tree as it did by fold.
        trees = session.upload({"t": np.arange(data.trees, dtype=np.int32)})
        select = render("train/plant_copies", dialect, trees=trees, keys=data.keys, terms=terms, **values)
        placed = Placed(data, Sql(f"({select})"), 1, {alias: alias for alias in terms}, list(terms), [], (roots, trees))
        placed = placed.stored()
        return placed, placed.histograms(count)
    measures = list(terms) if data.rows.compressed else [column for column in data.rows.columns if column != "paid"]
    placed = Placed(data, Sql(""), data.trees, terms, measures, names("fold") * (data.trees > 1), (roots,))
    placed = replace(
        placed, relation=Sql(f"({render('train/plant_lanes', dialect, carried=placed.carried, **values)})")
    )
    if data.trees == 1:
        return placed, placed.histograms(count)
    # One pass by fold serves every tree: a fold's tree has its group's sums less the fold's.
    by_fold = Sql(f"(SELECT p0 + 2 * fold AS p0, {', '.join(placed.carried)} FROM {placed.relation} w)")
    group = np.arange(count) // data.trees
    held_out = replace(placed, relation=by_fold, lanes=1).histograms(count)
    return placed, [held.merged(group, len(groups)).of_nodes(group).minus(held, held.node) for held in held_out]
