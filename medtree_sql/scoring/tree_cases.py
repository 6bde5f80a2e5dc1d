"""A model's leaf, status and outputs as CASE expressions."""

from collections.abc import Callable
from dataclasses import dataclass

from medtree_sql.sql.cases import Choice, Outcome, case, dispatched, nested
from medtree_sql.sql.conditions import Conditions
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Tree

OK, FALLBACK, NULL = Sql("'ok'"), Sql("'fallback'"), Sql("NULL")
# Levels of CASE kept for the conditions themselves, and for the status's own tests.
_RESERVED_LEVELS = 4
_GROUP_LEVELS = 3


def end_nodes(tree: Tree) -> list[Node]:
    """Where a row can end: at a leaf, or at a node with no default branch."""
    return [node for node, _ in tree.walk() if tree.is_leaf(node) or node.default is None]


@dataclass(frozen=True)
class TreeCases:
    forest: Forest
    conditions: Conditions

    def leaf(self) -> Sql:
        return self._per_tree(lambda tree: self._laid_out(self._leaf(tree, tree.root)), NULL)

    def status(self) -> Sql:
        return self._per_tree(self._status, Sql("'no_tree'"))

    def output(self, value: Callable[[Tree, Node], Sql], leaf: Sql) -> Sql:
        def of_tree(tree: Tree) -> Sql:
            return self.conditions.dialect.by_number(leaf, {node.id: value(tree, node) for node in end_nodes(tree)})

        return self._per_tree(of_tree, NULL)

    def _per_tree(self, of_tree: Callable[[Tree], Sql], otherwise: Sql) -> Sql:
        by = self.forest.by
        if by is None:
            return of_tree(self.forest.trees[0])
        results = {str(tree.group): of_tree(tree) for tree in self.forest.trees}
        return dispatched(results, lambda groups: self.conditions.among(by, groups), otherwise, _GROUP_LEVELS)

    def _laid_out(self, outcome: Outcome) -> Sql:
        dialect = self.conditions.dialect
        levels = dialect.max_case_nesting - _RESERVED_LEVELS - (_GROUP_LEVELS if self.forest.by else 0)
        return nested(outcome, dialect, levels)

    def _leaf(self, tree: Tree, node: Node) -> Outcome:
        if tree.is_leaf(node):
            return Sql(node.id)
        below = [self._leaf(tree, child) for child in tree.children(node)]
        options = [(self.conditions.takes(node, at), outcome) for at, outcome in enumerate(below) if at != node.default]
        return Choice(options, Sql(node.id) if node.default is None else below[node.default])

    def _status(self, tree: Tree) -> Sql:
        if tree.is_leaf(tree.root):
            return OK
        placed, followed = self._surely_placed(tree), self._laid_out(self._placed(tree, tree.root))
        return case([(placed, OK)], followed) if placed else followed

    def _placed(self, tree: Tree, node: Node) -> Outcome:
        if tree.is_leaf(node):
            return OK
        assert node.split
        branches = enumerate(tree.children(node))
        return Choice(
            [(self.conditions.sends(node.split, at), self._placed(tree, to)) for at, to in branches], FALLBACK
        )

    def _surely_placed(self, tree: Tree) -> Sql | None:
        """A quick test that most rows pass, which spares them a second walk down the tree."""
        named: dict[str, dict[str, None]] = {}
        for node in tree.inner_nodes():
            assert node.split
            named.setdefault(node.split.feature, {}).update(dict.fromkeys(sum(node.split.levels, ())))
        safe = {name: set(levels) for name, levels in named.items()}
        waiting = [(tree.root, {name: frozenset(levels) for name, levels in named.items()})]
        while waiting:
            node, arriving = waiting.pop()
            if node.split and not tree.is_leaf(node):
                name, levels = node.split.feature, node.split.levels
                safe[name] -= arriving[name].difference(*levels)
                for at, child in enumerate(tree.children(node)):
                    waiting.append((child, arriving | {name: frozenset(levels[at])} if levels else arriving))
        if any(named[name] and not safe[name] for name in named):
            return None
        tests = (
            self.conditions.among(self.conditions.features[name].column, [v for v in levels if v in safe[name]])
            if levels
            else f"{self.conditions.value(name)} IS NOT NULL"
            for name, levels in named.items()
        )
        return Sql(" AND ".join(tests))
