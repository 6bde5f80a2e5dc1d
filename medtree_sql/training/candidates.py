"""Setting aside the values that lie in the bins of fine-grained predictors that may hold a best cut."""

from dataclasses import dataclass

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.lookups import choice
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import names, stacked
from medtree_sql.tree.codings import GRID_BITS
from medtree_sql.tree.search.arcs import Arcs
from medtree_sql.tree.search.histogram import Histogram, ranks

_MOST_SCANS = 32
_FEW_BINS = 0.3
_CODES = 1 << GRID_BITS


@dataclass(frozen=True)
class Whereabouts:
    """The positions at which the histograms' nodes have rows, with a tag that the statistics may use."""

    position: np.ndarray
    node: np.ndarray
    side: np.ndarray | None = None


@dataclass(frozen=True)
class Pairs:
    """One predictor with each key of the rows that some node wants. An owner is a node that wants a pair's rows."""

    first: int  # the number of the first pair
    starts: np.ndarray  # the first owner of each
    node: np.ndarray  # of each owner
    place: np.ndarray  # by node: its number among all predictors' nodes that want rows, or -1

    @property
    def numbers(self) -> np.ndarray:
        return self.first + np.arange(len(self.starts), dtype=np.int32)


class Candidates:
    """The rows on the arcs of codes that the nodes want, once for each predictor, however many trees want them.

    `values` has their pair, finest code and value. `owners` has, for each pair and node, the node's place and arc, and
    the side of the rows and the fold that do not count there.
    """

    def __init__(self, placed: Placed, where: Whereabouts, arcs: dict[int, Arcs]) -> None:
        self.data, holders = placed.data, placed.holders(where.position)
        node, pairs, places = where.node[holders.at], 0, 0
        wanted, owners, self.pairs = dict[int, tuple[np.ndarray, Arcs]](), [], dict[int, Pairs]()
        for feature, own in arcs.items():
            mine = np.flatnonzero(own.is_wanted[node])
            is_first = np.diff(holders.key[mine], prepend=-1) != 0
            place = np.where(own.is_wanted, places + ranks(own.is_wanted), -1)
            found = self.pairs[feature] = Pairs(pairs, np.flatnonzero(is_first), node[mine], place)
            wanted[feature] = holders.key[mine[found.starts]], own.united(found.node, found.starts)
            columns = {"pair": pairs - 1 + np.cumsum(is_first), "place": place[found.node], "lane": holders.lane[mine]}
            columns |= {name: values[found.node] for name, values in _tested(own).items()}
            owners.append(columns | ({} if where.side is None else {"side": where.side[holders.at[mine]]}))
            pairs, places = pairs + len(found.starts), places + int(own.is_wanted.sum())
        columns = {name: values.astype(np.int32) for name, values in stacked(owners).items()}
        self.by_fold, self.by_side, self.are_shared = (
            columns["lane"].any(),
            where.side is not None,
            len(columns["pair"]) > pairs,
        )
        self.owners = self.data.session.upload(columns)
        self._scratch = [self.owners]
        self.values = self._set_aside(placed, wanted)
        self._scratch.append(self.values)

    def _set_aside(self, placed: Placed, wanted: dict[int, tuple[np.ndarray, Arcs]]) -> Sql:
        data, features = self.data, list(wanted)
        rules = [
            {"p": keys, "pair": self.pairs[f].numbers} | self._tests(f, arcs) for f, (keys, arcs) in wanted.items()
        ]
        self._scratch.append(data.session.upload(stacked(rules)))
        carried = [*placed.measures, *names("c") * bool(data.classes), *names("fold") * bool(self.by_fold)]
        # Where a column is cheap to read again, a scan for each predictor beats a join that repeats each row.
        count = min(len(features), _MOST_SCANS) if data.can_update and placed.is_table else 1
        select = render(
            "train/candidates",
            data.dialect,
            scanned=placed.keyed([*data.words, *names(*(f"x{feature}" for feature in features)), *carried]),
            wanted=self._scratch[-1],
            scans=[self._scan({f: wanted[f][1] for f in features[first::count]}) for first in range(count)],
            carried=carried,
        )
        return data.session.store(select)

    def _tests(self, feature: int, arcs: Arcs) -> Arrays:
        """The test of an arc, moved to where the predictor's code lies in its word."""
        field = self.data.finest.fields[feature]
        constants = {"feature": feature, "word": field.word, "shift": field.shift}
        tests = _tested(arcs) | {"field": np.full(len(arcs.first), field.mask)}
        tests = {name: values << field.shift for name, values in tests.items()}
        return tests | {name: np.full(len(arcs.first), value, np.int32) for name, value in constants.items()}

    def _scan(self, wanted: dict[int, Arcs]) -> dict[str, Sql]:
        data, fields = self.data, [self.data.finest.fields[feature] for feature in wanted]
        conditions = [f"z.feature IN ({', '.join(map(str, wanted))})"]
        # If all nodes want the same few bins, such as the outer two, most rows can be ruled out before the join.
        whole = [_tested(arcs.united(np.arange(len(arcs.first)), np.zeros(1, np.intp))) for arcs in wanted.values()]
        if sum(arc["length"][0] for arc in whole) < _FEW_BINS * _CODES:
            tests = (
                f"(((w.{data.words[f.word]} >> {f.shift}) + {arc['turn'][0]}) & {f.mask}) < {arc['length'][0]}"
                for f, arc in zip(fields, whole, strict=True)
            )
            conditions.append(f"({' OR '.join(tests)})")
        shift = Sql("shift" if fields[1:] else fields[0].shift)
        return {
            "word": choice("z.word", {field.word: f"w.{data.words[field.word]}" for field in fields}),
            "code": data.dialect.bits(Sql("word"), shift, _CODES - 1),
            "field": Sql("z.field" if fields[1:] else fields[0].mask << fields[0].shift),
            "value": choice("z.feature", {feature: f"w.x{feature}" for feature in wanted}),
            "condition": Sql(" AND ".join(conditions)),
        }

    def narrowed(self, histograms: dict[int, Histogram], wanted: dict[int, np.ndarray]) -> Sql:
        """The values, less most of those that lie outside these entries. It spares repeating them for each owner."""
        if not self.are_shared:
            return self.values
        rules = []
        for feature, entries in wanted.items():
            pairs = self.pairs[feature]
            arcs = Arcs.holding(histograms[feature], entries).united(pairs.node, pairs.starts)
            columns = {"pair": pairs.numbers} | _tested(arcs)
            rules.append({name: values[arcs.is_wanted].astype(np.int32) for name, values in columns.items()})
        self._scratch.append(self.data.session.upload(stacked(rules)))
        values = {"candidates": self.values, "arcs": self._scratch[-1], "mask": _CODES - 1}
        return Sql(f"({render('train/narrowed', self.data.dialect, **values)})")

    def drop(self) -> None:
        self.data.session.drop(*self._scratch)


def _tested(arcs: Arcs) -> Arrays:
    """A finest code is on its arc if ((code + turn) & mask) < length."""
    scale = _CODES // arcs.size
    return {"turn": -arcs.first * scale % _CODES, "length": arcs.length * scale}
