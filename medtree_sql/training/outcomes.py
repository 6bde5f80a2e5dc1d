"""The last pass: each row goes down its group's main tree, and down the tree that did not see it."""

from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.grown import Grown
from medtree_sql.training.moves import Move
from medtree_sql.training.placement import Placed
from medtree_sql.training.planting import upload_roots
from medtree_sql.training.queries import names, stacked, summed, sums_query
from medtree_sql.training.rows import Rows
from medtree_sql.training.stand_ins import by_rank

_MOVES_PER_STATEMENT = 8
# Where a group's leaves vary this little beside its distance from the centre, sums of powers lose too many digits.
_WORST_CONDITION = 1e4


@dataclass(frozen=True)
class Outcomes:
    """Sums over the rows that end at each node, apart by `held` (the tree did not learn from them) and by class."""

    node: np.ndarray
    held: np.ndarray
    sums: Arrays  # n, w, and c, or else y1 to y4 about `centre`, and amount

    def select(self, chosen: np.ndarray) -> "Outcomes":
        return Outcomes(self.node[chosen], self.held[chosen], {name: sums[chosen] for name, sums in self.sums.items()})

    def then(self, *others: "Outcomes") -> "Outcomes":
        parts = self, *others
        node, held = np.concatenate([part.node for part in parts]), np.concatenate([part.held for part in parts])
        return Outcomes(node, held, stacked([part.sums for part in parts]))


def outcomes(data: Dataset, grown: Grown) -> Outcomes:
    found = _measure(data, grown, replace(data.rows, relation=data.coded), np.arange(len(grown.groups)))
    if data.classes:
        return found
    group, sums, count = grown.tree[found.node] // data.trees, found.sums, len(grown.groups)
    squares = np.bincount(group, sums["y2"] * ~found.held, count)
    within = np.bincount(group, (sums["y2"] - sums["y1"] ** 2 / sums["w"]) * ~found.held, count)
    is_frail = (squares > _WORST_CONDITION * within) & (data.census.rows[grown.groups] > 1)
    if not is_frail.any():
        return found
    centres = np.zeros(len(grown.tree))
    centres[found.node] = sums["centre"] + sums["y1"] / sums["w"]
    original, rows = data.uncompressed()
    again = _measure(original, grown, rows, np.flatnonzero(is_frail), centres)
    return found.select(~is_frail[group]).then(again)


def _measure(
    data: Dataset, grown: Grown, rows: Rows, places: np.ndarray, centres: np.ndarray | None = None
) -> Outcomes:
    session, folds = data.session, range(1, max(data.census.folds, 1) + 1)
    visits = [(0, 0, 1), *((fold, 0, 0) for fold in folds), *((fold, fold, 1) for fold in folds if data.trees > 1)]
    scratch = (
        upload_roots(data, grown.groups[places], places),
        session.upload(dict(zip(("fold", "t", "held"), np.array(visits, np.int32).T.copy(), strict=True))),
    )
    values = {"coded": rows.relation, "roots": scratch[0], "visits": scratch[1], "carried": [*data.keys, *rows.columns]}
    select = render("train/plant_outcomes", data.dialect, **values)
    placed = Placed(data, Sql(f"({select})"), 1, rows.terms, rows.columns, names("held"), scratch)
    node = np.arange(len(grown.groups) * data.trees)  # of each position
    position, ended = node, list[Outcomes]()
    for depth in range(len(grown.levels)):
        if depth and depth % _MOVES_PER_STATEMENT == 0:
            # Rows that have ended are summed now. With no rule for them, they drop out.
            placed, goes_on = placed.copied(suits_updates=False), np.isin(node, grown.levels[depth].ids)
            found = _sums(placed, node, rows, centres)
            ended.append(found.select(~np.isin(found.node, grown.levels[depth].ids)))
            position, node = position[goes_on], node[goes_on]
        move, node = _move(data, grown, depth, position, node)
        placed, position = placed.moved(move), np.arange(len(node))
    found = _sums(placed, node, rows, centres).then(*ended)
    placed.drop()
    return found


def _sums(placed: Placed, node: np.ndarray, rows: Rows, centres: np.ndarray | None) -> Outcomes:
    """`node` is that of each position."""
    data, session, scratch = placed.data, placed.data.session, list[Sql]()
    relation = placed.relation
    if centres is not None:
        uploaded = session.upload({"p": np.arange(len(node), dtype=np.int32), "centre": centres[node]})
        carried = [column for column in (*rows.columns, *placed.tags) if column != "y"]
        relation = Sql(
            f"({render('train/recentred', data.dialect, placed=relation, centres=uploaded, carried=carried)})"
        )
        scratch.append(uploaded)
    keys = names("p0", "held", *["c"] * bool(data.classes))
    fetched = session.arrays(sums_query(session, relation, keys, summed(rows.terms)))
    session.drop(*scratch)
    # In a fixed order, so that what is added up from them comes out the same each time.
    order = np.lexsort([fetched[key] for key in reversed(keys)])
    sums = {name: column[order].astype(float) for name, column in fetched.items()}
    ends = node[sums.pop("p0").astype(np.intp)]
    sums.setdefault("w", sums["n"])
    sums["centre"] = np.full(len(ends), rows.centre) if centres is None else centres[ends]
    return Outcomes(ends, sums.pop("held") > 0, sums)


def _move(data: Dataset, grown: Grown, depth: int, position: np.ndarray, node: np.ndarray) -> tuple[Move, np.ndarray]:
    """One level's move from positions that stand for these nodes, and the nodes that the new positions stand for."""
    level = grown.levels[depth]
    number = np.full(len(grown.tree), -1)
    number[level.ids] = np.arange(len(level.ids))
    splitting = number[node]
    branches = np.append(level.division.branches, 0)[splitting]
    # After a node's children comes a position for the node itself, if rows can end there.
    widths = branches + ((splitting < 0) | (not grown.rule.follows_majority))
    base = np.cumsum(widths) - widths
    origin = np.repeat(np.arange(len(node)), widths)
    branch = np.arange(len(origin)) - base[origin]
    onward = np.where(branch < branches[origin], level.first_child[splitting[origin]] + branch, node[origin])
    unplaced = level.default if grown.rule.follows_majority else level.division.branches
    number[level.ids[~level.division.is_partial]] = -1
    tests = [level.division.splits, *by_rank(grown.stand_ins, number)]
    return Move(data, position, base, splitting, tests, unplaced), onward
