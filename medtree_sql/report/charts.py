"""The charts of one tree."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from medtree_sql.config import Language
from medtree_sql.report.columns import amount, heading, spelt
from medtree_sql.report.plot import Plot, Point, categories, scale
from medtree_sql.report.words import say
from medtree_sql.tree.nodes import Tree
from medtree_sql.tree.study import FEWEST_IN_A_CELL, Group

_QUARTILE = 0.6745


class Figure(NamedTuple):
    title: str
    body: Markup
    key: str = ""
    columns: int = 1  # of the three across the page


def pruning_curve(tree: Tree, language: Language) -> Figure | None:
    rows = tree.subtrees
    if len(rows) < 2:
        return None
    tested = [(row.n_leaves, row.cv_risk, row.cv_se or 0.0) for row in rows if row.cv_risk is not None]
    spans = [(leaves, risk - se, risk + se) for leaves, risk, se in tested]
    sizes = [row.n_leaves for row in rows]
    x = scale(sizes, language, heading("groups", language), log=max(sizes) > 20, whole=True)
    y = scale([*(row.risk for row in rows), *(edge for span in spans for edge in span[1:])], language)
    plot = Plot(say("pruning", language), x, y)
    plot.line([(row.n_leaves, row.risk) for row in rows], "muted")
    if tested:
        _, least, se = min(tested, key=lambda row: row[1])
        plot.spans(spans, "spread")
        plot.line([row[:2] for row in tested], "main")
        plot.line([(x.low, least + se), (x.high, least + se)], "guide one-se")
    if chosen := tree.subtree:
        plot.circle((chosen.n_leaves, chosen.risk if chosen.cv_risk is None else chosen.cv_risk), 5, "ring")
    key = say("pruning key" if tested else "pruning key, unvalidated", language)
    if chosen and chosen.cv_risk is not None:
        risks = {"risk": chosen.risk, "se": chosen.risk_se, "cv_risk": chosen.cv_risk, "cv_se": chosen.cv_se}
        key = say("risks", language, **{name: spelt("risk", value) for name, value in risks.items()}) + key
    return Figure(say("pruning", language), plot.svg(), key)


def qq_plot(quantiles: Sequence[Point], language: Language, *, log: bool) -> Figure | None:
    if not quantiles:
        return None
    points = [(score, math.log(payment) if log else payment) for score, payment in quantiles]
    x = scale((score for score, _ in points), language, say("normal score", language))
    y = scale((value for _, value in points), language)
    title = say("qq log" if log else "qq", language)
    plot = Plot(title, x, y)
    # The line through the points nearest the quartiles, as far as it stays in view.
    (x1, y1), (x2, y2) = (min(points, key=lambda p: abs(p[0] - z)) for z in (-_QUARTILE, _QUARTILE))
    if y2 > y1 and x2 > x1:
        slope = (y2 - y1) / (x2 - x1)
        reach = max(x.low, x1 + (y.low - y1) / slope), min(x.high, x1 + (y.high - y1) / slope)
        plot.line([(at, y1 + slope * (at - x1)) for at in reach], "muted")
    plot.dots(points, "main")
    return Figure(title, plot.svg(), say("qq key", language))


def box_plots(groups: Sequence[Group], language: Language) -> Figure | None:
    boxes = [
        (index, group, group.p25, group.median, group.p75)
        for index, group in enumerate(groups)
        if group.n >= FEWEST_IN_A_CELL and group.p25 and group.median and group.p75
    ]
    if not boxes:
        return None
    marks = [(low, high, group.standard, group.limit, *(group.whiskers or ())) for _, group, low, _, high in boxes]
    columns = 2 if len(groups) <= 24 else 3
    x = categories([str(group.leaf) for group in groups], heading("leaf", language), math.ceil(len(groups) / 42))
    y = scale((value for values in marks for value in values if value), language, log=True)
    plot = Plot(say("boxes", language), x, y, 354 * columns - 14)
    half = min(18.0, plot.step * 0.32)
    plot.spans([(index, *group.whiskers) for index, group, *_ in boxes if group.whiskers], "whisker")
    limits, standards, size = [], [], min(3.5, half)
    for index, group, low, median, high in boxes:
        centre = plot.across(index)
        left, wide = f"{centre - half:.1f}", f"{2 * half:.1f}"
        outline = f"M{left} {plot.up(low):.1f}h{wide}V{plot.up(high):.1f}h-{wide}zM{left} {plot.up(median):.1f}h{wide}"
        plot.path(outline, "box", f"{group.leaf}: {amount(low)} · {amount(median)} · {amount(high)}")
        if group.limit:
            limits.append(f"M{left} {plot.up(group.limit):.1f}h{wide}")
        if group.standard:
            top = plot.up(group.standard) - size
            standards.append(
                f"M{centre:.1f} {top:.1f}l{size:.1f} {size:.1f}-{size:.1f} {size:.1f}-{size:.1f}-{size:.1f}z"
            )
    plot.path("".join(limits), "limit")
    plot.path("".join(standards), "mark")
    key = say("boxes key", language)
    return Figure(say("boxes", language), plot.svg(), key + say("log scale", language) * y.log, columns)
