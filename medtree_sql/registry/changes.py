"""What changed between two models. Leaves are numbered anew by each fit, so groups are matched by their rules."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import pandas as pd

from medtree_sql.config import label
from medtree_sql.registry.priced import PricedGroup, priced_groups
from medtree_sql.registry.records import as_json
from medtree_sql.tree.cleaning_rules import Term
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.rules import merged_conditions, natural_order

End = tuple[str | None, int]  # a tree's group, and a leaf


def rule_keys(forest: Forest) -> dict[End, Hashable]:
    """Equal for two groups with the same conditions, in whatever order their trees asked them."""
    return {
        (tree.group, node.id): (tree.group, tree.is_leaf(node), frozenset(merged_conditions(path)))
        for tree in forest.trees
        for node, path in tree.walk()
    }


def price(group: PricedGroup) -> float | str | None:
    """The standard; without standards, the prediction."""
    return next((v for v in (group.standard, group.prediction, group.predicted_class) if v is not None), None)


def changed_settings(old: Forest, new: Forest) -> pd.DataFrame:
    first, second = _settings(old), _settings(new)
    rows = [(name, first.get(name), second.get(name)) for name in first | second if first.get(name) != second.get(name)]
    return pd.DataFrame(rows, columns=["setting", "old", "new"])


def changed_groups(old: Forest, new: Forest) -> pd.DataFrame:
    """Every group of either model, as added, removed, repriced or same."""
    columns_as, codes_as = old.column_labels | new.column_labels, old.value_labels | new.value_labels
    first, second = (_by_rule(replace(each, column_labels=columns_as, value_labels=codes_as)) for each in (old, new))
    rows = []
    for key in first | second:
        before, after = first.get(key), second.get(key)
        either = after or first[key]
        if before and after:
            same = _equal(price(before), price(after)) and _equal(before.upper_limit, after.upper_limit)
            change = "same" if same else "repriced"
        else:
            change = "added" if after else "removed"
        pairs = zip(_figures(before), _figures(after), strict=True)
        rows.append((either.group_value, change, either.rule, *(value for pair in pairs for value in pair)))
    rows.sort(key=lambda row: natural_order(row[0] or ""))
    figures = ("leaf", "n", "standard" if old.study or new.study else "prediction", "limit")
    columns = [f"{side}_{figure}" for figure in figures for side in ("old", "new")]
    table = pd.DataFrame(rows, columns=["group", "change", "rule", *columns])
    table = table.astype(dict.fromkeys(columns[:4], "Int64") | dict.fromkeys(columns[6:], float))
    unused = [*([] if old.by or new.by else ["group"]), *([] if old.study or new.study else columns[6:])]
    return table.drop(columns=unused)


def rerouted(old: Forest, new: Forest) -> bool:
    """Whether a split that both models share now places a NULL or an unseen code otherwise."""

    def routes(forest: Forest) -> dict[Hashable, Any]:
        keys = rule_keys(forest)
        return {
            (keys[tree.group, node.id], node.split): (node.default, [other.split for other in node.surrogates])
            for tree in forest.trees
            for node in tree.inner_nodes()
        }

    first, second = routes(old), routes(new)
    return any(first[key] != second[key] for key in first.keys() & second.keys())


def _by_rule(forest: Forest) -> dict[Hashable, PricedGroup]:
    keys = rule_keys(forest)
    return {keys[group.group_value, group.leaf]: group for group in priced_groups(forest)}


def _figures(group: PricedGroup | None) -> tuple[Any, ...]:
    return (group.leaf, group.n, price(group), group.upper_limit) if group else (None,) * 4


def _equal(first: Any, second: Any) -> bool:
    both_numbers = isinstance(first, float) and isinstance(second, float)
    return math.isclose(first, second, rel_tol=1e-10) if both_numbers else bool(first == second)


def _settings(forest: Forest) -> dict[str, str]:
    settings: dict[str, Any] = {
        "source": forest.origin.source,
        "table": forest.origin.table,
        "rows_used": forest.rows_used,
    }
    settings |= forest.options | {"features": [feature.name for feature in forest.features]}
    if study := forest.study:
        settings |= {"standard": study.standard_rule, "limit_rule": study.limit_rule, "limit_k": study.limit_k}
        settings["min_cases"] = study.min_cases
    for rule in forest.cleaning:
        settings[f"cleaning: {rule.kind} {rule.name}"] = _spelt(rule.test)
    return {name: value if isinstance(value, str) else as_json(value) for name, value in settings.items()}


def _spelt(term: Term) -> str:
    if term.column:
        return " ".join([term.column.name, *([] if term.op == "value" else [term.op, *term.levels])])
    args = [f"({_spelt(arg)})" if arg.args else _spelt(arg) for arg in term.args]
    return f"NOT {args[0]}" if term.op == "NOT" else f" {term.op} ".join(args) or label(term.number)
