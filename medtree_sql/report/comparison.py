"""The page of a comparison of algorithms."""

from dataclasses import replace
from typing import Any

import pandas as pd
from markupsafe import Markup

from medtree_sql.config import Language
from medtree_sql.report.columns import heading, is_blank, spelt
from medtree_sql.report.markup import fill, table
from medtree_sql.report.plot import Plot, scale
from medtree_sql.report.words import say


def comparison_page(curve: pd.DataFrame, differences: pd.DataFrame, metric: str, lang: Language = "en") -> str:
    """`metric` is accuracy, as a share of 1, or mse. Rows whose size is not a number are listed but not drawn."""

    def number(value: float) -> str:
        return f"{value:.2%}" if metric == "accuracy" and not is_blank(value) else spelt("score", value)

    def rows(frame: pd.DataFrame, name: str) -> list[dict[Any, Any]]:
        records = [
            row | {"size": say("all sizes", lang)} if row["size"] == "all" else row for row in frame.to_dict("records")
        ]
        return [row | {name: number(row["mean"]), "interval": " … ".join(map(number, _ends(row)))} for row in records]

    algorithms = list(dict.fromkeys(curve["algorithm"]))
    paired = ("size", "algorithm", "baseline", "difference", "interval", "p_value")
    return str(
        fill(
            "comparison",
            lang,
            title=say("comparison", lang),
            metric=say(metric, lang),
            algorithms=algorithms,
            plot=_curve(curve, algorithms, metric, lang),
            means=table(("size", "algorithm", "runs", "estimate", "interval"), rows(curve, "estimate"), lang),
            differences=not differences.empty and table(paired, rows(differences, "difference"), lang),
        )
    )


def _ends(row: dict[Any, Any]) -> list[float]:
    return [end for end in (row["ci_low"], row["ci_high"]) if not is_blank(end)]


def _curve(curve: pd.DataFrame, algorithms: list[str], metric: str, language: Language) -> Markup:
    drawn = curve.assign(size=pd.to_numeric(curve["size"], errors="coerce")).dropna(subset=["size", "mean"])
    rows = drawn.sort_values("size").to_dict("records")
    x = scale(drawn["size"], language, heading("size", language), whole=True)
    y = scale((value for row in rows for value in (row["mean"], *_ends(row))), language)
    if metric == "accuracy":
        y = replace(y, ticks=[(at, f"{100 * at:.4g}%") for at, _ in y.ticks])
    plot = Plot(say("curve", language), x, y, 1048, 380, left=52)
    for index, algorithm in enumerate(algorithms):
        own = [row for row in rows if row["algorithm"] == algorithm]
        bounded = [row for row in own if len(_ends(row)) == 2]
        if bounded:
            edge = [(row["size"], row["ci_low"]) for row in bounded]
            plot.line(edge + [(row["size"], row["ci_high"]) for row in reversed(bounded)], f"band c{index}")
        points = [(row["size"], row["mean"]) for row in own]
        plot.line(points, f"series c{index}")
        plot.dots(points, f"series c{index}")
    return plot.svg()
