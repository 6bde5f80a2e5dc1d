"""Finding the rows in those bins of fine-grained predictors that may hold a best cut."""

from dataclasses import dataclass

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.lookups import choice
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import names, stacked
from medtree_sql.tree.codings import GRID_BITS
from medtree_sql.tree.search.arcs import Arcs

_MOST_SCANS = 32
_FEW_BINS = 0.3
_CODES = 1 << GRID_BITS


@dataclass(frozen=True)
class Whereabouts:
    """The positions at which the histograms' nodes have rows, with a tag that the statistics may use."""

    position: np.ndarray
    node: np.ndarray
    side: np.ndarray | None = None


class Candidates:
    """The rows on each node's arc of each predictor.

    `relation` has their `bin`, value `v`, measures, and any side and class. Bins are numbered along one arc after
    another, and `bases` has where each node's start. A row is found once for a predictor, as a `pair` of that and the
    row's key, and only then repeated for the pair's `owners`: the nodes that want it.
    """

    def __init__(self, placed: Placed, where: Whereabouts, arcs: dict[int, Arcs], read_often: bool) -> None:
        data, holders = placed.data, placed.holders(where.position)
        self._session, self.arcs, self.bases, self.bins = data.session, arcs, dict[int, np.ndarray](), 0
        node, pairs, wanted, united, owners = where.node[holders.at], 0, list[Arrays](), dict[int, Arcs](), []
        for feature, own in arcs.items():
            mine = np.flatnonzero(own.length[node])
            is_first = np.diff(holders.key[mine], prepend=-1) != 0
            starts = np.flatnonzero(is_first)
            united[feature] = own.united(node[mine], starts)
            keys = {"p": holders.key[mine[starts]], "pair": pairs + np.arange(len(starts), dtype=np.int32)}
            wanted.append(keys | _tested_in_word(data, feature, united[feature]))
            self.bases[feature] = self.bins + np.cumsum(own.bins) - own.bins
            by_node = {"turn": own.turn, "length": own.length, "coarse": own.coarse, "base": self.bases[feature]}
            owners.append(
                {"pair": pairs - 1 + np.cumsum(is_first), "lane": holders.lane[mine]}
                | {name: values[node[mine]] for name, values in by_node.items()}
                | ({} if where.side is None else {"side": where.side[holders.at[mine]]})
            )
            pairs, self.bins = pairs + len(starts), self.bins + int(own.bins.sum())
        columns = {name: of.astype(np.int64 if name == "base" else np.int32) for name, of in stacked(owners).items()}
        self._scratch = [data.session.upload(columns), data.session.upload(stacked(wanted))]
        by_fold, carried = columns["lane"].any(), [*placed.measures, *names("c") * bool(data.classes)]
        found = _found(placed, self._scratch[1], united, [*carried, *names("fold") * bool(by_fold)])
        self._scratch.append(data.session.store(found) if read_often else Sql(f"({found})"))
        values = {"found": self._scratch[2], "owners": self._scratch[0], "mask": _CODES - 1, "carried": carried}
        self.relation = Sql(
            f"({render('train/owned', data.dialect, by_fold=by_fold, by_side='side' in columns, **values)})"
        )

    def drop(self) -> None:
        self._session.drop(*self._scratch)


def _tested_in_word(data: Dataset, feature: int, arcs: Arcs) -> Arrays:
    """The test of an arc, moved to where the predictor's code lies in its word."""
    field, count = data.stored_fields[feature], len(arcs.first)
    tests = {"turn": arcs.turn, "length": arcs.length, "field": np.full(count, field.mask)}
    constants = {"feature": feature, "word": field.word, "shift": field.shift}
    return {name: values << field.shift for name, values in tests.items()} | {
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
