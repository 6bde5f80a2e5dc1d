"""Choosing the split of every node of a level."""

from dataclasses import dataclass

import numpy as np

from medtree_sql.training.candidates import Whereabouts
from medtree_sql.training.placement import Placed
from medtree_sql.training.zoom import Histograms, refine
from medtree_sql.tree.codings import Splits
from medtree_sql.tree.search.histogram import TIE, Histogram, ranks, sum_by
from medtree_sql.tree.search.rule import UNPLACED, Found, Frontier, SplitRule

# On a table this small, even a predictor that cannot win a node of a main tree has its exact best score worked out.
_EXACT_SCORES_UP_TO = 100_000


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

    def largest(self, size: np.ndarray) -> np.ndarray:
        """Each node's branch of the greatest size, the first if even."""
        child = np.arange(len(size))
        return Histogram(len(self.nodes), 0, False, self.parent, child, size[None]).best(size)[1] - self.first_child


def choose(
    placed: Placed, where: Whereabouts, rule: SplitRule, frontier: Frontier, coarse: list[Histogram]
) -> Division:
    data = placed.data
    histograms = dict(enumerate(coarse))
    found = {f: rule.search(f, data.codings[f].scale, histogram, frontier) for f, histogram in histograms.items()}
    options, names = data.roles.options, [feature.name for feature in data.roles.features]
    first_split = options.first_split if frontier.depth == 0 else None
    exact = np.ones((len(found), len(frontier)), bool)
    if data.grids:
        is_small = data.census.rows.sum() <= _EXACT_SCORES_UP_TO
        # A forced split and ID3's least gain depend on the scores at the root of predictors that do not win there.
        every_score = (frontier.tree % data.trees == 0) & is_small
        every_score |= frontier.depth == 0 and bool(first_split or options.min_gain)

        def bar(feature: int, best: np.ndarray) -> np.ndarray:
            wanted = np.where(every_score, found[feature].score, best)
            return np.maximum(wanted, 0 if first_split else frontier.noise) * (1 - 4 * TIE)

        def promising(finer: Histograms) -> dict[int, np.ndarray]:
            for feature, histogram in finer.items():
                if histogram is not histograms[feature]:
                    found[feature] = rule.search(feature, "values", histogram, frontier).at_least(found[feature])
                    histograms[feature] = histogram
            best = _eligible(found).max(axis=0)
            return {feature: found[feature].promising(bar(feature, best)) for feature in finer}

        refine(placed, where, {grid.index: coarse[grid.index] for grid in data.grids}, promising, data.statistics)
        best = _eligible(found).max(axis=0)
        for grid in data.grids:
            exact[grid.index] = found[grid.index].score >= bar(grid.index, best)
    eligible = _eligible(found)
    best = eligible.max(axis=0)
    feature = np.where(np.isfinite(best), (eligible >= best - TIE * np.abs(best)).argmax(axis=0), -1)
    forced = np.isfinite(found[names.index(first_split)].score) if first_split else np.zeros(len(frontier), bool)
    feature[forced] = names.index(first_split) if first_split else -1
    nodes = np.flatnonzero(feature >= 0)
    scores, details, improvements = (
        np.stack([getattr(one, name)[nodes] for one in found.values()]) for name in ("score", "detail", "improvement")
    )
    splits, branches, children = _divide(placed, feature, histograms, found)
    unplaced = frontier.totals[:, nodes] - sum_by(np.repeat(np.arange(len(nodes)), branches), children, len(nodes))
    unplaced *= unplaced[0] > 0.5
    improvement = improvements[feature[nodes], np.arange(len(nodes))]
    return Division(
        nodes,
        splits,
        branches,
        children,
        unplaced,
        improvement,
        forced[nodes],
        Scores(scores, details, exact[:, nodes]),
    )


def _eligible(found: dict[int, Found]) -> np.ndarray:
    return np.stack([np.where(one.acceptable, one.score, -np.inf) for one in found.values()])


def _divide(
    placed: Placed, feature: np.ndarray, histograms: Histograms, found: dict[int, Found]
) -> tuple[list[Splits], np.ndarray, np.ndarray]:
    number = ranks(feature >= 0)
    branches = np.zeros(number.max(initial=-1) + 1, np.intp)
    splits, parts = [], []
    for chosen in np.unique(feature[feature >= 0]).tolist():
        entries = histograms[chosen].entries_of(np.flatnonzero(feature == chosen))
        part, branch = histograms[chosen].select(entries), found[chosen].branches(entries)
        batch = placed.data.codings[chosen].splits(part, branch).renumbered(number)
        branches[batch.node] = batch.table.max(axis=1) + 1
        splits.append(batch)
        parts.append((part, branch))
    first, children = np.cumsum(branches) - branches, np.zeros((len(histograms[0].stats), branches.sum()))
    for part, branch in parts:
        # Unplaced entries fall into one more cell, which is dropped.
        child = np.where(branch == UNPLACED, children.shape[1], first[number[part.node]] + branch)
        children += sum_by(child, part.stats, children.shape[1] + 1)[:, :-1]
    return splits, branches, children
