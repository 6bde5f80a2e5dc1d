"""Slow, plain versions of the searches, working on rows. They share no code with the product."""

import itertools
import math

import numpy as np
import pandas as pd
from scipy import special, stats


def random_table(seed, rows=150, missing=0.0, classes=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "days": rng.integers(1, 9, rows).astype(float),
            "level": rng.lognormal(size=rows).round(int(rng.integers(1, 6))),
            "ward": rng.choice(list("abcde"), rows, p=[0.35, 0.3, 0.2, 0.12, 0.03]),
        }
    )
    frame["echo"] = (np.log(frame["level"] + 0.1) + rng.normal(size=rows)).round(3)
    frame["unit"] = np.where(rng.random(rows) < 0.7, np.where(frame["days"] > 4, "x", "y"), "z")
    signal = (
        0.3 * frame["days"] + np.minimum(frame["level"], 3) + frame["ward"].isin(["b", "d"]) + rng.normal(size=rows)
    )
    for name in frame:
        frame[name] = frame[name].mask(rng.random(rows) < missing * (name != "unit"))
    target = pd.qcut(signal, classes, labels=False).map("c{}".format) if classes else signal
    return frame.assign(y=target, w=rng.uniform(0.5, 2, rows), part=rng.permutation(rows) % 3, id=range(rows))


# Each sums something else: the classes, and the options.
VARIED = {
    "means": (0, {"by": "part"}),
    "weights": (0, {"weight": "w"}),
    "classes": (3, {"weight": "w", "by": "part"}),
    "chaid": (0, {"algorithm": "chaid", "min_samples_split": 20}),
    "id3": (3, {"algorithm": "id3"}),
}


def varied(kind, seed, missing):
    """A table whose combinations repeat, and the options of a fit."""
    classes, options = VARIED[kind]
    table = random_table(seed, 600, missing, classes).round({"echo": 0, "level": 0})
    shared = {"target": "y", "features": FEATURES, "key": "id", "max_depth": 3, "cv": 3, "min_samples_leaf": 5}
    return table, shared | options


