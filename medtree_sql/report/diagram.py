"""A tree in plain HTML, so that the browser wraps long conditions in any script.

A small tree spreads from left to right. One that would leave its boxes too narrow is drawn as an indented outline.
"""

from dataclasses import replace
from html import escape

from markupsafe import Markup

from medtree_sql.config import Language
from medtree_sql.payments.words import disease_name
from medtree_sql.report.columns import amount, is_blank
from medtree_sql.report.markup import fill
from medtree_sql.report.words import say
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Tree
from medtree_sql.tree.rules import Wording, branch_condition

_PAGE_WIDTH, _WIDEST_COLUMN = 1040, 230
_SPREADS_UP_TO = {"levels": 6, "leaves": 20, "codes": 3}
_LEVELS_SHOWN = 6
_SHADES, _HUES = 5, 8
_TREES_IN_A_NOTEBOOK = 10


def trees_html(forest: Forest, lang: Language = "en") -> str:
    """The first few trees with their own styles, to place inside another page such as a notebook."""
    wording, shown = Wording(forest, lang), forest.trees[:_TREES_IN_A_NOTEBOOK]
    trees = [(disease_name(wording, tree.group) if forest.by else "", diagram(forest, tree, lang)) for tree in shown]
    return str(fill("trees", lang, trees=trees, more=len(forest.trees) - len(shown)))


def diagram(forest: Forest, tree: Tree, language: Language) -> Markup:
    wording = Wording(forest, language, _LEVELS_SHOWN)
    walked = list(tree.walk())
    values = sorted(node.value for node, _ in walked if tree.is_leaf(node))

    def colour(node: Node) -> str:
        if forest.classes:
            return f"h{int(node.value) % _HUES}"
        return f"s{int((node.value - values[0]) / ((values[-1] - values[0]) or 1) * (_SHADES - 0.01))}"

    def drawn(node: Node, condition: str) -> str:
        figures = f"<small>{say('cases', language, n=node.n)} · <b>{escape(_outcome(wording, node))}</b></small>"
        if tree.is_leaf(node):
            return f'<li><div class="leaf {colour(node)}"><em>{node.id}</em>{escape(condition)}{figures}</div></li>'
        branches = [(_branch(wording, node, i), kid) for i, kid in enumerate(tree.children(node))]
        below = "".join(drawn(child, text) for text, child in branches)
        return f"<li><div>{escape(condition)}{figures}</div><ul>{below}</ul></li>"

    levels = 1 + max(len(path) for _, path in walked)
    codes = max((len(named) for node in tree.inner_nodes() if node.split for named in node.split.levels), default=0)
    size = {"levels": levels, "leaves": len(values), "codes": codes if levels > 3 else 0}
    layout = "spread" if all(size[name] <= most for name, most in _SPREADS_UP_TO.items()) else "outline"
    style = f"--column:{min(_WIDEST_COLUMN, _PAGE_WIDTH // levels)}px"
    return Markup(f'<div class="medtree {layout}" style="{style}"><ul>{drawn(tree.root, wording.rule(()))}</ul></div>')


def _branch(wording: Wording, node: Node, branch: int) -> str:
    """A box has no room for a long threshold. The table of rules gives every digit."""
    condition = branch_condition(node, branch)
    if wording.forest.feature(condition.feature).type == "real" and condition.levels is None:
        low, high = (edge if abs(edge) >= 1e5 else float(f"{edge:.6g}") for edge in (condition.low, condition.high))
        condition = replace(condition, low=low, high=high) if low < high else condition
    return wording.condition(condition)


def _outcome(wording: Wording, node: Node) -> str:
    value = wording.forest.prediction(node)
    if not isinstance(value, str):
        return say("withheld", wording.language) if is_blank(value) else amount(value)
    name = wording.level(wording.forest.target.name, value)
    return f"{name} {node.class_weights[int(node.value)] / node.weight:.0%}" if node.weight else name
