"""The one grower: every algorithm, group and fold, a level at a time."""

from collections.abc import Callable

import numpy as np

from medtree_sql.config import FitOptions
from medtree_sql.db.session import Session
from medtree_sql.training.choosing import Choice, Division
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.descent import Descent, Standing
from medtree_sql.training.grown import Grown, Level
from medtree_sql.training.planting import plant
from medtree_sql.training.stand_ins import StandIns
from medtree_sql.training.zoom import Histograms
from medtree_sql.tree.losses import Losses
from medtree_sql.tree.search.cart import Cart
from medtree_sql.tree.search.criteria import CLASS_CRITERIA, Pearson, SquaredError
from medtree_sql.tree.search.histogram import Histogram, ranks
from medtree_sql.tree.search.id3 import Id3
from medtree_sql.tree.search.rule import Frontier, SplitRule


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
        placed, found = plant(data.coarsened(data.census.rows[groups].mean()), groups), Histograms()
        placed.histograms(count, found.__setitem__)
        roots = np.arange(count)
        self.tree, self.parent = roots, np.full(count, -1)
        self.stats = found[0].totals[: len(data.sums_of()) if not data.classes else None]
        self.roots = [found[feature].of_nodes(roots[:: data.trees]) for feature in range(len(found))]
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
        self.histograms = {feature: histogram.of_nodes(self.ids) for feature, histogram in found.items()}

    def grow(self, reached: Callable[[int], None]) -> Grown:
        division = None
        if len(self.ids):
            reached(0)
            choice = self._choice()
            for feature, histogram in self.histograms.items():
                choice.consider(feature, histogram)
            division = self._division(choice, self.data.session)
            del choice  # it holds arrays as large as the histograms
        while division:
            if division := self._descend(division):
                reached(len(self.levels))
        self.standing.placed.drop()
        return Grown(self.groups, self.rule, self.levels, self.tree, self.parent, self.depth, self.stats, self.roots)

    def _may_split(self, stats: np.ndarray, depth: int) -> np.ndarray:
        options = self.options
        is_open = (stats[0] > max(options.split_rows, 2 * options.leaf_rows) - 0.5) & (depth < options.depth)
        return is_open & (self.rule.criterion.centre(stats).max(axis=0) < 1 - 1e-13) if self.data.classes else is_open

    def _choice(self) -> Choice:
        """For the nodes `ids`."""
        tree, totals = self.tree[self.ids], self.stats[:, self.ids]
        group = tree // self.data.trees
        factors = None if self.class_factors is None else self.class_factors[:, group]
        noise = self.noise[group] * self.rule.criterion.weight(totals)
        return Choice(self.data, self.rule, Frontier(int(self.depth[-1]), tree, totals, noise, factors))

    def _division(self, choice: Choice, session: Session) -> Division | None:
        self.histograms = choice.histograms
        division = choice.division(self.standing.placed.on(session), self.standing.whereabouts)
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
            standing = standing.coarsened(children[0].mean()) if goes_on.any() else standing
            descent = Descent(standing, division, followed, default, waits)
            wanted = np.flatnonzero(wants_stand_ins[followed])
            found, following = (self._follow_waiting if waits else self._follow)(descent, wanted, children)
            stand_ins = found.renumbered(followed[wanted], len(ids))
        self.levels.append(Level(ids, first_id + division.first_child, division, stand_ins, default))
        return following

    def _follow(self, descent: Descent, wanted: np.ndarray, children: np.ndarray) -> tuple[StandIns, Division | None]:
        """The surrogates and the next splits, which do not depend on each other, so are sought side by side."""
        search, is_open = descent.stand_in_search(wanted), self._go_onward(descent, children)
        choice = self._choice()

        def take(feature: int, scanned: Histogram) -> None:
            parent = self._parents(feature, scanned)
            if len(wanted):
                search.consider(feature, descent.sided(self.rule.criterion, parent, scanned, wanted))
            if len(self.ids):
                choice.consider(feature, descent.of_children(parent, scanned, is_open))

        def stand_ins_on(session: Session) -> StandIns:
            return search.result(descent.placed.on(session)) if len(wanted) else StandIns.none(0)

        def division_on(session: Session) -> Division | None:
            return self._division(choice, session) if len(self.ids) else None

        descent.scan(take)
        session = self.data.session
        if self.data.grids and self.data.is_large:
            return session.side_by_side(stand_ins_on, division_on)
        return stand_ins_on(session), division_on(session)

    def _follow_waiting(
        self, descent: Descent, wanted: np.ndarray, children: np.ndarray
    ) -> tuple[StandIns, Division | None]:
        """The same, where some rows must go by the surrogates before the children are known."""
        search, parents, scanned = descent.stand_in_search(wanted), Histograms(), Histograms()

        def take(feature: int, sums: Histogram) -> None:
            parents[feature], scanned[feature] = self._parents(feature, sums), sums
            search.consider(feature, descent.sided(self.rule.criterion, parents[feature], sums, wanted))

        descent.scan(take)
        stand_ins = search.result(descent.placed)
        to_smaller = descent.settle(stand_ins.renumbered(wanted, len(descent.chosen)), scanned)
        children[:, descent.first + 1 - descent.largest] += to_smaller
        children[:, descent.first + descent.largest] += descent.division.unplaced[:, descent.chosen] - to_smaller
        is_open = self._go_onward(descent, children)
        if not len(self.ids):
            return stand_ins, None
        choice = self._choice()
        for feature in list(parents):
            choice.consider(feature, descent.of_children(parents.pop(feature), scanned.pop(feature), is_open))
        return stand_ins, self._division(choice, self.data.session)

    def _go_onward(self, descent: Descent, children: np.ndarray) -> np.ndarray:
        """Make the frontier of the children that may split. Gives which they are."""
        is_open = self._may_split(children, len(self.levels) + 1)
        onward, self.standing = descent.onward(is_open)
        self.ids = len(self.tree) - len(is_open) + onward
        return is_open

    def _parents(self, feature: int, scanned: Histogram) -> Histogram:
        """Take over a predictor's histogram of the frontier, in bins like the children's."""
        parents = self.histograms.pop(feature)
        return parents if parents.size == scanned.size else parents.coarsened(scanned.size)

    def _wants_stand_ins(self, division: Division, tree: np.ndarray) -> np.ndarray:
        """A main tree keeps surrogates everywhere; a fold's tree, only where its split may not place a row."""
        wants = tree % self.data.trees == 0
        for splits in division.splits:
            wants[splits.node] |= splits.is_partial
        return wants & self.uses_surrogates
