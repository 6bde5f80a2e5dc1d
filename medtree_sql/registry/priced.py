"""What a model says of each of its groups."""

from typing import NamedTuple

from medtree_sql.db.source import Source
from medtree_sql.scoring.outputs import leaf_outputs
from medtree_sql.sql.conditions import Conditions
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Path, Tree
from medtree_sql.tree.rules import Condition, Wording
from medtree_sql.tree.study import Group


class PricedGroup(NamedTuple):
    """A row of medtree_groups."""

    tree: int
    leaf: int
    group_value: str | None
    rule: str
    n: int
    prediction: float | None
    predicted_class: str | None
    probability: float | None
    standard: float | None
    upper_limit: float | None
    weight: float | None


def priced_groups(forest: Forest) -> list[PricedGroup]:
    """Every node at which a row can end: the leaves, and ID3's nodes that keep rows with a new code."""
    wording = Wording(forest, forest.language)
    predict = leaf_outputs(forest)["medtree_prediction"]

    def priced(number: int, tree: Tree, node: Node, path: Path) -> PricedGroup:
        rule, said, is_leaf = wording.rule(path), predict(tree, node), tree.is_leaf(node)
        if node.split and not is_leaf:
            rule += f" ({wording.condition(Condition(node.split.feature, levels=frozenset()))})"
        study = forest.study.groups[tree.group, node.id] if forest.study and is_leaf else Group(node.id, 0)
        return PricedGroup(
            tree=number,
            leaf=node.id,
            group_value=tree.group,
            rule=rule,
            n=node.n if is_leaf else 0,
            prediction=None if isinstance(said, str) else said,
            predicted_class=said if isinstance(said, str) else None,
            probability=node.probabilities[int(node.value)] if forest.classes else None,
            standard=study.standard,
            upper_limit=study.limit,
            weight=study.weight,
        )

    return [
        priced(number, tree, node, path)
        for number, tree in enumerate(forest.trees, 1)
        for node, path in tree.walk()
        if tree.is_leaf(node) or node.default is None
    ]


def group_value(forest: Forest, source: Source, alias: str = "t") -> Sql:
    """A row's `by` column as text, spelt as in medtree_groups."""
    dialect = source.session.dialect
    if forest.by is None:
        return dialect.text(Sql("NULL"))
    by = source.table.column(forest.by.name)
    column = Sql(f"{alias}.{dialect.ident(by.name)}")
    if {by.type, forest.by.type} <= {"text", "integer"}:
        return dialect.text(column)
    conditions = Conditions(dialect, {}, lambda _: column)
    levels = [str(tree.group) for tree in forest.trees]
    whens = (f"WHEN {conditions.among(forest.by, [level])} THEN {dialect.text_literal(level)}" for level in levels)
    return dialect.text(Sql(f"CASE {' '.join(whens)} END"))
