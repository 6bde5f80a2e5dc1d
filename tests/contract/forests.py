"""Random models with every kind of split, and a row-by-row reading of them to check the SQL against."""

from bisect import bisect_right
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from medtree_sql.columns import Column
from medtree_sql.config import label
from medtree_sql.tree.forest import Feature, Forest, Origin
from medtree_sql.tree.nodes import Node, Split, Subtree, Surrogate, Tree
from tests.contract.tables import LEVELS

EPOCH = datetime(1970, 1, 1)
FEATURES = (
    Feature("x", "real", False),
    Feature("order", "integer", False),
    Feature("入院日期", "date", False),
    Feature("Ward %s", "text", True),
    Feature("many", "text", True),
    Feature("grade", "integer", True),
    Feature("flag", "boolean", True),
)
VALUES = {
    "x": [at / 10 for at in range(-20, 20)],
    "order": list(range(12)),
    "入院日期": [datetime(2024, 1, 1) + timedelta(hours=12 * at) for at in range(12)],
    "Ward %s": LEVELS,
    "many": [f"c{at}" for at in range(150)],
    "grade": [-1, 2, 10, 33],
    "flag": [True, False],
}


def random_forest(seed, groups=None, depth=4, classes=(), chain=False):
    """`chain` grows one long path. Some splits are multiway, some take NULL, and some nodes have no default."""
    random = np.random.default_rng(seed)
    trees = tuple(_tree(random, group, depth, len(classes), chain) for group in groups or [None])
    return Forest(
        {"target": "y"},
        Origin("duckdb", "synthetic", "claims", "2024-01-01", "0"),
        "classification" if classes else "regression",
        Column("y", "text" if classes else "real"),
        FEATURES,
        trees,
        Column("disease", "text") if groups else None,
        tuple(classes),
    )


def random_rows(seed, rows, groups=()):
    random = np.random.default_rng(seed)
    columns = {"id": range(rows)}
    for name, values in (VALUES | {"disease": [*groups, "unknown"]}).items():
        drawn = [values[at] for at in random.integers(len(values), size=rows)]
        columns[name] = pd.Series(drawn, dtype=object).mask(random.random(rows) < 0.15, None)
    return pd.DataFrame(columns)


def expected(forest, frame):
    """Each row's leaf, prediction and status."""
    trees = {tree.group: tree for tree in forest.trees}
    results = []
    for row in frame.to_dict("records"):
        if not (tree := trees.get(row["disease"] if forest.by else None)):
            results.append((None, None, "no_tree"))
            continue
        node, status = tree.root, "ok"
        while node.children:
            branches = [_branch(split, row) for split in (node.split, *(other.split for other in node.surrogates))]
            status = "fallback" if branches[0] is None else status
            branch = next((branch for branch in branches if branch is not None), node.default)
            if branch is None:
                break
            node = tree.node(node.children[branch])
        results.append((node.id, forest.prediction(node), status))
    return results


def found(result):
    columns = result[["medtree_leaf", "medtree_prediction", "medtree_status"]].astype(object)
    return list(columns.where(columns.notna(), None).itertuples(index=False, name=None))


def _branch(split, row):
    value = row[split.feature]
    if pd.isna(value):
        return split.null_branch
    if split.levels:
        return next((at for at, levels in enumerate(split.levels) if label(value) in levels), None)
    return split.bands[bisect_right(split.cuts, _number(value))]


def _number(value):
    return (value - EPOCH).total_seconds() if isinstance(value, datetime) else float(value)


def _split(random, ways, lopsided=None):
    feature = FEATURES[random.integers(2 if lopsided is not None else len(FEATURES) - (ways > 2))]
    values = VALUES[feature.name]
    null_branch = int(random.integers(ways)) if random.random() < 0.2 else None
    if lopsided is not None:
        # Most rows go on down the long path.
        return Split(feature.name, (_number(values[random.integers(2)]),), (1 - lopsided, lopsided))
    if feature.categorical:
        named = [label(values[at]) for at in random.permutation(len(values))]
        named = named[: max(ways, int(len(named) * random.choice([0.03, 0.8, 1])))]
        return Split(feature.name, levels=tuple(tuple(named[at::ways]) for at in range(ways)), null_branch=null_branch)
    cuts = sorted(_number(values[at]) for at in random.choice(len(values), ways - 1, replace=False))
    return Split(feature.name, tuple(cuts), tuple(random.permutation(ways).tolist()), null_branch=null_branch)


def _tree(random, group, depth, classes, chain):
    nodes, depths = [], [0]
    for id, level in enumerate(depths, 1):
        shares = tuple(random.dirichlet(np.ones(classes)).tolist()) if classes else ()
        value = float(np.argmax(shares)) if classes else random.normal() * 1000
        fields = {"class_weights": shares, "probabilities": shares}
        if level < depth and (chain or random.random() < 0.9):
            ways = 2 if chain else int(random.choice([2, 2, 2, 3]))
            onward = int(random.integers(2)) if chain else None
            stand_ins = [Surrogate(_split(random, 2), 0.8, 0.5) for _ in range(random.integers(3) * (ways == 2))]
            fields |= {
                "children": tuple(range(len(depths) + 1, len(depths) + 1 + ways)),
                "split": _split(random, ways, onward),
                "surrogates": tuple(stand_ins),
                "default": onward if chain else None if random.random() < 0.2 else int(random.integers(ways)),
            }
            depths += [level + 1 if not chain or at == onward else depth for at in range(ways)]
        nodes.append(Node(id, 10, 10.0, value, 1.0, **fields))
    return Tree(group, tuple(nodes), (Subtree(1, 0.0, 1.0, 0.0),))
