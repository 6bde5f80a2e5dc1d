"""The SELECT that scores a table."""

from collections.abc import Callable

from medtree_sql.sql.conditions import Conditions
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql, render
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Tree


def scoring_select(forest: Forest, dialect: Dialect, relation: Sql) -> Sql:
    """The relation's columns, then medtree_leaf, medtree_prediction, medtree_status and any further outputs."""
    features = {feature.name: feature for feature in forest.features}
    conditions = Conditions(dialect, features, lambda name: Sql(f"t.{dialect.ident(name)}"))

    def per_group(of_tree: Callable[[Tree], str], otherwise: str = "NULL") -> Sql:
        if forest.by is None:
            return Sql(of_tree(forest.trees[0]))
        whens = [(conditions.among(forest.by, [str(tree.group)]), of_tree(tree)) for tree in forest.trees]
        return Sql(_case(whens, otherwise))

    def leaf(tree: Tree, node: Node) -> str:
        children = tree.children(node)
        whens = [
            (conditions.takes(node, b), leaf(tree, child)) for b, child in enumerate(children) if b != node.default
        ]
        return _case(
            whens, leaf(tree, children[node.default]) if children and node.default is not None else str(node.id)
        )

    def status(tree: Tree, node: Node) -> str:
        if not node.split or tree.is_leaf(node):
            return "'ok'"
        children = enumerate(tree.children(node))
        return _case([(conditions.sends(node.split, b), status(tree, child)) for b, child in children], "'fallback'")

    def lookup(value: Callable[[Node], Sql]) -> Sql:
        def of_tree(tree: Tree) -> str:
            ends = [node for node, _ in tree.walk() if tree.is_leaf(node) or node.default is None]
            return _case([(Sql(node.id), value(node)) for node in ends], "NULL", " t.medtree_leaf")

        return per_group(of_tree)

    def prediction(node: Node) -> Sql:
        value = forest.prediction(node)
        return dialect.text_literal(value) if isinstance(value, str) else dialect.double_literal(value)

    def probability(index: int) -> Sql:
        return lookup(lambda node: dialect.double_literal(node.probabilities[index]))

    outputs = {
        "medtree_prediction": lookup(prediction),
        "medtree_status": per_group(lambda tree: status(tree, tree.root), "'no_tree'"),
    } | {f"medtree_p_{name}": probability(index) for index, name in enumerate(forest.classes)}
    return render(
        "score/select", dialect, relation=relation, leaf=per_group(lambda tree: leaf(tree, tree.root)), outputs=outputs
    )


def _case(whens: list[tuple[Sql, str]], otherwise: str, subject: str = "") -> str:
    if not whens:
        return otherwise
    lines = [f"WHEN {condition} THEN {result}" for condition, result in whens]
    return f"CASE{subject}\n" + "\n".join([*lines, f"ELSE {otherwise}"]) + "\nEND"
