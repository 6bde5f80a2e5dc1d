"""Choosing the split of every node of a level."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from medtree_sql.training.candidates import Whereabouts
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.placement import Placed
from medtree_sql.training.zoom import Entries, Histograms, Zoom
from medtree_sql.tree.codings import Splits
from medtree_sql.tree.search.histogram import TIE, Histogram, ranks, sum_by
from medtree_sql.tree.search.rule import UNPLACED, Found, Frontier, SplitRule

# On a table this small, even a predictor that cannot win a node of a main tree has its exact best score worked out.
_EXACT_SCORES_UP_TO = 100_000


def has_every_score(data: Dataset) -> bool:
    return bool(data.census.rows.sum() <= _EXACT_SCORES_UP_TO)


@dataclass(frozen=True)
class Scores:
    """Predictors by nodes."""

    score: np.ndarray
    detail: np.ndarray
    exact: np.ndarray


@dataclass(frozen=True)
class Division:
    """The nodes of a level that split, numbered from 0, and their children, numbered likewise."""

    nodes: np.ndarray  # their places in the frontier
    splits: list[Splits]
    branches: np.ndarray
    children: np.ndarray  # statistics by children, of the rows that the splits place
    unplaced: np.ndarray  # statistics by nodes, of the rest
    improvement: np.ndarray
    forced: np.ndarray
    scores: Scores

    @property
    def first_child(self) -> np.ndarray:
        return np.cumsum(self.branches) - self.branches

    @property
    def parent(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.nodes)), self.branches)

    @property
    def feature(self) -> np.ndarray:
        feature = np.zeros(len(self.nodes), np.intp)
        for splits in self.splits:
            feature[splits.node] = splits.feature
        return feature

    @property
    def is_partial(self) -> np.ndarray:
        """For each node, whether there is a code that its split cannot place."""
        is_partial = np.zeros(len(self.nodes), bool)
        for splits in self.splits:
            is_partial[splits.node] = splits.is_partial
        return is_partial

    def largest(self, size: np.ndarray) -> np.ndarray:
        """Each node's branch of the greatest size, the first if even."""
        child = np.arange(len(size))
        return Histogram(0, False, self.branches, child, size[None]).best(size)[1] - self.first_child


class Choice:
    """The search for the splits of a frontier. It is shown every predictor's histogram, and then makes its division."""

    def __init__(self, data: Dataset, rule: SplitRule, frontier: Frontier) -> None:
        self._data, self._rule, self._frontier = data, rule, frontier
        self.histograms, self._finest, self._found = Histograms(), Histograms(), dict[int, Found]()
        options, names = data.roles.options, [feature.name for feature in data.roles.features]
        self._forced = names.index(options.first_split) if options.first_split and frontier.depth == 0 else None
        self._every_score = (frontier.tree % data.trees == 0) & has_every_score(data)
        # A forced split and ID3's least gain depend on the scores at the root of predictors that do not win there.
        self._every_score |= frontier.depth == 0 and bool(options.first_split or options.min_gain)

    def consider(self, feature: int, histogram: Histogram) -> None:
        self.histograms[feature] = self._finest[feature] = histogram
        self._found[feature] = self._rule.search(feature, self._data.codings[feature].scale, histogram, self._frontier)

    def _stacked(self, figure: str, found: dict[int, Found] | None = None) -> np.ndarray:
        return np.stack([getattr((found or self._found)[feature], figure) for feature in range(len(self._found))])

    def _eligible(self, found: dict[int, Found] | None = None) -> np.ndarray:
        return np.where(self._stacked("acceptable", found), self._stacked("score", found), -np.inf)

    def _bars(self, found: dict[int, Found] | None = None) -> np.ndarray:
        """Predictors by nodes: the score that a cut must be able to reach, to be worth looking for."""
        wanted = np.where(self._every_score, self._stacked("score", found), self._eligible(found).max(axis=0))
        return np.maximum(wanted, self._frontier.noise if self._forced is None else 0) * (1 - 4 * TIE)

    def _promising(self, at_first: dict[int, Found], finer: Histograms, own: list[int]) -> Entries:
        for feature, histogram in finer.items():
            if histogram is not self._finest[feature]:
                found = self._rule.search(feature, "bins", histogram, self._frontier)
                self._finest[feature], self._found[feature] = histogram, found.at_least(self._found[feature])
        bars = self._bars(at_first | {feature: self._found[feature] for feature in own})
        return {feature: self._found[feature].promising(bars[feature]) for feature in finer}

    def division(self, placed: Placed, where: Whereabouts) -> Division:
        frontier, binned = self._frontier, [grid.index for grid in self._data.grids]
        exact = np.ones((len(self._found), len(frontier)), bool)
        if binned:
            # A node that no cut between bins improves is pure, unless a cut inside one gains more than rounding hides.
            blur = 2 * self._rule.criterion.blur(self.histograms[binned[0]].totals)
            blur[np.isfinite(self._eligible().max(axis=0))] = 0
            self._frontier = replace(frontier, noise=np.maximum(frontier.noise, blur))
            statistics = partial(self._data.statistics, self._data.growth_sums)
            sizes = {feature: np.full(len(frontier), self.histograms[feature].size) for feature in binned}
            zoom = Zoom(placed, where, partial(self._promising, dict(self._found)), statistics)
            zoom.refine({f: self.histograms[f] for f in binned}, sizes)
            exact[binned] = (self._stacked("score") >= self._bars())[binned]
        eligible = self._eligible()
        best = eligible.max(axis=0)
        feature = np.where(np.isfinite(best), (eligible >= best - TIE * np.abs(best)).argmax(axis=0), -1)
        forced = np.zeros(len(frontier), bool)
        if self._forced is not None:
            forced = np.isfinite(self._found[self._forced].score)
            feature[forced] = self._forced
        nodes = np.flatnonzero(feature >= 0)
        splits, branches, children = self._divide(feature)
        unplaced = frontier.totals[:, nodes] - sum_by(np.repeat(np.arange(len(nodes)), branches), children, len(nodes))
        unplaced *= unplaced[0] > 0.5
        improvement = self._stacked("improvement")[feature[nodes], nodes]
        scores = Scores(self._stacked("score")[:, nodes], self._stacked("detail")[:, nodes], exact[:, nodes])
        return Division(nodes, splits, branches, children, unplaced, improvement, forced[nodes], scores)

    def _divide(self, feature: np.ndarray) -> tuple[list[Splits], np.ndarray, np.ndarray]:
        number = ranks(feature >= 0)
        branches = np.zeros(number.max(initial=-1) + 1, np.intp)
        splits, parts = [], []
        for chosen in np.unique(feature[feature >= 0]).tolist():
            entries = self._finest[chosen].entries_of(np.flatnonzero(feature == chosen))
            part, branch = self._finest[chosen].select(entries), self._found[chosen].branches(entries)
            batch = self._data.codings[chosen].splits(part, branch).renumbered(number)
            branches[batch.node] = batch.table.max(axis=1) + 1
            splits.append(batch)
            parts.append((part, branch))
        first, children = np.cumsum(branches) - branches, np.zeros((len(self._frontier.totals), branches.sum()))
        for part, branch in parts:
            # Unplaced entries fall into one more cell, which is dropped.
            child = np.where(branch == UNPLACED, children.shape[1], first[number[part.node]] + branch)
            children += sum_by(child, part.stats[: len(children)], children.shape[1] + 1)[:, :-1]
        return splits, branches, children
