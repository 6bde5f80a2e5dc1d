"""What a model's view says of a row, beyond its leaf and status."""

import math
from collections.abc import Callable

from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql, joined
from medtree_sql.sql.terms import term_sql
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Tree

LeafValue = Callable[[Tree, Node], float | str | None]


def leaf_outputs(forest: Forest) -> dict[str, LeafValue]:
    """Each output column that depends on the leaf alone, medtree_prediction first."""

    def probability(index: int) -> LeafValue:
        return lambda tree, node: node.probabilities[index]

    def prediction(tree: Tree, node: Node) -> float | str | None:
        value = forest.prediction(node)
        return None if isinstance(value, float) and math.isnan(value) else value

    outputs: dict[str, LeafValue] = {"medtree_prediction": prediction}
    if forest.study:
        groups = forest.study.groups
        outputs["medtree_standard"] = lambda tree, node: groups[tree.group, node.id].standard
        outputs["medtree_limit"] = lambda tree, node: groups[tree.group, node.id].limit
    return outputs | {f"medtree_p_{name}": probability(index) for index, name in enumerate(forest.classes)}


def excluded(forest: Forest, dialect: Dialect, column: Callable[[str], Sql]) -> Sql | None:
    """True where the model's cleaning rules would drop the row; None if it has no such rules."""
    tests = [term_sql(rule.test, dialect, column) for rule in forest.cleaning]
    return Sql(f"({joined(tests, ' OR ')})") if tests else None
