"""The confusion matrix of a model that predicts a class, and what follows from it."""

from collections import Counter, defaultdict
from typing import Any

import pandas as pd

from medtree_sql import limits
from medtree_sql.db.levels import level_of
from medtree_sql.db.source import Source
from medtree_sql.errors import MedtreeError, listed
from medtree_sql.scoring.evaluation_result import NO_TARGET, REASONS, Evaluation, nothing_to_evaluate
from medtree_sql.scoring.numbering import GROUP, numbered, read_column
from medtree_sql.sql.render import render
from medtree_sql.tree.forest import Forest

Confusion = Counter[tuple[str, str]]  # rows by actual and predicted class
_MOST_CELLS = 2_000_000


def evaluate_classes(forest: Forest, source: Source) -> Evaluation:
    session, target, width = source.session, source.table.column(forest.target.name), len(forest.classes)
    trees = {tree.group: index for index, tree in enumerate(forest.trees)}
    scored = numbered(
        forest, source, ["medtree_status"], lambda tree, node: float(trees[tree.group] * width + node.value)
    )
    actual_class = read_column(source, target.name, as_code=True)
    query = render(
        "evaluate/confusion", session.dialect, scored=scored, group=GROUP, target=actual_class, most=_MOST_CELLS
    )
    rows = session.rows(query)

    left_out: Counter[str] = Counter()
    fallbacks: Counter[int] = Counter()
    by_tree: dict[int, Confusion] = defaultdict(Counter)
    for g, status, actual, n in rows:
        if status in REASONS or actual is None:
            left_out[REASONS.get(status, NO_TARGET)] += int(n)
        else:
            tree, predicted = divmod(int(g), width)
            by_tree[tree][level_of(actual, target), forest.classes[predicted]] += int(n)
            fallbacks[tree] += int(n) * (status == "fallback")
    if not by_tree:
        raise nothing_to_evaluate(source.table.name, left_out)
    whole: Confusion = Counter()
    for counts in by_tree.values():
        whole.update(counts)
    found = {actual for actual, _ in whole}
    if len(rows) == _MOST_CELLS or len(found) > 2 * limits.MAX_CLASSES or found.isdisjoint(forest.classes):
        raise MedtreeError(
            f"The column {target.name!r} here does not hold the model's classes ({listed(forest.classes)}). "
            "Check the table, and how it spells them."
        )

    classes = [*forest.classes, *sorted(found - set(forest.classes))]
    matrix = [[whole[actual, predicted] for predicted in forest.classes] for actual in classes]
    costs = forest.fit_options.costs or {}
    per_tree = [
        {"group": forest.trees[tree].group} | _metrics(counts, costs, fallbacks[tree])
        for tree, counts in sorted(by_tree.items())
    ]
    return Evaluation(
        source.table.name,
        _metrics(whole, costs, fallbacks.total()),
        dict(sorted(left_out.items())),
        groups=pd.DataFrame(per_tree) if forest.by else None,
        classes=_per_class(whole, classes),
        confusion=pd.DataFrame(matrix, pd.Index(classes, name="actual"), pd.Index(forest.classes, name="predicted")),
    )


def _margins(counts: Confusion) -> tuple[Counter[str], Counter[str]]:
    actuals: Counter[str] = Counter()
    predictions: Counter[str] = Counter()
    for (actual, predicted), n in counts.items():
        actuals[actual] += n
        predictions[predicted] += n
    return actuals, predictions


def _metrics(counts: Confusion, costs: dict[str, dict[str, float]], fallbacks: int) -> dict[str, Any]:
    (actuals, predictions), n = _margins(counts), counts.total()
    right = sum(counts[name, name] for name in actuals)
    by_chance = sum(actuals[name] * predictions[name] for name in actuals)
    cost = sum(rows * costs.get(true, {}).get(said, true != said) for (true, said), rows in counts.items())
    return {
        "n": n,
        "accuracy": right / n,
        "kappa": (right * n - by_chance) / (n * n - by_chance) if by_chance < n * n else None,
        "cost": cost / n,
        "n_fallback": fallbacks,
    }


def _per_class(counts: Confusion, classes: list[str]) -> pd.DataFrame:
    actuals, predictions = _margins(counts)

    def row(name: str) -> tuple[Any, ...]:
        right, true, said = counts[name, name], actuals[name], predictions[name]
        ratios = ((right, said), (right, true), (2 * right, true + said))
        return name, true, said, *(part / whole if whole else float("nan") for part, whole in ratios)

    return pd.DataFrame(map(row, classes), columns=["class", "n", "n_predicted", "precision", "recall", "f1"])
