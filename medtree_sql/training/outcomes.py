"""The last pass: each row goes down its group's main tree, and down the tree that did not see it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.descent import Standing
from medtree_sql.training.grown import Grown
from medtree_sql.training.moves import Move
from medtree_sql.training.placement import Placed
from medtree_sql.training.planting import upload_roots
from medtree_sql.training.queries import names, stacked, summed, sums_query
from medtree_sql.training.rows import Rows
from medtree_sql.training.stand_ins import by_rank
from medtree_sql.tree.codings import Splits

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


class Start(NamedTuple):
    """Rows with the tag `held`, and the node at each of their positions."""

    placed: Placed
    position: np.ndarray
    node: np.ndarray


def outcomes(data: Dataset, grown: Grown, standing: Standing) -> Outcomes:
    """`standing` is where growth left the rows. Their scratch tables are freed."""
    coded, places = replace(data.rows, relation=data.coded), np.arange(len(grown.groups))
    if standing.placed.last_terms:
        placed, visits = replace(standing.placed, data=data).in_lanes(), (False, True)[: data.trees]
        parts = [_measure(grown, _resumed(grown, placed, standing, held), data.rows.centre) for held in visits]
        placed.drop()
        if data.roles.test:
            parts.append(_measure(grown, _at_roots(data, grown, coded, places, only_test=True), data.rows.centre))
        found = Outcomes.then(*parts)
    else:
        standing.placed.drop()
        found = _measure(grown, _at_roots(data, grown, coded, places), data.rows.centre)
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
    again = _measure(grown, _at_roots(original, grown, rows, np.flatnonzero(is_frail)), centres)
    return found.select(~is_frail[group]).then(again)


def _resumed(grown: Grown, placed: Placed, standing: Standing, held: bool) -> Start:
    """Each training row where growth left it, in its main tree or in the tree that did not see it."""
    chosen = (grown.tree[standing.mark] % placed.data.trees > 0) == held
    return Start(placed.in_one_tree(held), standing.position[chosen], grown.surely_reached[standing.mark[chosen]])


def _at_roots(data: Dataset, grown: Grown, rows: Rows, places: np.ndarray, only_test: bool = False) -> Start:
    folds = range(0) if only_test else range(1, max(data.census.folds, 1) + 1)
    visits = [(0, 0, 1), *((fold, 0, 0) for fold in folds), *((fold, fold, 1) for fold in folds if data.trees > 1)]
    scratch = (
        upload_roots(data, grown.groups[places], places),
        data.session.upload(dict(zip(("fold", "t", "held"), np.array(visits, np.int32).T.copy(), strict=True))),
    )
    values = {"coded": rows.relation, "roots": scratch[0], "visits": scratch[1], "carried": [*data.keys, *rows.columns]}
    select = render("train/plant_outcomes", data.dialect, **values)
    roots = np.arange(0, len(grown.groups) * data.trees, data.trees if only_test else 1)
    return Start(Placed(data, Sql(f"({select})"), 1, rows.terms, rows.columns, names("held"), scratch), roots, roots)


def _measure(grown: Grown, start: Start, centre: float | np.ndarray) -> Outcomes:
    """`centre` is what the rows' target is measured from, or else by node, what it is to be measured from."""
    (placed, position, node), ended = start, list[Outcomes]()
    left = grown.height[node]  # the most moves that each position's rows have before them
    for step, height in enumerate(range(left.max(), 0, -1)):
        if step and step % _MOVES_PER_STATEMENT == 0:
            # Rows that have ended are summed now. With no rule for them, they drop out.
            placed, goes_on = placed.copied(suits_updates=False), left > 0
            if not goes_on.all():
                ended.append(_sums(placed, position[~goes_on], node[~goes_on], centre))
            position, node, left = position[goes_on], node[goes_on], left[goes_on]
        # Rows wait while others have further to go, so that each split is in just one move.
        move, node, has_ended = _move(placed.data, grown, position, node, left, height)
        placed, position, left = placed.moved(move), np.arange(len(node)), grown.height[node] * ~has_ended
    found = _sums(placed, position, node, centre).then(*ended)
    placed.drop()
    return found


def _sums(placed: Placed, position: np.ndarray, node: np.ndarray, centre: float | np.ndarray) -> Outcomes:
    """Of the rows at these positions, which stand for these nodes."""
    data, session, scratch = placed.data, placed.data.session, list[Sql]()
    relation = placed.relation
    if isinstance(centre, np.ndarray):
        scratch.append(session.upload({"p": position.astype(np.int32), "centre": centre[node]}))
        carried = [column for column in placed.carried if column != "y"]
        relation = Sql(
            f"({render('train/recentred', data.dialect, placed=relation, centres=scratch[0], carried=carried)})"
        )
    keys = names("p0", "held", *["c"] * bool(data.classes))
    fetched = session.arrays(sums_query(session, relation, keys, summed(placed.terms)))
    session.drop(*scratch)
    at = fetched["p0"].astype(np.intp)
    node_at = np.full(max(position.max(), at.max(initial=0)) + 1, -1)
    node_at[position] = node
    # In a fixed order, so that what is added up from them comes out the same each time.
    order = np.lexsort([fetched[key] for key in reversed(keys)])
    order = order[node_at[at[order]] >= 0]
    sums, ends = (
        {name: column[order].astype(float) for name, column in fetched.items() if name != "p0"},
        node_at[at[order]],
    )
    sums.setdefault("w", sums["n"])
    sums["centre"] = centre[ends] if isinstance(centre, np.ndarray) else np.full(len(ends), centre)
    return Outcomes(ends, sums.pop("held") > 0, sums)


def _move(
    data: Dataset, grown: Grown, position: np.ndarray, node: np.ndarray, left: np.ndarray, height: int
) -> tuple[Move, np.ndarray, np.ndarray]:
    """A step down from the nodes of this height. Also the new positions' nodes, and where rows end above a leaf."""
    goes_on = left == height
    ids = np.unique(node[goes_on])
    number, (first_child, default, is_partial) = np.full(len(grown.tree), -1), np.zeros((3, len(ids)), np.intp)
    number[ids], splits = np.arange(len(ids)), list[Splits]()
    for level in (grown.levels[depth] for depth in np.unique(grown.depth[ids]).tolist()):
        own = number[level.ids]
        for by_id, of_level in (
            (first_child, level.first_child),
            (default, level.default),
            (is_partial, level.division.is_partial),
        ):
            by_id[own[own >= 0]] = of_level[own >= 0]
        splits += (batch.renumbered(own) for batch in level.division.splits)
    splitting = np.where(goes_on, number[node], -1)
    branches = grown.branches[node] * goes_on
    # After a node's children comes a position for the node itself, if rows can end there.
    widths = branches + (~goes_on | (not grown.rule.follows_majority))
    base = np.cumsum(widths) - widths
    origin = np.repeat(np.arange(len(node)), widths)
    branch = np.arange(len(origin)) - base[origin]
    is_child = branch < branches[origin]
    onward = np.where(is_child, first_child[splitting[origin]] + branch, node[origin])
    unplaced = default if grown.rule.follows_majority else grown.branches[ids]
    number[ids[is_partial == 0]] = -1
    move = Move(data, position, base, splitting, [splits, *by_rank(grown.stand_ins, number)], unplaced)
    return move, onward, ~is_child & (goes_on | (left == 0))[origin]