def measured_table(seed, rows, classes=0):
    """Eight continuous predictors, half of which say nothing, and codes so rare that some folds lack them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 8)).round(9)
    ward = rng.choice(list("abcdefgh"), rows, p=[0.47, 0.47, *[0.01] * 6])
    signal = np.sign(x[:, :4]) @ [1, 0.8, 0.6, 0.5] + 1.5 * (ward > "a") + rng.normal(0, 0.3, rows)
    target = np.char.add("c", pd.qcut(signal, classes, labels=False).astype(str)) if classes else signal
    frame = pd.DataFrame(x).add_prefix("x").assign(ward=ward, site=np.arange(rows) % 2)
    return frame.assign(y=target, w=rng.uniform(0.5, 2, rows), id=range(rows))


FEATURES = ["days", "level", "ward", "echo", "unit"]


def is_number(column):
    return column.dtype.kind in "if"


def impurity(y, w, criterion):
    if criterion == "squared_error":
        return (w * (y - np.average(y, weights=w)) ** 2).sum()
    shares = np.array([w[y == name].sum() for name in set(y)]) / w.sum()
    return w.sum() * (1 - (shares**2).sum() if criterion == "gini" else -(shares * np.log(shares)).sum())


def gain(y, w, left, criterion):
    if criterion == "twoing":
        sides = [w[left].sum(), w[~left].sum()]
        gaps = [abs(w[left & (y == c)].sum() / sides[0] - w[~left & (y == c)].sum() / sides[1]) for c in set(y)]
        return w.sum() * (sides[0] / w.sum()) * (sides[1] / w.sum()) / 4 * sum(gaps) ** 2
    return impurity(y, w, criterion) - sum(impurity(y[side], w[side], criterion) for side in (left, ~left))


def divisions(column):
    """Every two-way split of values that are all present, as (threshold or levels, mask)."""
    values, x = sorted(set(column)), column.to_numpy()
    if is_number(column):
        return [((a + b) / 2, x <= a) for a, b in itertools.pairwise(values)]
    subsets = (s for size in range(1, len(values)) for s in itertools.combinations(values[:-1], size))
    return [(subset, np.isin(x, subset)) for subset in subsets]


def best_gain(rows, feature, criterion, leaf_rows):
    rows = rows.dropna(subset=feature)
    y, w = rows["y"].to_numpy(), rows["w"].to_numpy()
    allowed = [left for _, left in divisions(rows[feature]) if leaf_rows <= left.sum() <= len(left) - leaf_rows]
    return max((gain(y, w, left, criterion) for left in allowed), default=None)


def branch_of(split, value):
    if pd.isna(value):
        return split.null_branch
    if split.levels:
        return next((branch for branch, levels in enumerate(split.levels) if value in levels), None)
    return split.bands[sum(value >= cut for cut in split.cuts)]


def nodes_with_rows(tree, rows, node=None):
    node = node or tree.root
    yield node, rows
    if node.children:
        splits = [node.split, *(surrogate.split for surrogate in node.surrogates)]
        tried = zip(*([branch_of(split, value) for value in rows[split.feature]] for split in splits), strict=True)
        branches = np.array([next((b for b in found if b is not None), node.default) for found in tried])
        for branch, child in enumerate(node.children):
            yield from nodes_with_rows(tree, rows[branches == branch], tree.node(child))


def surrogates(rows, split):
    """(feature, agreement, threshold), best first."""
    side = np.array([branch_of(split, value) for value in rows[split.feature]], float)
    placed, w, found = ~np.isnan(side), rows["w"].to_numpy(), []
    for feature in FEATURES:
        present = rows[feature].notna().to_numpy()
        left, right = (w[present] * (side[present] == branch) for branch in (0, 1))
        column, options = rows[feature][present], []
        if is_number(column):
            for threshold, below in divisions(column):
                if min(placed[present][below].sum(), placed[present][~below].sum()) >= 2:
                    agreed = max(left[below].sum() + right[~below].sum(), right[below].sum() + left[~below].sum())
                    options.append((round(agreed / w[placed].sum(), 10), -threshold))
        else:
            agreed = sum(max(left[column == level].sum(), right[column == level].sum()) for level in set(column))
            options.append((round(agreed / w[placed].sum(), 10), math.nan))
        majority = max(w[side == 0].sum(), w[side == 1].sum()) / w[placed].sum()
        if feature != split.feature and options and max(options)[0] > majority + 1e-9:
            found.append((feature, max(options)[0], -max(options)[1]))
    return sorted(found, key=lambda item: -item[1])


def weakest_link_sequence(tree):
    """(leaves, alpha, deviance) from the largest subtree down, cutting one weakest link at a time."""
    cut, alpha, sequence = set(), 0.0, {}

    def leaves(node):
        return (
            [node] if not node.children or node.id in cut else [x for c in node.children for x in leaves(tree.node(c))]
        )

    def strengths(node):
        if len(below := leaves(node)) > 1:
            yield (node.deviance - sum(leaf.deviance for leaf in below)) / (len(below) - 1), node.id
            for child in node.children:
                yield from strengths(tree.node(child))

    while True:
        sequence[alpha] = (len(leaves(tree.root)), alpha, sum(leaf.deviance for leaf in leaves(tree.root)))
        if not (links := list(strengths(tree.root))):
            return list(sequence.values())
        strength, weakest = min(links)
        alpha = alpha if strength <= alpha * (1 + 1e-8) + 1e-9 else strength
        cut.add(weakest)


def information_gain(rows, feature):
    y, w, column = rows["y"].to_numpy(), np.ones(len(rows)), rows[feature]
    if is_number(column):
        partitions = [np.where(column.isna(), 2, column < cut) for cut, _ in divisions(column.dropna())]
        partitions = partitions or [column.isna().to_numpy()]
    else:
        partitions = [column.fillna("").to_numpy()]
    remaining = min(sum(impurity(y[p == v], w[p == v], "entropy") for v in set(p)) for p in partitions)
    return (impurity(y, w, "entropy") - remaining) / len(y) / math.log(2)


def p_value(groups):
    if groups[0].dtype.kind == "f":
        return stats.f_oneway(*groups).pvalue
    table = np.array([[(group == name).sum() for name in set(np.concatenate(groups))] for group in groups])
    return stats.chi2_contingency(table, correction=False).pvalue


def chaid(column, y, exhaustive):
    """The merged groups of a column with at most ten values, and their adjusted p."""
    ordered, values = is_number(column), sorted(set(column.dropna()))
    has_null = column.isna().any()

    def p_of(groups):
        return p_value([y[column.isin(group) | (column.isna() & (None in group))].to_numpy() for group in groups])

    def merged(groups, i, j):
        return [group + groups[j] if at == i else group for at, group in enumerate(groups) if at != j]

    stages = [[[value] for value in values + [None] * bool(has_null and not ordered)]]
    while len(groups := stages[-1]) > 2:
        pairs = [(i, j) for i, j in itertools.combinations(range(len(groups)), 2) if not ordered or j == i + 1]
        i, j = max(pairs, key=lambda pair: round(p_of([groups[at] for at in pair]) ** 0.01, 11))
        if not exhaustive and p_of([groups[i], groups[j]]) <= 0.05:
            break
        stages.append(merged(groups, i, j))
    groups = min(reversed(stages), key=p_of) if exhaustive else stages[-1]
    if has_null and ordered:
        alike = max(range(len(groups)), key=lambda at: p_of([groups[at], [None]]))
        groups = min(merged([*groups, [None]], alike, len(groups)), [*groups, [None]], key=p_of)
    levels, r = len(values) + int(has_null), len(groups)
    if exhaustive:
        multiplier = levels * (levels - 1 if ordered else levels**2 - 1) / 2
    elif not ordered:
        multiplier = special.stirling2(levels, r, exact=True)
    else:
        floating = math.comb(levels - 2, r - 2) + r * math.comb(levels - 2, r - 1)
        multiplier = floating if has_null else math.comb(levels - 1, r - 1)
    return groups, p_of(groups) * multiplier
