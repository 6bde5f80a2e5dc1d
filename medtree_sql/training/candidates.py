"""Finding the rows in those bins of fine-grained predictors that may hold a best cut."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, joined, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.lookups import choice
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import names, stacked, summed, sums_query
from medtree_sql.tree.codings import GRID_BITS
from medtree_sql.tree.search.arcs import Arcs
from medtree_sql.tree.search.histogram import Histogram

_MOST_SCANS = 32
_SECTORS = 64  # the bits of a BIGINT
_SECTOR_BITS = GRID_BITS - (_SECTORS - 1).bit_length()  # of a code, within its sector
_FEW_SECTORS = 20
_CODES = 1 << GRID_BITS


@dataclass(frozen=True)
class Whereabouts:
    """The positions at which the histograms' nodes have rows, with a tag that the statistics may use."""

    position: np.ndarray
    node: np.ndarray
    side: np.ndarray | None = None


class Wanted(NamedTuple):
    """Some bins of one predictor."""

    bins: Histogram
    arcs: Arcs  # that hold them
    more: np.ndarray  # by node: each bin has 2**more parts

    @property
    def parts(self) -> np.ndarray:
        return self.bins.each(1 << self.more)

    @property
    def sectors(self) -> np.ndarray:
        """By node: a bit for each equal run of codes, which is set if a wanted bin reaches into it."""
        coarse = self.bins.each(self.arcs.coarse)
        covered = (1 << (1 << np.maximum(coarse - _SECTOR_BITS, 0))) - 1
        return self.bins.reduce(np.bitwise_or, covered << (self.bins.code << coarse >> _SECTOR_BITS), 0)


class Candidates:
    """The rows in the wanted bins.

    A row's `bin` is its part of its bin. The parts of all bins are numbered in order, and `bases` has where each bin's
    start. A row is found once for a predictor, as a `pair` of that and the row's key, and only then repeated for the
    pair's `owners`: the nodes on whose arcs it may lie.
    """

    def __init__(self, placed: Placed, where: Whereabouts, wanted: dict[int, Wanted]) -> None:
        data, self._session, self.wanted = placed.data, placed.data.session, wanted
        self.bases, self.count = dict[int, np.ndarray](), 0
        reached, tests, owners, bins = self._tables(placed, where)
        self._scratch = [data.session.upload(columns) for columns in (tests, owners, bins)]
        wanted_sectors, self._owners, self._bins = self._scratch
        self._placed, self._by_side = placed, where.side is not None
        self._fold = names("fold") * bool(owners["lane"].any())
        self._class = names("c") * bool(data.classes and not self._by_side)
        self.keys = names("side") if self._by_side else self._class
        self._found = _found(placed, wanted_sectors, reached, [*placed.measures, *self._class, *self._fold])

    def stored(self) -> Sql:
        """A table of their `bin`, value `v`, measures and keys."""
        return self._stored(self._owned(self._found, [*names("v"), *self._placed.measures]))

    def summed(self, with_bounds: bool) -> Arrays:
        """Their sums by `bin` and keys. The bounds are the least and the greatest value, `low` and `high`."""
        session, rows, columns = self._session, self._found, [*names("v"), *self._placed.measures]
        bounds = {Sql("low"): "MIN", Sql("high"): "MAX"} if with_bounds else {}
        sums = summed(self._placed.terms) | {alias: Sql(f"{how}(v)") for alias, how in bounds.items()}
        if self._fold:
            # Each tree would repeat the rows, so those that share a part are added up first. Unless they are stored,
            # DuckDB takes them to be few, and hashes them for the joins.
            unused = min((own.arcs.coarse - own.more)[own.bins.occupied].min() for own in self.wanted.values())
            keys = [*names("pair"), *self._class, *self._fold]
            kept = joined([*keys, *columns, Sql(f"code & {_CODES - (1 << unused)} AS code")])
            alike = sums_query(session, Sql(f"(SELECT {kept} FROM ({rows}) c)"), [*keys, *names("code")], sums)
            rows, columns = Sql(f"SELECT * FROM {self._stored(alike)} c"), list(sums)
            sums = {alias: Sql(f"{bounds.get(alias, 'SUM')}({alias})") for alias in sums}
        owned = Sql(f"({self._owned(rows, columns)})")
        return session.arrays(sums_query(session, owned, [*names("bin"), *self.keys], sums))

    def _owned(self, found: Sql, columns: list[Sql]) -> Sql:
        values = {"found": found, "owners": self._owners, "bins": self._bins, "carried": [*columns, *self._class]}
        dialect, by_fold = self._session.dialect, bool(self._fold)
        return render("train/owned", dialect, by_fold=by_fold, by_side=self._by_side, **values)

    def _stored(self, select: Sql) -> Sql:
        self._scratch.append(self._session.store(select))
        return self._scratch[-1]

    def _tables(self, placed: Placed, where: Whereabouts) -> tuple[dict[int, int], Arrays, Arrays, Arrays]:
        """Each predictor's sectors; those of each pair; the owners of the pairs; and the wanted bins."""
        data, holders = placed.data, placed.holders(where.position)
        node, reached, pairs, on_arcs = where.node[holders.at], dict[int, int](), 0, 0
        tests, owners, bins = list[Arrays](), list[Arrays](), list[Arrays]()
        for feature, own in self.wanted.items():
            arcs, parts = own.arcs, own.parts
            mine = np.flatnonzero(arcs.length[node])
            is_first = np.diff(holders.key[mine], prepend=-1) != 0
            starts = np.flatnonzero(is_first)
            sectors = np.bitwise_or.reduceat(own.sectors[node[mine]], starts)
            reached[feature] = int(np.bitwise_or.reduce(sectors))
            test = {"pair": pairs + np.arange(len(starts), dtype=np.int32), "sectors": sectors}
            tests.append(holders.by_p(holders.key[mine[starts]], test | _location(data, feature, len(starts))))
            base = on_arcs + np.cumsum(arcs.bins) - arcs.bins
            low, high, ahead = arcs.stretches()
            stretch, at = np.nonzero((low < high)[:, node[mine]])
            held = mine[at]
            by_stretch = {"low": low, "high": high, "base": base + ahead}
            owners.append(
                {"pair": pairs - 1 + np.cumsum(is_first)[at], "lane": holders.lane[held]}
                | {name: values[stretch, node[held]] for name, values in by_stretch.items()}
                | {"coarse": arcs.coarse[node[held]]}
                | ({} if where.side is None else {"side": where.side[holders.at[held]]})
            )
            self.bases[feature] = self.count + np.cumsum(parts) - parts
            bins.append(
                {
                    "bin": own.bins.each(base) + arcs.along(own.bins),
                    "base": self.bases[feature] - own.bins.code * parts,
                    "fine": own.bins.each(arcs.coarse - own.more),
                }
            )
            pairs, on_arcs, self.count = pairs + len(starts), on_arcs + arcs.bins.sum(), self.count + int(parts.sum())
        number = np.int32 if max(on_arcs, self.count) < 2**30 else np.int64
        owned, binned = (
            {name: of.astype(number if name in ("bin", "base") else np.int32) for name, of in stacked(rows).items()}
            for rows in (owners, bins)
        )
        return reached, stacked(tests), owned, binned

    def drop(self) -> None:
        self._session.drop(*self._scratch)


