"""The main trees of a batch, as the nodes that a model holds."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from medtree_sql.training.dataset import Dataset
from medtree_sql.training.grown import Grown, Level
from medtree_sql.training.risks import ERROR, Risks
from medtree_sql.training.validation import Verdict, tidy
from medtree_sql.tree.codings import Levels, Splits
from medtree_sql.tree.nodes import Node, Score, Split, Surrogate, Tree

# ID3 lists a branch for each code that a node lacks, up to this many codes. Past it, such rows stay at the node.
_MOST_LISTED_CODES = 64


class Assembly:
    def __init__(self, data: Dataset, grown: Grown, risks: Risks, alpha: np.ndarray) -> None:
        self.data, self.grown = data, grown
        self.is_main = grown.tree % data.trees == 0
        main = np.flatnonzero(self.is_main)
        stats, nothing = grown.stats[:, main], [()] * len(main)
        columns = [
            np.rint(stats[0]).astype(int).tolist(),
            tidy(grown.rule.criterion.weight(stats)).tolist(),
            tidy(risks.value[main].astype(float)).tolist(),
            tidy(risks.fitted.through[ERROR, main]).tolist(),
            [None] * len(main) if risks.amount is None else tidy(risks.amount[main]).tolist(),
            nothing
            if risks.probabilities is None
            else _tuples(stats[1:] * (stats[1:] > 1e-12 * stats[1:].sum(axis=0))),
            nothing if risks.probabilities is None else _tuples(risks.probabilities[:, main]),
        ]
        self.figures = dict(zip(main.tolist(), zip(*columns, strict=True), strict=True))
        self.surrogates = self._surrogates()
        self.inner: dict[int, tuple[Any, ...]] = {}
        for level in grown.levels:
            self.inner.update(self._inner(level, alpha))

    def _rules(self, splits: Splits) -> tuple[np.ndarray, list[Split]]:
        """Which of these splits are in main trees, and their rules."""
        rows = np.flatnonzero(self.is_main[splits.node])
        groups = self.grown.groups[self.grown.tree[splits.node[rows]] // self.data.trees]
        return rows, self.data.codings[splits.feature].rules(splits.select(rows), groups)

    def _surrogates(self) -> dict[int, list[tuple[int, Surrogate]]]:
        """Each node's, with their ranks."""
        found = defaultdict(list)
        for batch in self.grown.stand_ins:
            rows, rules = self._rules(batch.splits)
            surrogates = map(
                Surrogate, rules, tidy(batch.agreement[rows]).tolist(), tidy(batch.adjusted[rows]).tolist(), strict=True
            )
            for node, ranked in zip(
                batch.splits.node[rows].tolist(), zip(batch.rank[rows].tolist(), surrogates, strict=True), strict=True
            ):
                found[node].append(ranked)
        return found

    def _inner(self, level: Level, alpha: np.ndarray) -> Iterator[tuple[int, tuple[Any, ...]]]:
        division, splits = level.division, dict[int, Split]()
        names = [coding.feature.name for coding in self.data.codings]
        nodes = np.flatnonzero(self.is_main[level.ids])
        for batch in division.splits:
            rows, rules = self._rules(batch.renumbered(level.ids))
            splits.update(zip(level.ids[batch.node[rows]].tolist(), rules, strict=True))
        figures = zip(
            *(values[nodes].tolist() for values in (level.ids, level.first_child, division.branches, level.default)),
            tidy(division.improvement[nodes]).tolist(),
            alpha[level.ids[nodes]].tolist(),
            *(tidy(values[:, nodes]).T.tolist() for values in (division.scores.score, division.scores.detail)),
            division.scores.exact[:, nodes].T.tolist(),
            strict=True,
        )
        for id, first, branches, default, improvement, cost, *scored in figures:
            scores = [Score._make(score) for score in zip(names, *scored, strict=True) if score[1] > -np.inf]
            yield (
                id,
                (
                    list(range(first, first + branches)),
                    splits[id],
                    tuple([surrogate for _, surrogate in sorted(self.surrogates[id])]),
                    default if self.grown.rule.follows_majority else None,
                    improvement,
                    None if cost == np.inf else cost,
                    tuple(scores),
                ),
            )

    def tree(self, place: int, verdict: Verdict) -> Tree:
        nodes: list[Node] = []
        waiting: deque[int | Node] = deque([place * self.data.trees])
        codes = {} if self.grown.rule.follows_majority else self._listed_codes(place)
        while waiting:
            item, id = waiting.popleft(), len(nodes) + 1
            if isinstance(item, Node):
                nodes.append(Node(id, 0, 0.0, item.value, 0.0, None, (0.0,) * self.data.classes, item.probabilities))
            elif item not in self.inner:
                nodes.append(Node(id, *self.figures[item]))
            else:
                children, split, *rest = self.inner[item]
                if split.feature in codes:
                    children, split = _with_empty_branches(
                        children, split, codes[split.feature], Node(id, *self.figures[item])
                    )
                first = id + len(waiting) + 1
                fields: tuple[Any, ...] = (
                    *self.figures[item],
                    tuple(range(first, first + len(children))),
                    split,
                    *rest,
                )
                nodes.append(Node(id, *fields))
                waiting.extend(children)
        groups, subtrees = self.data.census.groups, verdict.subtrees
        tree = Tree(groups.levels[self.grown.groups[place]] if groups else None, tuple(nodes), subtrees)
        if codes:
            tree = replace(tree, subtrees=(replace(subtrees[0], n_leaves=sum(not node.children for node in nodes)),))
        return tree if verdict.cost is None else tree.pruned(verdict.cost)

    def _listed_codes(self, place: int) -> dict[str, list[str]]:
        """The codes in the group's training rows, where they are few and no cap on leaves forbids listing them."""
        if self.data.roles.options.max_leaves:
            return {}
        return {
            coding.feature.name: [coding.levels[code - coding.nullable] for code in codes if code >= coding.nullable]
            for coding, histogram in zip(self.data.codings, self.grown.roots, strict=True)
            if isinstance(coding, Levels)
            and len(codes := histogram.code[histogram.entries_of(np.array([place]))].tolist()) <= _MOST_LISTED_CODES
        }


def _with_empty_branches(
    children: list[int], split: Split, codes: list[str], parent: Node
) -> tuple[list[int | Node], Split]:
    """A code that the node lacks gets a leaf like the parent."""
    child_of = {levels[0]: child for levels, child in zip(split.levels, children, strict=True) if levels}
    listed: list[int | Node] = [child_of.get(code, parent) for code in codes]
    levels = tuple((code,) for code in codes)
    if split.null_branch is None:
        return listed, replace(split, levels=levels)
    return [*listed, children[split.null_branch]], replace(split, levels=(*levels, ()), null_branch=len(codes))


def _tuples(columns: np.ndarray) -> list[tuple[float, ...]]:
    return list(map(tuple, tidy(columns).T.tolist()))
