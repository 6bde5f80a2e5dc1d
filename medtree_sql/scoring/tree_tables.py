"""A large model as arrays, which one short expression walks a level at a time.

DuckDB plans every CASE branch and runs each on the few rows that reach it, which for hundreds of trees takes many
seconds and gigabytes. Here a row holds one number: the place in the arrays of its split, or of its end.
"""

from dataclasses import dataclass, field
from itertools import count
from math import nan

from medtree_sql.columns import Column
from medtree_sql.scoring.tree_cases import end_nodes
from medtree_sql.sql.cases import case
from medtree_sql.sql.conditions import Conditions
from medtree_sql.sql.render import Sql, joined
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Split, Tree

_MOST_CASE_SPLITS = 400
_MOST_CASE_CODES = 3_000
_SEARCHED_CODES = 64
# A split lists its own codes if it names less than this share of its predictor's.
_DENSE_SHARE = 1 / 16
# The short cut for splits with one cut slows the others down, so it is left out past this share of them.
_MOST_WITHOUT_SIDES = 1 / 3


def is_large(forest: Forest) -> bool:
    nodes = [node for tree in forest.trees for node in tree.inner_nodes()]
    codes = sum(len(levels) for node in nodes for split in _splits(node) for levels in split.levels)
    return len(nodes) + 8 * len(forest.trees) > _MOST_CASE_SPLITS or codes > _MOST_CASE_CODES


def _splits(node: Node) -> list[Split]:
    assert node.split
    return [node.split, *(surrogate.split for surrogate in node.surrogates)]


@dataclass
class TreeTables:
    """The arrays count from 1. The ends come first, and surrogates follow their split. The template says more."""

    forest: Forest
    conditions: Conditions
    feature: list[int] = field(default_factory=list)
    start: list[int] = field(default_factory=list)
    surrogates: list[int] = field(default_factory=list)
    otherwise: list[int] = field(default_factory=list)
    members: list[list[int]] = field(default_factory=list)
    cuts: list[tuple[float, ...]] = field(default_factory=list)
    next: list[int] = field(default_factory=list)
    surrogates_by_depth: dict[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.ends = [(tree, node) for tree in self.forest.trees for node in end_nodes(tree)]
        self._end_numbers = {(tree.group, node.id): at for at, (tree, node) in enumerate(self.ends, 1)}
        named: dict[str, set[str]] = {}
        for tree in self.forest.trees:
            for node in tree.inner_nodes():
                for split in _splits(node):
                    named.setdefault(split.feature, set()).update(*split.levels)
        self._features = dict(zip(named, count(1)))
        # The number 1 is for a code that no split names.
        self._codes = {name: dict(zip(sorted(levels), count(2))) for name, levels in named.items()}
        # An end has a predictor and a cut, so that its rows can take the short cut like any others.
        for entries in (self.feature, self.start, self.surrogates, self.otherwise):
            entries += [1] * len(self.ends)
        self.cuts += [(0.0,)] * len(self.ends)
        self.members += [[]] * len(self.ends)
        self.roots = [self._add(tree, tree.root, 0) for tree in self.forest.trees]

    def inputs(self) -> list[Sql]:
        """Each predictor as a double: its value, or the number of its code."""
        return [self._input(name) for name in self._features]

    def root(self) -> Sql:
        if self.forest.by is None:
            return Sql(self.roots[0])
        groups = (str(tree.group) for tree in self.forest.trees)
        return self._looked_up(self.forest.by, dict(zip(groups, self.roots, strict=True)))

    def cut_columns(self) -> list[list[float]]:
        """Each split's first cut, then its second, and so on. No value is at or above NaN."""
        most = max([1, *map(len, self.cuts)])
        return [[cuts[at] if at < len(cuts) else nan for cuts in self.cuts] for at in range(most)]

    def _input(self, name: str) -> Sql:
        feature, dialect = self.conditions.features[name], self.conditions.dialect
        if not feature.categorical:
            return dialect.double(dialect.measure(self.conditions.column(name), feature.type))
        number = self._looked_up(feature.column, self._codes[name])
        return case([(f"{self.conditions.value(name)} IS NOT NULL", f"COALESCE({number}, 1)")])

    def _looked_up(self, column: Column, numbers: dict[str, int]) -> Sql:
        dialect = self.conditions.dialect
        value = self.conditions.code(column)

        def search(levels: list[str]) -> Sql:
            if len(levels) > _SEARCHED_CODES:
                half = len(levels) // 2
                is_lower = f"{value} < {dialect.code_literal(levels[half], column.type)}"
                return case([(is_lower, search(levels[:half]))], search(levels[half:]))
            keys = joined(dialect.code_literal(level, column.type) for level in levels)
            return Sql(f"{[numbers[level] for level in levels]}[list_position([{keys}], {value})]")

        if column.is_number:
            return search(sorted(numbers, key=int if column.type == "integer" else float))
        return search(sorted(numbers))

    def _add(self, tree: Tree, node: Node, depth: int) -> int:
        if tree.is_leaf(node):
            return self._end_numbers[tree.group, node.id]
        below = [self._add(tree, child, depth + 1) for child in tree.children(node)]
        first = len(self.feature) + 1
        self.surrogates_by_depth[depth] = max(self.surrogates_by_depth.get(depth, 0), len(node.surrogates))
        for split in _splits(node):
            self._add_split(split, below)
            self.surrogates.append(len(node.surrogates))
            self.otherwise.append(
                self._end_numbers[tree.group, node.id] if node.default is None else below[node.default]
            )
        return first

    def _add_split(self, split: Split, below: list[int]) -> None:
        codes = self._codes[split.feature]
        goes = {codes[level]: below[at] for at, levels in enumerate(split.levels) for level in levels}
        is_sparse = len(goes) < len(codes) * _DENSE_SHARE
        self.feature.append(self._features[split.feature])
        self.start.append(len(self.next) + 1)
        self.cuts.append(split.cuts)
        self.members.append(list(goes) if is_sparse else [])
        self.next.append(0 if split.null_branch is None else below[split.null_branch])
        if not split.levels:
            self.next += [below[branch] for branch in split.bands]
        else:
            self.next += [0, *(goes.values() if is_sparse else (goes.get(code, 0) for code in codes.values()))]

    def sides(self) -> list[int | None]:
        """Where each entry's two bands go, or twice None if it has not just one cut. Empty if too many have not."""
        pairs = list(zip(self.start, self.cuts, strict=True))[len(self.ends) :]
        sides = [self.next[start + band] if len(cuts) == 1 else None for start, cuts in pairs for band in (0, 1)]
        staying = (end for end in self._end_numbers.values() for _ in (0, 1))
        return [*staying, *sides] if sides.count(None) < len(sides) * _MOST_WITHOUT_SIDES else []

    def kinds(self) -> list[int]:
        """For each split: 0 for cuts, 1 for an entry per code of the predictor, 2 for listed codes."""
        coded = {number for name, number in self._features.items() if self._codes[name]}
        return [(f in coded) + bool(members) for f, members in zip(self.feature, self.members, strict=True)]
