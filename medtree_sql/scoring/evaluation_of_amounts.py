"""The errors of a model that predicts an amount."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from medtree_sql.db.source import Source
from medtree_sql.errors import MedtreeError
from medtree_sql.scoring.evaluation_result import NO_LOG, NO_TARGET, REASONS, WITHHELD, Evaluation, nothing_to_evaluate
from medtree_sql.scoring.moments import Moments, pooled
from medtree_sql.scoring.numbering import GROUP, ends, numbered, read_column
from medtree_sql.sql.render import Sql, render
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.study import FEWEST_IN_A_CELL, FEWEST_IN_A_SUM


class _Errors(NamedTuple):
    """Of some rows in one leaf."""

    actual: Moments
    logs: Moments
    predicted: float
    squares: float
    log_squares: float
    distance: float
    n_over: int | None
    fallback: bool


def evaluate_amounts(forest: Forest, source: Source) -> Evaluation:
    target = source.table.column(forest.target.name)
    if not target.is_number:
        raise MedtreeError(f"The column {target.name!r} holds {target.type} here, not numbers. Check the table.")
    session, leaves, log = source.session, ends(forest), forest.fit_options.log
    means = [float(forest.prediction(node)) for _, node in leaves]
    caps = [forest.study.groups[tree.group, node.id].limit if forest.study else None for tree, node in leaves]
    figures = {"mean": means, "mean_log": [node.value for _, node in leaves], "cap": caps}
    arrays = {name: np.array(values, dtype=float) for name, values in figures.items()}
    groups = session.upload({"g": np.arange(len(leaves), dtype=np.int32), **arrays})
    query = render(
        "evaluate/errors",
        session.dialect,
        scored=numbered(forest, source, ["medtree_status"]),
        group=GROUP,
        target=read_column(source, target.name),
        groups=groups,
        log=log,
        log_x=session.dialect.ln(Sql("s.x")),
    )
    rows = session.rows(query)
    session.drop(groups)

    left_out: Counter[str] = Counter()
    by_leaf: dict[int, list[_Errors]] = defaultdict(list)
    for g, status, usable, n, *sums, n_over in rows:
        if status in REASONS or not usable:
            left_out[REASONS.get(status, NO_LOG if log else NO_TARGET)] += int(n)
        elif math.isnan(means[g]):
            left_out[WITHHELD] += int(n)
        else:
            e, ee, distance, logs, log_squares = map(float, sums)
            if not math.isfinite(ee):
                raise MedtreeError(f"The column {target.name!r} holds an infinite value. Leave it out with where.")
            actual = Moments.about(means[g], int(n), e, ee)
            in_logs = Moments.about(leaves[g][1].value, int(n), logs, log_squares)
            over = None if caps[g] is None else int(n_over)
            by_leaf[g].append(_Errors(actual, in_logs, means[g], ee, log_squares, distance, over, status == "fallback"))
    if not by_leaf:
        raise nothing_to_evaluate(source.table.name, left_out)

    by_tree: dict[str | None, list[_Errors]] = defaultdict(list)
    points = []
    for g, parts in sorted(by_leaf.items()):
        (tree, node), actual = leaves[g], pooled(part.actual for part in parts)
        by_tree[tree.group] += parts
        if actual.n >= FEWEST_IN_A_CELL:
            points.append((tree.group, node.id, actual.n, means[g], actual.mean))
    per_tree = [{"group": group} | _metrics(forest, log, parts, FEWEST_IN_A_SUM) for group, parts in by_tree.items()]
    return Evaluation(
        source.table.name,
        _metrics(forest, log, [part for parts in by_tree.values() for part in parts], FEWEST_IN_A_SUM),
        dict(sorted(left_out.items())),
        groups=pd.DataFrame(per_tree) if forest.by else None,
        leaves=pd.DataFrame(points, columns=["group", "leaf", "n", "predicted", "actual"]),
    )


def _metrics(forest: Forest, log: bool, parts: Sequence[_Errors], fewest: int) -> dict[str, Any]:
    actual = pooled(part.actual for part in parts)
    squares = math.fsum(part.squares for part in parts)
    bias = math.fsum(part.actual.n * (part.predicted - part.actual.mean) for part in parts) / actual.n
    errors = {
        "rmse": math.sqrt(squares / actual.n),
        "mae": math.fsum(part.distance for part in parts) / actual.n,
        "bias": bias if abs(bias) > 1e-12 * abs(actual.mean) else 0.0,
        "riv": _riv(squares, actual),
    }
    if log:
        log_squares = math.fsum(part.log_squares for part in parts)
        errors["rmse_log"] = math.sqrt(log_squares / actual.n)
        errors["riv_log"] = _riv(log_squares, pooled(part.logs for part in parts))
    # The error of one or two rows would tell their amounts.
    metrics: dict[str, Any] = {"n": actual.n} | (errors if actual.n >= fewest else dict.fromkeys(errors))
    if forest.study:
        limited = sum(part.actual.n for part in parts if part.n_over is not None)
        metrics["share_over"] = sum(part.n_over or 0 for part in parts) / limited if limited else None
    return metrics | {"n_fallback": sum(part.actual.n for part in parts if part.fallback)}


def _riv(error_squares: float, actual: Moments) -> float | None:
    """None if the amounts differ by no more than rounding could."""
    return 1 - error_squares / actual.squares if actual.squares > 1e-12 * error_squares else None
