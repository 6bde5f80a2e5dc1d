"""A model's tables, as DataFrames."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple
from typing import Any

import pandas as pd

from medtree_sql.columns import ColumnType
from medtree_sql.config import Language
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Tree
from medtree_sql.tree.rules import Wording, confidence_of


def typed_level(level: str, type: ColumnType) -> Any:
    """A class or group in its column's own type."""
    if type == "boolean":
        return level == "true"
    return int(level) if type == "integer" else float(level) if type == "real" else level


def per_tree(forest: Forest, columns: Sequence[str], rows: Callable[[Tree], Iterable[Sequence[Any]]]) -> pd.DataFrame:
    """Each tree's rows in one table, led by `group` if the model has groups."""
    if forest.by is None:
        return pd.DataFrame(list(rows(forest.trees[0])), columns=list(columns))
    grouped = [(typed_level(str(tree.group), forest.by.type), *row) for tree in forest.trees for row in rows(tree)]
    return pd.DataFrame(grouped, columns=["group", *columns])


def leaves(forest: Forest, language: Language = "en") -> pd.DataFrame:
    wording = Wording(forest, language)
    if forest.classes:
        details = ["support", "confidence", *(f"p_{name}" for name in forest.classes)]
    else:
        details = ["share", *(["mean_log", "sd_log"] if forest.fit_options.log else ["mean", "sd"])]

    def rows(tree: Tree) -> Iterable[Sequence[Any]]:
        for node, path in tree.walk():
            if not tree.is_leaf(node):
                continue
            prediction = forest.prediction(node)
            if isinstance(prediction, str):
                prediction = typed_level(prediction, forest.target.type)
                confidence = confidence_of(node)
                figures = (math.nan if confidence is None else confidence, *node.probabilities)
            elif math.isnan(prediction):
                figures = (math.nan, math.nan)
            else:
                variance = node.deviance / node.weight * node.n / (node.n - 1) if node.n > 1 else math.nan
                figures = (node.value, math.sqrt(variance))
            yield node.id, wording.rule(path), node.n, prediction, node.weight / tree.root.weight, *figures

    return per_tree(forest, ["leaf", "rule", "n", "prediction", *details], rows)


def pruning_table(forest: Forest) -> pd.DataFrame:
    def rows(tree: Tree) -> Iterable[Sequence[Any]]:
        chosen = tree.subtree
        return [(*astuple(row), row is chosen) for row in tree.subtrees]

    validated = ["cv_risk", "cv_se", "cv_accuracy"]
    table = per_tree(forest, ["n_leaves", "alpha", "risk", "risk_se", *validated, "chosen"], rows)
    return table.astype(dict.fromkeys(validated, float)).drop(columns=[] if forest.classes else ["cv_accuracy"])


def importance(forest: Forest) -> pd.DataFrame:
    def rows(tree: Tree) -> Iterable[Sequence[Any]]:
        totals = dict.fromkeys((feature.name for feature in forest.features), 0.0) | tree.importance()
        largest = max(totals.values()) or 1.0
        return [(name, total, 100 * total / largest) for name, total in sorted(totals.items(), key=lambda x: -x[1])]

    return per_tree(forest, ["feature", "importance", "percent"], rows)


def splits(forest: Forest) -> pd.DataFrame:
    family = forest.fit_options.family

    def rows(tree: Tree) -> Iterable[Sequence[Any]]:
        for node in sorted(tree.inner_nodes(), key=lambda node: node.id):
            assert node.split
            shares = [weight / node.weight for weight in node.class_weights if weight]
            entropy = -sum(share * math.log2(share) for share in shares)
            for feature, score, detail, exact in node.scores:
                more = {"id3": (entropy, entropy - detail, detail), "chaid": (detail, 10**-score if score > 0 else 1.0)}
                yield node.id, feature, score, feature == node.split.feature, *more.get(family, ()), exact

    details = {"id3": ["node_entropy", "entropy", "gain"], "chaid": ["statistic", "p_adjusted"]}.get(family, [])
    return per_tree(forest, ["node", "feature", "score", "chosen", *details, "exact"], rows)
