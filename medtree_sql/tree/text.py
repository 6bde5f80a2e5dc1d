"""Trees and IF-THEN rules as plain text."""

import math
from collections.abc import Iterator

from medtree_sql.config import Language
from medtree_sql.notes import translated
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Tree
from medtree_sql.tree.rules import Wording, branch_condition, confidence_of

_WORDS = {
    "en": {
        "title": "{algorithm} {task} of {target}{by}: {rows:,} cases",
        "regression": "regression",
        "classification": "classification",
        "by": " by {by}",
        "left out": "Left out {rows:,}: {reason}",
        "withheld": "withheld",
        "node": "n={n:,}, {prediction}",
        "rule": "IF {rule} THEN {target} = {prediction}",
        "strength": " (support {support:.1%}, confidence {confidence:.1%})",
        "size": " (support {support:.1%})",
    },
    "zh": {
        "title": "{algorithm} {task}，目标 {target}{by}：{rows:,} 例",
        "regression": "回归树",
        "classification": "分类树",
        "by": "，按 {by} 分别建树",
        "left out": "未纳入 {rows:,} 例：{reason}",
        "withheld": "不予显示",
        "Rules": "规则",
        "Pruning (all rows: --part pruning)": "剪枝（全部行见 --part pruning）",
        "Importance": "重要性",
        "Predictors at the root": "根节点处的各预测变量",
        "Standards": "支付标准",
        "node": "{n:,} 例，{prediction}",
        "rule": "如果 {rule} 则 {target} = {prediction}",
        "strength": "（支持度 {support:.1%}，置信度 {confidence:.1%}）",
        "size": "（支持度 {support:.1%}）",
    },
}
_LEVELS_SHOWN = 8


def heading(english: str, language: Language) -> str:
    return _WORDS[language].get(english, english)


def headline(forest: Forest, language: Language = "en") -> list[str]:
    """What was fitted, and which rows were left out."""
    words, wording, options = _WORDS[language], Wording(forest, language), forest.fit_options
    target = wording.column(forest.target.name)
    title = words["title"].format(
        algorithm=options.algorithm.upper(),
        task=words[forest.task],
        target=f"ln({target})" if options.log else target,
        by=words["by"].format(by=wording.column(forest.by.name)) if forest.by else "",
        rows=forest.rows_used,
    )
    return [
        title,
        *(
            words["left out"].format(rows=n, reason=translated(reason, language))
            for reason, n in forest.left_out.items()
        ),
    ]


def describe(forest: Forest, language: Language = "en") -> str:
    wording = Wording(forest, language, _LEVELS_SHOWN)
    lines = headline(forest, language)
    for tree in forest.trees:
        lines += ["", *group_heading(wording, tree), *_drawn(wording, tree, tree.root, wording.rule(()), "", "")]
    return "\n".join(lines)


def if_then_rules(forest: Forest, language: Language = "en") -> str:
    words, wording = _WORDS[language], Wording(forest, language)
    lines = []
    for tree in forest.trees:
        lines += group_heading(wording, tree)
        for node, path in tree.walk():
            if tree.is_leaf(node):
                rule = words["rule"].format(
                    rule=wording.rule(path), target=wording.column(forest.target.name), prediction=_said(wording, node)
                )
                confidence = confidence_of(node)
                strength = words["size" if confidence is None else "strength"]
                share = node.weight / tree.root.weight
                lines.append(f"[{node.id}] {rule}{strength.format(support=share, confidence=confidence)}")
    return "\n".join(lines)


def group_heading(wording: Wording, tree: Tree) -> list[str]:
    by = wording.forest.by
    return [f"{wording.column(by.name)} = {wording.level(by.name, str(tree.group))}"] if by else []


def _drawn(wording: Wording, tree: Tree, node: Node, condition: str, lead: str, indent: str) -> Iterator[str]:
    confidence = confidence_of(node)
    prediction = _said(wording, node) + ("" if confidence is None else f" ({confidence:.0%})")
    figures = _WORDS[wording.language]["node"].format(n=node.n, prediction=prediction)
    yield f"{lead}[{node.id}] {condition}: {figures}" + (" *" if tree.is_leaf(node) else "")
    children = tree.children(node)
    for branch, child in enumerate(children):
        twig, stem = ("└─ ", "   ") if child is children[-1] else ("├─ ", "│  ")
        text = wording.condition(branch_condition(node, branch))
        yield from _drawn(wording, tree, child, text, indent + twig, indent + stem)


def _said(wording: Wording, node: Node) -> str:
    value = wording.forest.prediction(node)
    if isinstance(value, str):
        return wording.level(wording.forest.target.name, value)
    if math.isnan(value):
        return _WORDS[wording.language]["withheld"]
    return f"{value:,.2f}" if abs(value) >= 100 else f"{value:.4g}"
