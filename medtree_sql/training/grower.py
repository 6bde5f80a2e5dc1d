"""The one grower: every algorithm, group and fold, a level at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from medtree_sql.config import FitOptions
from medtree_sql.training.bins import bin_bits, enough_bits
from medtree_sql.training.choosing import Choice, Division, has_every_score
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.descent import Descent, Standing
from medtree_sql.training.grown import Grown
from medtree_sql.training.planting import plant
from medtree_sql.training.stand_ins import Sought, StandInSearch, by_rank
from medtree_sql.training.starts import Growth
from medtree_sql.training.strays import without_strays
from medtree_sql.training.zoom import Histograms
from medtree_sql.tree.losses import Losses
from medtree_sql.tree.search.cart import Cart
from medtree_sql.tree.search.criteria import CLASS_CRITERIA, Pearson, SquaredError
from medtree_sql.tree.search.histogram import Histogram, ranks
from medtree_sql.tree.search.id3 import Id3
from medtree_sql.tree.search.rule import Frontier, SplitRule

# SciPy takes longer to import than a small fit takes.
lazy from medtree_sql.tree.search.chaid import Chaid

# The surrogates of so many levels share one search, unless training rows need them sooner.
_POSTPONED_LEVELS = 8
# With so many binned predictors, summing the weak ones in fewer bins saves more than a recount for surrogates costs.
GRIDS_WORTH_A_RECOUNT = 3


def split_rule(options: FitOptions, classes: int, trees: int) -> SplitRule:
    squared_error = SquaredError(weighted=options.weight is not None)
    # A split with more branches than the cap on leaves could never be kept.
    branches = max(options.max_leaves or 2**31, 2)
    if options.family == "id3":
        return Id3(options.leaf_rows, branches, options.algorithm == "id3-improved", options.min_gain or 0.0, trees)
    if options.family == "chaid":
        criterion = Pearson() if classes else squared_error
        exhaustive = options.algorithm == "exhaustive-chaid"
        return Chaid(criterion, options.leaf_rows, branches, exhaustive, options.alpha_merge, options.alpha_split)
    return Cart(CLASS_CRITERIA[options.criterion or "gini"] if classes else squared_error, options.leaf_rows)


class Grower:
    def __init__(self, data: Dataset, groups: np.ndarray, losses: Losses | None) -> None:
        self.data, self.options = data, data.roles.options
        count = len(groups) * data.trees
        self.rule = split_rule(self.options, data.classes, count)
        self.uses_surrogates = (
            self.options.family == "cart" and self.options.max_surrogates > 0 and len(data.codings) > 1
        )
        placed, found = plant(data.coarsened(lambda _: bin_bits(data.census.rows[groups].mean())), groups), Histograms()
        placed.histograms(count, found.__setitem__)
        roots = np.arange(count)
        stats = found[0].totals[: len(data.sums_of()) if not data.classes else None]
        at_roots = [found[feature].of_nodes(roots[:: data.trees]) for feature in range(len(found))]
        nodes = roots, np.full(count, -1), np.zeros(count, np.intp), stats, roots
        self.grown = Grown(groups, self.rule, [], [], *nodes, at_roots)
        all_postponed = self.options.depth <= _POSTPONED_LEVELS and not any(coding.nullable for coding in data.codings)
        self.postponed = StandInSearch(data, recounts=all_postponed and len(data.grids) >= GRIDS_WORTH_A_RECOUNT)
        weighs = losses and not losses.are_plain
        self.class_factors = losses.search_factors(stats[1:, :: data.trees]) if losses and weighs else None
        # The error of a mean grows with the rows summed; below it, two means cannot be told apart.
        slip = 16 * np.finfo(float).eps * data.census.rows[groups] * data.census.scale[groups]
        self.noise = np.full(len(groups), 1e-12) if data.classes else slip**2
        is_open = self._may_split(stats, 0)
        self.ids = np.flatnonzero(is_open)
        marks = roots if placed.last_terms else np.full(count, -1)
        self.standing = Standing(placed, 2 * roots + 1, ranks(is_open), marks)
        self.histograms = {feature: histogram.of_nodes(self.ids) for feature, histogram in found.items()}

    def grow(self, reached: Callable[[int], None]) -> Growth:
        division = None
        if len(self.ids):
            reached(0)
            choice = self._choice()
            for feature, histogram in self.histograms.items():
                choice.consider(feature, histogram)
            division = self._division(choice)
            del choice  # it holds arrays as large as the histograms
        while division:
            if division := self._descend(division):
                reached(len(self.grown.levels))
            if division and len(self.grown.levels) == _POSTPONED_LEVELS and len(self.postponed.nodes):
                self._catch_up()
        return Growth(self.grown, self.standing, self._find_postponed if len(self.postponed.nodes) else None)

    def _find_postponed(self) -> None:
        where = self.standing.of_passed(self.postponed.nodes, self.grown.parent)
        self.grown.stand_ins.extend(self.postponed.result(self.standing.placed, where))

    def _catch_up(self) -> None:
        self._find_postponed()
        self.postponed = StandInSearch(self.data)
        if not self.standing.placed.last_terms:
            self.standing = replace(self.standing, mark=np.full(len(self.standing.mark), -1))

    def _may_split(self, stats: np.ndarray, depth: int) -> np.ndarray:
        options = self.options
        is_open = (stats[0] > max(options.split_rows, 2 * options.leaf_rows) - 0.5) & (depth < options.depth)
        return is_open & (self.rule.criterion.centre(stats).max(axis=0) < 1 - 1e-13) if self.data.classes else is_open

    def _choice(self) -> Choice:
        """For the nodes `ids`."""
        tree, totals = self.grown.tree[self.ids], self.grown.stats[:, self.ids]
        group = tree // self.data.trees
        factors = None if self.class_factors is None else self.class_factors[:, group]
        noise = self.noise[group] * self.rule.criterion.weight(totals)
        return Choice(self.data, self.rule, Frontier(int(self.grown.depth[-1]), tree, totals, noise, factors))

    def _division(self, choice: Choice) -> Division | None:
        self.histograms = choice.histograms
        division = choice.division(self.standing.placed, self.standing.whereabouts)
        return division if len(division.nodes) else None

    def _descend(self, division: Division) -> Division | None:
        """Make a level of these splits, and choose the next."""
        before, ids = self.grown, self.ids[division.nodes]
        depth, is_main = len(before.levels) + 1, before.tree[ids] % self.data.trees == 0
        default = division.largest(self.rule.criterion.weight(division.children))
        waits = bool(self.uses_surrogates and division.unplaced[0].any())
        standing = self.standing.renumbered(ranks(np.isin(np.arange(len(self.ids)), division.nodes)))
        may_not_place = division.is_partial
        if self.uses_surrogates and not waits:
            has_all_its_rows = before.surely_reached[ids] == ids
            cleared = without_strays(standing, division, may_not_place & ~is_main & has_all_its_rows)
            may_not_place = may_not_place & ~cleared
        is_sure = ~may_not_place | waits | (is_main & (division.unplaced[0] == 0))
        self.grown = before.deeper(ids, division, default, is_sure)
        children = self.grown.stats[:, len(before.tree) :]
        if not waits:
            children[:, division.first_child + default] += division.unplaced
        goes_on = np.bincount(division.parent, self._may_split(children, depth), len(ids)) > 0
        # A main tree keeps surrogates everywhere; a fold's tree, only where its split may not place a row.
        wants_stand_ins = (is_main | may_not_place) & self.uses_surrogates
        followed = np.flatnonzero(goes_on | wants_stand_ins)
        if not len(followed):
            return None
        search = StandInSearch(self.data) if waits or depth > _POSTPONED_LEVELS else self.postponed
        if goes_on.any():
            standing = standing.reading(self._coarsened(division))
        elif search.recounts:
            standing = standing.reading(standing.placed.data.summing(binned=False))
        descent = Descent(standing, division, followed, default, waits)
        rows = children[0, wants_stand_ins[division.parent]].reshape(-1, 2).sum(axis=1)
        search.include(Sought(ids[wants_stand_ins], division.feature[wants_stand_ins], is_main[wants_stand_ins], rows))
        is_marked = wants_stand_ins[division.parent] & (search is self.postponed and bool(self.data.grids))
        marks = np.where(is_marked | bool(standing.placed.last_terms), len(before.tree) + np.arange(len(is_marked)), -1)
        choice = self._follow(descent, search, np.flatnonzero(wants_stand_ins[followed]), marks)
        return self._division(choice) if len(self.ids) else None

    def _coarsened(self, division: Division) -> Dataset:
        """With the bins that suit the children."""
        bits, enough = bin_bits(division.children[0].mean()), dict[int, int]()
        # Without a recount, surrogates are sought in these same bins, and there even a weak predictor can win.
        if (self.postponed.recounts or not self.uses_surrogates) and not has_every_score(self.data):
            binned = {grid.index: self.histograms[grid.index] for grid in self.data.grids}
            levels = self.options.depth - len(self.grown.levels)
            enough = enough_bits(self.rule.criterion, division.scores.score, binned, levels)
        return self.standing.placed.data.coarsened(lambda grid: min(bits, enough.get(grid.index, bits)))

    def _follow(self, descent: Descent, search: StandInSearch, wanted: np.ndarray, marks: np.ndarray) -> Choice:
        """Show the children's sums to the search for surrogates, and to the choice of the next splits."""
        parents, scanned, children = Histograms(), Histograms(), self.grown.stats[:, -len(marks) :]
        # Where some rows must go by the surrogates, the children are known only after those are.
        onward = None if descent.waits else self._go_onward(descent, children, marks)

        def consider(feature: int, choice: Choice, is_open: np.ndarray) -> None:
            parent, sums = parents.pop(feature), scanned.pop(feature)
            if len(self.ids):
                choice.consider(feature, descent.of_children(parent, sums, is_open))

        def take(feature: int, sums: Histogram) -> None:
            parents[feature], scanned[feature] = self._parents(feature, sums), sums
            if len(wanted) and not (search.recounts and self.data.codings[feature].scale == "bins"):
                search.consider(feature, descent.sided(self.rule.criterion, parents[feature], sums, wanted))
            if onward:
                consider(feature, *onward)

        descent.scan(take)
        is_due = len(wanted) and search is not self.postponed
        found = search.result(descent.placed, descent.whereabouts(wanted)) if is_due else []
        self.grown.stand_ins.extend(found)
        if not onward:
            number = np.full(len(self.grown.tree), -1)
            number[search.nodes] = wanted
            to_smaller = descent.settle(by_rank(found, number), scanned)
            children[:, descent.first + 1 - descent.largest] += to_smaller
            children[:, descent.first + descent.largest] += descent.division.unplaced[:, descent.chosen] - to_smaller
            onward = self._go_onward(descent, children, marks)
            for feature in list(parents):
                consider(feature, *onward)
        return onward[0]

    def _go_onward(self, descent: Descent, children: np.ndarray, marks: np.ndarray) -> tuple[Choice, np.ndarray]:
        """Make the frontier of the children that may split. Gives the choice of their splits, and which they are."""
        is_open = self._may_split(children, len(self.grown.levels))
        onward, self.standing = descent.onward(is_open, marks)
        self.ids = len(self.grown.tree) - len(is_open) + onward
        return self._choice(), is_open

    def _parents(self, feature: int, scanned: Histogram) -> Histogram:
        """Take over a predictor's histogram of the frontier, in bins like the children's."""
        parents = self.histograms.pop(feature)
        return parents if parents.size == scanned.size else parents.coarsened(scanned.size)
