"""An evaluation's part of the report."""

import math

import pandas as pd
from markupsafe import Markup
from rich.cells import cell_len, set_cell_size

from medtree_sql.config import Language
from medtree_sql.notes import left_out_notes, translated
from medtree_sql.payments.words import disease_name
from medtree_sql.report.charts import Figure
from medtree_sql.report.columns import amount, heading, spelt
from medtree_sql.report.markup import fill, table
from medtree_sql.report.plot import Plot, categories, scale
from medtree_sql.report.words import say
from medtree_sql.scoring.evaluation_result import Evaluation
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.rules import Wording

_MOST_CIRCLES = 2000
_WIDTH, _HEIGHT = 520, 360


def evaluation_section(forest: Forest, evaluation: Evaluation, language: Language) -> Markup:
    wording, metrics = Wording(forest, language), evaluation.metrics
    figure, tables, matrix = None, [], None
    if evaluation.confusion is not None and evaluation.classes is not None:
        names = [wording.level(forest.target.name, name) for name in evaluation.confusion.index]
        counts = evaluation.confusion.to_numpy().tolist()
        figure, matrix = _classes_plot(names, counts, language), list(zip(names, counts, strict=True))
        rows = evaluation.classes.assign(**{"class": names}).to_dict("records")
        tables.append((say("per class", language), table(list(evaluation.classes), rows, language)))
    elif evaluation.leaves is not None and not evaluation.leaves.empty:
        figure = _amounts_plot(wording, evaluation.leaves.nlargest(_MOST_CIRCLES, "n"))
    by_tree = None
    if evaluation.groups is not None:
        groups = [row | {"tree": disease_name(wording, row["group"])} for row in evaluation.groups.to_dict("records")]
        by_tree = table(["tree", *metrics], groups, language)
    tiles = [
        (heading(name, language), spelt(name, value))
        for name, value in metrics.items()
        if value or name != "n_fallback"
    ]
    parts = {"figure": figure, "tables": tables, "matrix": matrix, "by_tree": by_tree}
    left_out = [translated(line, language) for line in left_out_notes(evaluation.left_out)]
    return fill("evaluation", language, table=evaluation.table, left_out=left_out, tiles=tiles, **parts)


def _amounts_plot(wording: Wording, leaves: pd.DataFrame) -> Figure:
    language, values = wording.language, [*leaves["predicted"], *leaves["actual"]]
    x, y = (scale(values, language, say(side, language), log=True) for side in ("actual", "predicted"))
    plot = Plot(say("against", language), x, y, _WIDTH, _HEIGHT)
    plot.line([(x.low, x.low), (x.high, x.high)], "muted")
    largest = leaves["n"].max()
    for row in leaves.to_dict("records"):
        name = f"{disease_name(wording, row['group'])}, {row['leaf']}"
        tip = f"{name}: {amount(row['predicted'])} / {amount(row['actual'])}, {say('cases', language, n=row['n'])}"
        plot.circle((row["actual"], row["predicted"]), 2 + 10 * math.sqrt(row["n"] / largest), "right", tip)
    return Figure(say("against", language), plot.svg(), say("against key", language))


def _classes_plot(names: list[str], counts: list[list[int]], language: Language) -> Figure:
    def cut(cells: int) -> list[str]:
        return [name if cell_len(name) <= cells else set_cell_size(name, cells - 1).rstrip() + "…" for name in names]

    every, predicted = math.ceil(len(names) / 20), len(counts[0])
    x = categories(cut(max(3, 62 * every // len(names))), say("actual", language), every)
    y = categories(cut(16)[:predicted], say("predicted", language), every)
    plot = Plot(say("against", language), x, y, _WIDTH, _HEIGHT, left=14 + 6 * max(map(cell_len, cut(16))))
    largest, room = max(map(max, counts)), min(plot.step, 310 / predicted, 90) * 0.48
    for actual, row in enumerate(counts):
        for said, n in enumerate(row):
            if n:
                tip = f"{names[actual]} → {names[said]}: {n:,}"
                radius = max(1.5, room * math.sqrt(n / largest))
                plot.circle((actual, said), radius, "right" if actual == said else "wrong", tip)
                if len(names) <= 8:
                    plot.text((actual, said), f"{n:,}")
    return Figure(say("against", language), plot.svg(), say("classes key", language))
