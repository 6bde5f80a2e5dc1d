"""The one grower: every algorithm, group and fold, a level at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from medtree_sql.config import FitOptions
from medtree_sql.db.session import Session
from medtree_sql.training.choosing import Division, choose
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.descent import Descent, Standing
from medtree_sql.training.planting import plant
from medtree_sql.training.profile import bin_bits
from medtree_sql.training.stand_ins import StandIns
from medtree_sql.tree.losses import Losses
from medtree_sql.tree.search.cart import Cart
from medtree_sql.tree.search.criteria import CLASS_CRITERIA, Pearson, SquaredError
from medtree_sql.tree.search.histogram import Histogram, ranks
from medtree_sql.tree.search.id3 import Id3
from medtree_sql.tree.search.rule import Frontier, SplitRule


@dataclass(frozen=True)
class Level:
    """The splits made at one depth."""

    ids: np.ndarray  # of the nodes that split
    first_child: np.ndarray
    division: Division
    stand_ins: StandIns
    default: np.ndarray


@dataclass(frozen=True)
class Grown:
    """The trees of some groups. Nodes are numbered level by level, and root t is node t."""

    groups: np.ndarray
    rule: SplitRule
    levels: list[Level]
    tree: np.ndarray
    parent: np.ndarray
    depth: np.ndarray
    stats: np.ndarray
    roots: list[Histogram]  # of the main trees

    @cached_property
    def branches(self) -> np.ndarray:
        return np.bincount(self.parent[self.parent >= 0], minlength=len(self.parent))


def split_rule(options: FitOptions, classes: int, trees: int) -> SplitRule:
    squared_error = SquaredError(weighted=options.weight is not None)
    # A split with more branches than the cap on leaves could never be kept.
    branches = max(options.max_leaves or 2**31, 2)
    if options.family == "id3":
        return Id3(options.leaf_rows, branches, options.algorithm == "id3-improved", options.min_gain or 0.0, trees)
    if options.family == "chaid":
        # SciPy takes longer to import than a small fit takes.
        from medtree_sql.tree.search.chaid import Chaid

        criterion = Pearson() if classes else squared_error
        exhaustive = options.algorithm == "exhaustive-chaid"
        return Chaid(criterion, options.leaf_rows, branches, exhaustive, options.alpha_merge, options.alpha_split)
    return Cart(CLASS_CRITERIA[options.criterion or "gini"] if classes else squared_error, options.leaf_rows)


class Grower:
    def __init__(self, data: Dataset, groups: np.ndarray, losses: Losses | None) -> None:
        self.data, self.groups, self.options = data, groups, data.roles.options
        count = len(groups) * data.trees
        self.rule = split_rule(self.options, data.classes, count)
        self.uses_surrogates = (
            self.options.family == "cart" and self.options.max_surrogates > 0 and len(data.codings) > 1
        )
        placed = plant(data.coarsened(bin_bits(data.census.rows[groups].mean())), groups)
        histograms = placed.histograms(count)
        roots = np.arange(count)
        self.tree, self.parent, self.stats = roots, np.full(count, -1), histograms[0].totals
        self.roots = [histogram.of_nodes(roots[:: data.trees]) for histogram in histograms]
        self.depth = np.zeros(count, np.intp)
        self.levels: list[Level] = []
        weighs = losses and not losses.are_plain
        self.class_factors = losses.search_factors(self.stats[1:, :: data.trees]) if losses and weighs else None
        # The error of a mean grows with the rows summed; below it, two means cannot be told apart.
        slip = 16 * np.finfo(float).eps * data.census.rows[groups] * data.census.scale[groups]
        self.noise = np.full(len(groups), 1e-12) if data.classes else slip**2
        is_open = self._may_split(self.stats, 0)
        self.ids = np.flatnonzero(is_open)
        self.standing = Standing(placed, 2 * roots + 1, ranks(is_open))
        self.histograms: list[Histogram] = [histogram.of_nodes(self.ids) for histogram in histograms]

    def grow(self, reached: Callable[[int], None]) -> Grown:
        reached(0)
        division = self._choose(self.data.session)
        while division:
            division = self._descend(division)
            if division:
                reached(len(self.levels))
        self.standing.placed.drop()
        return Grown(self.groups, self.rule, self.levels, self.tree, self.parent, self.depth, self.stats, self.roots)

    def _may_split(self, stats: np.ndarray, depth: int) -> np.ndarray:
        options = self.options
        is_open = (stats[0] > max(options.split_rows, 2 * options.leaf_rows) - 0.5) & (depth < options.depth)
        return is_open & (self.rule.criterion.centre(stats).max(axis=0) < 1 - 1e-13) if self.data.classes else is_open

    def _choose(self, session: Session) -> Division | None:
        """The splits of the nodes `ids`, if there are any."""
        if not len(self.ids):
            return None
        tree, totals = self.tree[self.ids], self.stats[:, self.ids]
        group = tree // self.data.trees
        factors = None if self.class_factors is None else self.class_factors[:, group]
        noise = self.noise[group] * self.rule.criterion.weight(totals)
        frontier = Frontier(int(self.depth[self.ids[0]]), tree, totals, noise, factors)
        division = choose(
            self.standing.placed.on(session), self.standing.whereabouts, self.rule, frontier, self.histograms
        )
        return division if len(division.nodes) else None

    def _descend(self, division: Division) -> Division | None:
        """Make a level of these splits, and choose the next."""
        ids, depth, first_id = self.ids[division.nodes], len(self.levels) + 1, len(self.tree)
        default = division.largest(self.rule.criterion.weight(division.children))
        parent = ids[division.parent]
        self.tree, self.parent = np.concatenate([self.tree, self.tree[parent]]), np.concatenate([self.parent, parent])
        self.depth = np.concatenate([self.depth, np.full(len(parent), depth)])
        self.stats = np.concatenate([self.stats, division.children], axis=1)
        children = self.stats[:, first_id:]
        waits = bool(self.uses_surrogates and division.unplaced[0].any())
        if not waits:
            children[:, division.first_child + default] += division.unplaced
        wants_stand_ins = self._wants_stand_ins(division, self.tree[ids])
        goes_on = np.bincount(division.parent, self._may_split(children, depth), len(ids)) > 0
        followed = np.flatnonzero(goes_on | wants_stand_ins)
        stand_ins, following = StandIns.none(len(ids)), None
        if len(followed):
            standing = self.standing.renumbered(ranks(np.isin(np.arange(len(self.ids)), division.nodes)))
            self.histograms = [histogram.of_nodes(division.nodes[followed]) for histogram in self.histograms]
            descent = Descent(self._coarsened(standing, children[0].mean()), division, followed, default, waits)
            parents, wanted = self.histograms, np.flatnonzero(wants_stand_ins[followed])

            def find_stand_ins(session: Session) -> None:
                nonlocal stand_ins
                found = descent.stand_ins(session, self.rule.criterion, parents, wanted)
                stand_ins = found.renumbered(followed, len(ids))
                if waits:
                    to_smaller = descent.settle(found)
                    children[:, descent.first + 1 - descent.largest] += to_smaller
                    children[:, descent.first + descent.largest] += division.unplaced[:, followed] - to_smaller

            def go_on(session: Session) -> None:
                nonlocal following
                onward, self.standing, self.histograms = descent.onward(parents, self._may_split(children, depth))
                self.ids = first_id + onward
                following = self._choose(session)

            steps = [find_stand_ins, go_on] if len(wanted) else [go_on]
            # Unless rows wait for the surrogates, the next level does not depend on them.
            if self.data.is_large and not waits:
                self.data.session.overlapped(lambda session, step: steps[step](session), len(steps))
            else:
                for step in steps:
                    step(self.data.session)
        self.levels.append(Level(ids, first_id + division.first_child, division, stand_ins, default))
        return following

    def _coarsened(self, standing: Standing, rows: float) -> Standing:
        """With bins that suit nodes of so many rows, here and in the histograms."""
        data, bits = standing.placed.data, bin_bits(rows)
        if not data.grids or bits >= data.grid_bits:
            return standing
        for grid in data.grids:
            self.histograms[grid.index] = self.histograms[grid.index].coarsened(grid.bits - bits)
        return replace(standing, placed=replace(standing.placed, data=data.coarsened(bits)))

    def _wants_stand_ins(self, division: Division, tree: np.ndarray) -> np.ndarray:
        """A main tree keeps surrogates everywhere; a fold's tree, only where its split may not place a row."""
        wants = tree % self.data.trees == 0
        for splits in division.splits:
            wants[splits.node] |= splits.is_partial
        return wants & self.uses_surrogates
