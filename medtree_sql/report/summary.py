"""What the page and the workbook both open with."""

from typing import Any

import pandas as pd

from medtree_sql.config import Language
from medtree_sql.report.columns import heading
from medtree_sql.report.words import say
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.rules import Wording


def headline_figures(forest: Forest, language: Language) -> list[tuple[str, str, Any]]:
    """Each figure's name, the column whose format it takes, and its value."""
    trees = say("diseases" if forest.study else "trees", language)
    figures: list[tuple[str, str, Any]] = [(trees, "n", len(forest.trees))] if forest.by else []
    figures += [
        (heading("groups", language), "n", sum(len(tree.leaves()) for tree in forest.trees)),
        (say("kept", language), "n", forest.rows_used),
        (say("left out", language), "n", sum(forest.left_out.values())),
    ]
    if forest.study:
        totals = forest.study.totals
        figures += [
            (say("mean payment", language), "mean", totals.mean),
            (heading("riv", language), "riv", totals.riv),
            (
                heading("share_over", language),
                "share_over",
                totals.n_over / totals.n_limited if totals.n_limited else None,
            ),
            (heading("excess", language), "excess", totals.excess),
        ]
    return [figure for figure in figures if figure[2] is not None]


def ledger_rows(forest: Forest, exclusions: pd.DataFrame, language: Language) -> list[dict[Any, Any]]:
    """The exclusions, then the kept cases and the whole table. The whole's money would tell a withheld line's."""
    assert forest.study
    kept = forest.study.totals
    rows: list[dict[Any, Any]] = exclusions.rename(columns={"n": "rows"}).to_dict("records")
    money = float("nan") if kept.mean is None else kept.mean * kept.n
    rows.append({"reason": say("kept", language), "rows": kept.n, "amount": money})
    whole = {name: sum(row[name] for row in rows) for name in ("rows", "amount")}
    return [*rows, {"reason": say("all rows", language), **whole}]


def screening_rows(forest: Forest, language: Language) -> list[dict[str, Any]]:
    assert forest.study
    return [
        {
            "feature": Wording(forest).column(candidate.name),
            "importance": candidate.percent / 100,
            "decision": say("is kept" if candidate.kept else "is dropped", language),
        }
        for candidate in forest.study.candidates
    ]
