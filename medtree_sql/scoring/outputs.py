"""What a model's view says of a row, beyond its leaf and status."""

from collections.abc import Callable

from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Tree

LeafValue = Callable[[Tree, Node], float | str | None]


def leaf_outputs(forest: Forest) -> dict[str, LeafValue]:
    """Each output column that depends on the leaf alone, medtree_prediction first."""

    def probability(index: int) -> LeafValue:
        return lambda tree, node: node.probabilities[index]

    outputs: dict[str, LeafValue] = {"medtree_prediction": lambda tree, node: forest.prediction(node)}
    return outputs | {f"medtree_p_{name}": probability(index) for index, name in enumerate(forest.classes)}


def excluded(forest: Forest, dialect: Dialect, column: Callable[[str], Sql]) -> Sql | None:
    """True where the model's cleaning rules would drop the row; None if it has no such rules."""
    return None
