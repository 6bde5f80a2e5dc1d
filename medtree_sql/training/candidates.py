"""Finding the rows in those bins of fine-grained predictors that may hold a best cut."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.lookups import choice
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import names, stacked
from medtree_sql.tree.codings import GRID_BITS
from medtree_sql.tree.search.arcs import Arcs
from medtree_sql.tree.search.histogram import Histogram

_MOST_SCANS = 32
_FEW_BINS = 0.3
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


class Candidates:
    """The rows in the wanted bins.

    `relation` has their `bin`, value `v`, measures, and any side or class. The parts of all bins are numbered in order,
    and `bases` has where each bin's start. A row is found once for a predictor, as a `pair` of that and the row's key,
    and only then repeated for the pair's `owners`: the nodes on whose arcs it may lie.
    """

    def __init__(self, placed: Placed, where: Whereabouts, wanted: dict[int, Wanted]) -> None:
        data, self._session, self.wanted = placed.data, placed.data.session, wanted
        self.bases, self.count = dict[int, np.ndarray](), 0
        united, tests, owners, bins = self._tables(placed, where)
        self._scratch = [data.session.upload(columns) for columns in (tests, owners, bins)]
        by_fold, by_side = owners["lane"].any(), where.side is not None
        self.keys = names("side") if by_side else names("c") * bool(data.classes)
        carried = [*placed.measures, *self.keys * (not by_side)]
        values = {
            "found": _found(placed, self._scratch[0], united, [*carried, *names("fold") * bool(by_fold)]),
            "owners": self._scratch[1],
            "bins": self._scratch[2],
        }
        select = render(
            "train/owned", data.dialect, mask=_CODES - 1, by_fold=by_fold, by_side=by_side, carried=carried, **values
        )
        self.relation = Sql(f"({select})")

    def _tables(self, placed: Placed, where: Whereabouts) -> tuple[dict[int, Arcs], Arrays, Arrays, Arrays]:
        """Each pair's arc, by predictor and as a test of a row; the owners of the pairs; and the wanted bins."""
        data, holders = placed.data, placed.holders(where.position)
        node, united, pairs, on_arcs = where.node[holders.at], dict[int, Arcs](), 0, 0
        tests, owners, bins = list[Arrays](), list[Arrays](), list[Arrays]()
        for feature, own in self.wanted.items():
            arcs, parts = own.arcs, own.parts
            mine = np.flatnonzero(arcs.length[node])
            is_first = np.diff(holders.key[mine], prepend=-1) != 0
            starts = np.flatnonzero(is_first)
            united[feature] = arcs.united(node[mine], starts)
            keys = {"p": holders.key[mine[starts]], "pair": pairs + np.arange(len(starts), dtype=np.int32)}
            tests.append(keys | _tested_in_word(data, feature, united[feature]))
            base = on_arcs + np.cumsum(arcs.bins) - arcs.bins
            by_node = {"turn": arcs.turn, "length": arcs.length, "coarse": arcs.coarse, "base": base}
            owners.append(
                {"pair": pairs - 1 + np.cumsum(is_first), "lane": holders.lane[mine]}
                | {name: values[node[mine]] for name, values in by_node.items()}
                | ({} if where.side is None else {"side": where.side[holders.at[mine]]})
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
        return united, stacked(tests), owned, binned

    def store(self) -> None:
        self.relation = self._session.store(Sql(f"SELECT * FROM {self.relation} c"))
        self._scratch.append(self.relation)

    def drop(self) -> None:
        self._session.drop(*self._scratch)


def _tested_in_word(data: Dataset, feature: int, arcs: Arcs) -> Arrays:
    """The test of an arc, moved to where the predictor's code lies in its word."""
    field, count = data.stored_fields[feature], len(arcs.first)
    tests = {"turn": arcs.turn, "length": arcs.length, "field": np.full(count, field.mask)}
    constants = {"feature": feature, "word": field.word, "shift": field.shift}
    return {name: (values << field.shift).astype(np.int32) for name, values in tests.items()} | {
        name: np.full(count, value, np.int32) for name, value in constants.items()
    }


def _found(placed: Placed, wanted: Sql, arcs: dict[int, Arcs], carried: list[Sql]) -> Sql:
    data, features = placed.data, list(arcs)
    # Where a column is cheap to read again, a scan for each predictor beats a join that repeats each row.
    count = min(len(features), _MOST_SCANS) if data.can_update and placed.is_table else 1
    return render(
        "train/candidates",
        data.dialect,
        scanned=placed.keyed([*data.words, *names(*(f"x{feature}" for feature in features)), *carried]),
        wanted=wanted,
        scans=[_scan(data, {feature: arcs[feature] for feature in features[first::count]}) for first in range(count)],
        carried=carried,
    )


def _scan(data: Dataset, wanted: dict[int, Arcs]) -> dict[str, Sql]:
    fields = [data.stored_fields[feature] for feature in wanted]
    conditions = [f"z.feature IN ({', '.join(map(str, wanted))})"]
    # If all nodes want the same few bins, such as the outer two, most rows can be ruled out before the join.
    whole = [arcs.united(np.arange(len(arcs.first)), np.zeros(1, np.intp)) for arcs in wanted.values()]
    if sum(arc.length[0] for arc in whole) < _FEW_BINS * _CODES:
        tests = (
            f"(((w.{data.words[field.word]} >> {field.shift}) + {arc.turn[0]}) & {field.mask}) < {arc.length[0]}"
            for field, arc in zip(fields, whole, strict=True)
        )
        conditions.append(f"({' OR '.join(tests)})")
    return {
        "word": choice("z.word", {field.word: f"w.{data.words[field.word]}" for field in fields}),
        "code": data.dialect.bits(Sql("word"), Sql("shift" if fields[1:] else fields[0].shift), _CODES - 1),
        "field": Sql("z.field" if fields[1:] else fields[0].mask << fields[0].shift),
        "value": choice("z.feature", {feature: f"w.x{feature}" for feature in wanted}),
        "condition": Sql(" AND ".join(conditions)),
    }
