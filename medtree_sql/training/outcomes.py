"""The last pass: each row goes down its group's main tree, and down the tree that did not see it."""

from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.db.session import Arrays, Session
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.grown import Grown
from medtree_sql.training.moves import Move
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import names, stacked, summed, sums_query
from medtree_sql.training.stand_ins import by_rank
from medtree_sql.training.starts import Growth, Start, at_roots, needs_no_surrogates, resumed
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

    def select(self, chosen: np.ndarray) -> Outcomes:
        return Outcomes(self.node[chosen], self.held[chosen], {name: sums[chosen] for name, sums in self.sums.items()})

    def then(self, *others: Outcomes) -> Outcomes:
        parts = self, *others
        node, held = np.concatenate([part.node for part in parts]), np.concatenate([part.held for part in parts])
        return Outcomes(node, held, stacked([part.sums for part in parts]))


def outcomes(data: Dataset, growth: Growth) -> Outcomes:
    """Finishes the growth, and frees its scratch tables."""
    grown, standing, _ = growth
    parts = _of_resumed(data, growth)
    data.session.drop(*standing.placed.scratch)
    if data.roles.test or not parts:
        coded, places = replace(data.rows, relation=data.coded), np.arange(len(grown.groups))
        parts.append(_measure(grown, at_roots(data, grown, coded, places, only_test=bool(parts)), data.rows.centre))
    found = Outcomes.then(*parts)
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
    again = _measure(grown, at_roots(original, grown, rows, np.flatnonzero(is_frail)), centres)
    return found.select(~is_frail[group]).then(again)


def _of_resumed(data: Dataset, growth: Growth) -> list[Outcomes]:
    """Of all training rows, or of none if growth has not kept them. Those that can do not wait for the surrogates."""
    grown, standing, find_surrogates = growth
    is_kept = np.full(len(standing.mark), standing.placed.last_terms is not None)
    is_early = np.zeros_like(is_kept)
    if is_kept.all() and find_surrogates and data.grids and data.is_large and data.session.has_spare_hands:
        is_early = needs_no_surrogates(grown, standing)

    def measured(session: Session, trees: Grown, chosen: np.ndarray) -> list[Outcomes]:
        return [_measure(trees, at, data.rows.centre) for at in resumed(data.on(session), trees, standing, chosen)]

    early = list[Outcomes]()
    if find_surrogates and is_early.any():
        bare = replace(grown, stand_ins=[])
        _, early = data.session.side_by_side(lambda _: find_surrogates(), lambda own: measured(own, bare, is_early))
    elif find_surrogates:
        find_surrogates()
    return [*early, *measured(data.session, grown, is_kept & ~is_early)]


def _measure(grown: Grown, start: Start, centre: float | np.ndarray) -> Outcomes:
    """`centre` is what the rows' target is measured from, or else by node, what it is to be measured from."""
    (placed, position, node), ended = start, list[Outcomes]()
    is_open, end = grown.height[node] > 0, (grown.depth + grown.height)[node].max()
    for step, depth in enumerate(range(end - grown.height[node].max(), end)):
        if step and step % _MOVES_PER_STATEMENT == 0:
            # Rows that have ended are summed now. With no rule for them, they drop out.
            placed = placed.copied(suits_updates=False)
            if not is_open.all():
                ended.append(_sums(placed, position[~is_open], node[~is_open], centre))
            position, node, is_open = position[is_open], node[is_open], is_open[is_open]
        # Rows further down wait for the others, so that a move has few splits besides one level's.
        waits = is_open & (grown.depth[node] > depth)
        move, origin, node, is_child = _move(placed.data, grown, position, node, is_open & ~waits)
        placed, position = placed.moved(move), np.arange(len(node))
        is_open = (is_child | waits[origin]) & (grown.height[node] > 0)
    found = _sums(placed, position, node, centre).then(*ended)
    placed.drop()
    return found


def _sums(placed: Placed, position: np.ndarray, node: np.ndarray, centre: float | np.ndarray) -> Outcomes:
    """Of the rows at these positions, which stand for these nodes."""
    data, session, scratch = placed.data, placed.data.session, list[Sql]()
    relation = placed.relation
    if isinstance(centre, np.ndarray):
        scratch.append(session.upload({"p": position.astype(np.int32), "centre": centre[node]}))
        values = {"centres": scratch[0], "carried": [column for column in placed.carried if column != "y"]}
        relation = Sql(f"({render('train/recentred', data.dialect, placed=relation, **values)})")
    keys = names("p0", "held", *["c"] * bool(data.classes))
    fetched = session.arrays(sums_query(session, relation, keys, summed(placed.terms)))
    session.drop(*scratch)
    at = fetched["p0"].astype(np.intp)
    node_at = np.full(max(position.max(), at.max(initial=0)) + 1, -1)
    node_at[position] = node
    # In a fixed order, so that what is added up from them comes out the same each time.
    order = np.lexsort([fetched[key] for key in reversed(keys)])
    order = order[node_at[at[order]] >= 0]
    sums = {name: column[order].astype(float) for name, column in fetched.items() if name != "p0"}
    ends = node_at[at[order]]
    sums.setdefault("w", sums["n"])
    sums["centre"] = centre[ends] if isinstance(centre, np.ndarray) else np.full(len(ends), centre)
    return Outcomes(ends, sums.pop("held") > 0, sums)


def _move(
    data: Dataset, grown: Grown, position: np.ndarray, node: np.ndarray, goes_on: np.ndarray
) -> tuple[Move, np.ndarray, np.ndarray, np.ndarray]:
    """A step down from nodes of any depths. For each new position: its old one, its node, and if that is a child."""
    ids = np.unique(node[goes_on])
    number, splits = np.full(len(grown.tree), -1), list[Splits]()
    number[ids], of_splits = np.arange(len(ids)), np.zeros((3, len(ids)), np.intp)
    for level in (grown.levels[depth] for depth in np.unique(grown.depth[ids]).tolist()):
        own = number[level.ids]
        of_splits[:, own[own >= 0]] = np.stack([level.first_child, level.default, level.division.is_partial])[
            :, own >= 0
        ]
        splits += (batch.renumbered(own) for batch in level.division.splits)
    first_child, default, is_partial = of_splits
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
    return move, origin, onward, is_child
