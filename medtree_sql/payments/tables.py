"""A study's tables, as DataFrames. An empty cell is undefined, or withheld for privacy."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from medtree_sql.config import Language
from medtree_sql.errors import MedtreeError
from medtree_sql.payments.words import cell_name, disease_name, flags_text, reason, totals_remark
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Tree
from medtree_sql.tree.rules import Wording
from medtree_sql.tree.study import Disease, Study

_TEXT = ("group", "group_name", "rule", "flags", "reason", "factor", "level")
_COUNTS = ("leaf", "n", "groups", "flagged")


def study_of(forest: Forest) -> Study:
    if forest.study is None:
        raise MedtreeError("This model has no standards or limits. Make one with `medtree standards`.")
    return forest.study


def cross_validated_riv(tree: Tree) -> float | None:
    """On the fitted scale, from the held-out folds. None for a tree of one group, or one shaped by hand."""
    row, root = tree.subtree, tree.subtrees[0]
    if row is None or row.cv_risk is None or row.n_leaves == 1 or root.n_leaves != 1 or not root.risk:
        return None
    return 1 - row.cv_risk / root.risk


def standards_table(forest: Forest, language: Language = "en", most_levels: int | None = None) -> pd.DataFrame:
    study, wording = study_of(forest), Wording(forest, language, most_levels)

    def rows() -> Iterator[dict[str, Any]]:
        for tree, disease in zip(forest.trees, study.diseases, strict=True):
            paths = {node.id: path for node, path in tree.walk()}
            for group in disease.groups:
                yield {
                    "group": _code(disease),
                    "leaf": group.leaf,
                    "rule": wording.rule(paths[group.leaf]),
                    "n": group.n,
                    "share": group.n / disease.totals.n,
                    **{name: getattr(group, name) for name in ("mean_log", "sd_log", "mean", "sd", "median", "p25")},
                    **{name: getattr(group, name) for name in ("p75", "cv", "weight", "limit", "n_over", "excess")},
                    "standard": group.standard,
                    "mean_within_limit": group.mean_within_limit,
                    "share_over": None if group.n_over is None else group.n_over / group.n,
                    "flags": flags_text(study, disease.totals.n, group, language),
                    "group_name": disease_name(wording, disease.group),
                }

    return _frame(list(rows())).astype({"n_over": "Int64"})


def diseases_table(forest: Forest, language: Language = "en") -> pd.DataFrame:
    study, wording = study_of(forest), Wording(forest, language)

    def row(tree: Tree, disease: Disease) -> dict[str, Any]:
        totals = disease.totals
        return {
            "group": _code(disease),
            "group_name": disease_name(wording, disease.group),
            "n": totals.n,
            "groups": len(disease.groups),
            "mean": totals.mean,
            "riv": totals.riv,
            "riv_log": totals.riv_log,
            "riv_log_cv": cross_validated_riv(tree),
            "kruskal_h": disease.kruskal_h,
            "kruskal_p": disease.kruskal_p,
            "n_over": totals.n_over if totals.n_limited else None,
            "share_over": totals.n_over / totals.n_limited if totals.n_limited else None,
            "excess": totals.excess,
            "flagged": sum(group.needs_review for group in disease.groups),
            "flags": totals_remark(study, totals, language),
        }

    return _frame([row(*each) for each in zip(forest.trees, study.diseases, strict=True)]).astype({"n_over": "Int64"})


def exclusions_table(forest: Forest, language: Language = "en") -> pd.DataFrame:
    lines = study_of(forest).ledger
    rows = [(reason(line, language, forest.column_labels), line.n, line.amount) for line in lines]
    return pd.DataFrame(rows, columns=["reason", "n", "amount"]).astype({"amount": float})


def factors_table(forest: Forest, language: Language = "en") -> pd.DataFrame:
    wording, rows = Wording(forest, language), []
    for disease in study_of(forest).diseases:
        names = _code(disease), disease_name(wording, disease.group)
        for factor, cells in disease.factors.items():
            money = sum(cell.amount for cell in cells)
            for cell in cells:
                shares = cell.n / disease.totals.n, cell.amount / money
                level = cell_name(wording, factor, cell)
                rows.append((*names, wording.column(factor), level, cell.n, *shares, cell.amount / cell.n))
    return pd.DataFrame(rows, columns=["group", "group_name", "factor", "level", "n", "share", "money_share", "mean"])


def _code(disease: Disease) -> str:
    return "all" if disease.group is None else disease.group


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    return frame.astype({name: float for name in frame if name not in (*_TEXT, *_COUNTS)})