def _location(data: Dataset, feature: int, count: int) -> Arrays:
    field = data.stored_fields[feature]
    constants = {"feature": feature, "word": field.word, "shift": field.shift}
    return {name: np.full(count, value, np.int32) for name, value in constants.items()}


def _found(placed: Placed, wanted: Sql, sectors: dict[int, int], carried: list[Sql]) -> Sql:
    data, features = placed.data, list(sectors)
    # Where a column is cheap to read again, a scan for each predictor beats a join that repeats each row.
    count = min(len(features), _MOST_SCANS) if data.can_update and placed.is_table else 1
    return render(
        "train/candidates",
        data.dialect,
        scanned=placed.keyed([*data.words, *names(*(f"x{feature}" for feature in features)), *carried]),
        wanted=wanted,
        scans=[_scan(data, {f: sectors[f] for f in features[first::count]}) for first in range(count)],
        sector_bits=_SECTOR_BITS,
        carried=carried,
    )


def _scan(data: Dataset, sectors: dict[int, int]) -> dict[str, Sql]:
    fields, bigint = [data.stored_fields[feature] for feature in sectors], data.dialect.bigint
    words = [f"w.{data.words[field.word]}" for field in fields]
    conditions = [f"z.feature IN ({', '.join(map(str, sectors))})"]
    # If all nodes want the same few sectors, such as the outer two, most rows can be ruled out before the join.
    if sum((mask % 2**_SECTORS).bit_count() for mask in sectors.values()) < _FEW_SECTORS:
        tests = (
            f"(({bigint(Sql(mask))} >> (({word} >> {field.shift + _SECTOR_BITS}) & {_SECTORS - 1})) & 1) = 1"
            for field, word, mask in zip(fields, words, sectors.values(), strict=True)
        )
        conditions.append(f"({' OR '.join(tests)})")
    word = choice("z.word", {field.word: word for field, word in zip(fields, words, strict=True)})
    return {
        "code": data.dialect.bits(word, Sql("z.shift" if fields[1:] else fields[0].shift), _CODES - 1),
        "value": choice("z.feature", {feature: f"w.x{feature}" for feature in sectors}),
        "condition": Sql(" AND ".join(conditions)),
    }
