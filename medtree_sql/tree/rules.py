"""A leaf's rule in words, with the conditions on each predictor merged."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from medtree_sql.config import Language, label
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Path

_WORDS = {
    "en": {
        "all": "all cases",
        "and": " and ",
        "among": "{name} in ({levels})",
        "comma": ", ",
        "more": "… {count} more",
        "missing": "{name} is missing",
        "present": "{name} is not missing",
        "or missing": "({condition} or missing)",
        "rest": "{name} is missing or new",
    },
    "zh": {
        "all": "全部病例",
        "and": " 且 ",
        "among": "{name} 属于（{levels}）",
        "comma": "、",
        "more": "…另 {count} 项",
        "missing": "{name} 缺失",
        "present": "{name} 未缺失",
        "or missing": "（{condition} 或缺失）",
        "rest": "{name} 缺失或为新值",
    },
}


@dataclass(frozen=True)
class Condition:
    """The values of one predictor that lead somewhere: low <= x < high, or some levels."""

    feature: str
    low: float = -math.inf
    high: float = math.inf
    levels: frozenset[str] | None = None
    null: bool = False

    def __and__(self, other: Condition) -> Condition:
        levels = None if self.levels is None or other.levels is None else self.levels & other.levels
        low, high = max(self.low, other.low), min(self.high, other.high)
        return Condition(self.feature, low, high, levels, self.null and other.null)


def branch_condition(node: Node, branch: int) -> Condition:
    split = node.split
    assert split
    null = split.null_branch == branch
    if split.levels:
        return Condition(split.feature, levels=frozenset(split.levels[branch]), null=null)
    edges = (-math.inf, *split.cuts, math.inf)
    bands = [band for band, goes in enumerate(split.bands) if goes == branch]
    low, high = (edges[bands[0]], edges[bands[-1] + 1]) if bands else (math.inf, -math.inf)
    return Condition(split.feature, low, high, null=null)


def merged_conditions(path: Path) -> list[Condition]:
    merged: dict[str, Condition] = {}
    for node, branch in path:
        condition = branch_condition(node, branch)
        earlier = merged.get(condition.feature)
        merged[condition.feature] = earlier & condition if earlier else condition
    return list(merged.values())


def confidence_of(node: Node) -> float | None:
    """The share of a node's cases that have its class."""
    return node.class_weights[int(node.value)] / node.weight if node.class_weights and node.weight else None


def natural_order(text: str) -> tuple[list[tuple[int, str]], str]:
    """Sorts 9 before 10, and D2 before D10."""
    parts = re.split(r"([0-9]+)", text)
    return [(len(part.lstrip("0")), part.lstrip("0")) if i % 2 else (0, part) for i, part in enumerate(parts)], text


@dataclass(frozen=True)
class Wording:
    """Words conditions in one language, with the model's display names."""

    forest: Forest
    language: Language = "en"
    most_levels: int | None = None  # longer lists are cut short

    def column(self, name: str) -> str:
        return self.forest.column_labels.get(name, name)

    def level(self, column: str, level: str) -> str:
        return self.forest.value_labels.get(column, {}).get(level, level)

    def rule(self, path: Path) -> str:
        words = _WORDS[self.language]
        return words["and"].join(map(self.condition, merged_conditions(path))) or words["all"]

    def condition(self, condition: Condition) -> str:
        words, name = _WORDS[self.language], self.column(condition.feature)
        if condition.levels == frozenset() or condition.low >= condition.high:
            return words["missing" if condition.null else "rest"].format(name=name)
        text = self._levels(condition, name) if condition.levels else self._band(condition, name)
        return words["or missing"].format(condition=text) if condition.null else text

    def _levels(self, condition: Condition, name: str) -> str:
        words = _WORDS[self.language]
        levels = sorted(condition.levels or (), key=natural_order)
        shown = [_unmistakable(self.level(condition.feature, level)) for level in levels[: self.most_levels]]
        if len(levels) == 1:
            return f"{name} = {shown[0]}"
        if len(shown) < len(levels):
            shown.append(words["more"].format(count=len(levels) - len(shown)))
        return words["among"].format(name=name, levels=words["comma"].join(shown))

    def _band(self, condition: Condition, name: str) -> str:
        if math.isinf(condition.low) and math.isinf(condition.high):
            return _WORDS[self.language]["present"].format(name=name)
        if self.forest.study and condition.feature in self.forest.study.zero_or_one:
            held = [flag for flag in (0, 1) if condition.low <= flag < condition.high]
            if len(held) == 1:
                return f"{name} = {self.level(condition.feature, str(held[0]))}"
        if self.forest.study and self.forest.feature(condition.feature).type == "integer":
            return _whole_band(name, condition)
        is_date = self.forest.feature(condition.feature).type == "date"
        (low, low_is_past), (high, high_is_past) = (_spelt_cut(cut, is_date) for cut in (condition.low, condition.high))
        under = f"{name} {'<=' if high_is_past else '<'} {high}"
        if math.isinf(condition.low):
            return under
        if math.isinf(condition.high):
            return f"{name} {'>' if low_is_past else '>='} {low}"
        return f"{low} {'<' if low_is_past else '<='} {under}"


def _spelt_cut(cut: float, is_date: bool) -> tuple[str, bool]:
    """A cut without a midpoint's binary noise, and whether it lies just past the number shown.

    x < 0.15000000000000002 is x <= 0.15 for every x of up to 15 digits.
    """
    if math.isinf(cut):
        return "", False
    if is_date:
        return spelt_date(cut), False
    short = float(f"{cut:.13g}")
    return (label(short), cut > short) if abs(cut - short) <= 2 * math.ulp(cut) else (label(cut), False)


def _whole_band(name: str, condition: Condition) -> str:
    """A published tariff says "at most 10 days" rather than "under 10.5", which for whole numbers is the same."""
    if math.isinf(condition.high):
        return f"{name} >= {math.ceil(condition.low)}"
    last = math.ceil(condition.high) - 1
    if math.isinf(condition.low):
        return f"{name} <= {last}"
    first = math.ceil(condition.low)
    return f"{name} = {first}" if first == last else f"{first} <= {name} <= {last}"


def spelt_date(seconds: float) -> str:
    return str(datetime(1970, 1, 1) + timedelta(seconds=seconds)).removesuffix(" 00:00:00")


def _unmistakable(level: str) -> str:
    """Quote a level that would blend into the list around it."""
    return f'"{level}"' if not level or level != level.strip() or "," in level or "、" in level else level
