"""The notes that reading, fitting and auditing leave, in English and Chinese.

A model stores its notes in English. Each is made from a template here, by which it is recognised and translated later.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

_NOTES = {
    "unusable": (
        "Left out, as they are not numbers, text, dates or booleans: {names}.",
        "以下字段不是数值、文本、日期或布尔值，未使用：{names}。",
    ),
    "identifiers": ("Left out, as they look like identifiers: {names}.", "以下字段疑似编号，未使用：{names}。"),
    "restating": (
        "These predictors nearly restate {target}: {names}. Unless they are known beforehand, "
        "leave them out with exclude.",
        "以下变量与 {target} 几乎等同：{names}。若事先无法得知，请用 --exclude 排除。",
    ),
    "maybe codes": (
        "Treated as numbers, though they may be codes: {names}. If so, use categorical.",
        "以下字段按数值处理，但可能是编码：{names}。若是编码，请用 --categorical 指明。",
    ),
    "one fold": (
        "All rows fall in one fold{of}, so no split could be validated. Use a key that varies.",
        "所有记录都落在同一折{of}，无法交叉验证。请改用取值各不相同的 --key。",
    ),
    "only root, classes": (
        "Pruning left only the root{of}: no split lowered the cross-validated error by enough. "
        "If one class is rare, priors=equal or costs will weigh it more. prune=none shows the splits that were found.",
        "剪枝后只剩根节点{of}：没有一种划分能明显降低交叉验证误差。"
        "若某一类别很少，可用 --priors equal 或 --costs 加大其权重。--prune none 可显示已找到的划分。",
    ),
    "only root": (
        "Pruning left only the root{of}: no split lowered the cross-validated error by enough. "
        "prune=none shows the splits that were found.",
        "剪枝后只剩根节点{of}：没有一种划分能明显降低交叉验证误差。--prune none 可显示已找到的划分。",
    ),
    "no first split": (
        "{name} could not make the first split{of}: one side would have too few cases.",
        "第一层无法按 {name} 划分{of}：其中一侧例数过少。",
    ),
    "no standards": (
        "The groups changed, so this model has no standards or limits. Run standards with max_leaves.",
        "分组已改变，本模型不再含支付标准和上限。请加 --max-leaves 重新运行 standards。",
    ),
    # Reading a file
    "encoding": (
        "Read {file} as {encoding}. If its text looks wrong, set --encoding.",
        "已按 {encoding} 编码读取 {file}。若出现乱码，请用 --encoding 指定。",
    ),
    "sheet": (
        "Read the sheet {sheet} of {file}, not {others}. Set --sheet to change.",
        "已读取 {file} 的工作表 {sheet}，未读取 {others}。可用 --sheet 更改。",
    ),
    "header": (
        "Took {place} of {file} as the header, and skipped the text above it, which starts {text}.",
        "以 {file} 的{place}为表头，已跳过其上方以 {text} 开头的文字。",
    ),
    "merged": (
        "In {file}, the text of merged cells was repeated down {rows} rows.",
        "{file} 中合并单元格的文字已向下填充 {rows} 行。",
    ),
    "skipped": ("Skipped {place} of {file} as {what}: {text}.", "已跳过 {file} 的{place}（{what}）：{text}。"),
    "stray quotes": (
        "In {file}, a quoted cell on {place} runs over several lines and seems to hold other rows. "
        "If it does, remove the stray quotes.",
        "{file} 的{place}有一个带引号的单元格跨越多行，似乎包含了其他记录。若是如此，请删去多余的引号。",
    ),
    "unnamed": (
        "Column {number} of {file} has no name, and is called {name}.",
        "{file} 的第 {number} 列没有列名，已命名为 {name}。",
    ),
    "named twice": (
        "Column {number} of {file} repeats the name {text}, and is called {name}.",
        "{file} 的第 {number} 列与 {text} 重名，已命名为 {name}。",
    ),
    "spaces kept": (
        "In {name}, {levels} kept the spaces written inside quotes, and so stayed apart from the same text without "
        "them. Remove the spaces if they are one level.",
        "{name} 中的 {levels} 保留了引号内的空格，与不带空格的写法分开处理。若是同一取值，请删去空格。",
    ),
    "letter case": (
        "In {name}, some levels differ only in letter case, and are kept apart: {levels}. "
        "Correct them if they are one level.",
        "{name} 中有些取值仅大小写不同，已分开处理：{levels}。若是同一取值，请统一写法。",
    ),
    "long codes": (
        "The column {name} is read as codes, since {text} would lose digits as a number.",
        "{name} 列按编码读取，因为 {text} 作为数值会丢失位数。",
    ),
    "mixed codes": (
        "The column {name} is read as codes, since {cells} cells hold text like {text}.",
        "{name} 列按编码读取，因为有 {cells} 个单元格是 {text} 这样的文字。",
    ),
    "percentages": (
        "The column {name} holds percentages, which are read as fractions: 85% is 0.85.",
        "{name} 列是百分数，已按小数读取：85% 即 0.85。",
    ),
    "rounded code": (
        "The column {name} holds {text}, which may be a long code that Excel rounded.",
        "{name} 列中的 {text} 可能是被 Excel 舍入的长编码。",
    ),
    "serial date": (
        "The column {name} is read as numbers, though {text} may be a date that lost its format in Excel.",
        "{name} 列按数值读取，但 {text} 可能是在 Excel 中丢失了格式的日期。",
    ),
    "missing marks": (
        "The column {name} has {text} or the like, read as missing, in {cells} of its cells.",
        "{name} 列有 {cells} 个单元格是 {text} 之类的标记，已按缺失处理。",
    ),
    # Auditing
    "void": (
        "The trees split on {name}, so each {name} is measured against its own prices, which voids this comparison. "
        "Set the standards without it to compare by it.",
        "分组用到了 {name}，各 {name} 都在与自己的标准比较，因此本比较无效。请去掉该因素重新制定标准。",
    ),
    "withheld": (
        "An empty amount is withheld: it is a sum over 1 or 2 claims, or would give one away. "
        "The option show_small shows it.",
        "留空的金额仅涉及 1 至 2 例，或可据以推算出这类金额，故不予显示。加 --show-small 可显示。",
    ),
    "not fraud": (
        "A claim over its limit is one to review, not proof of fraud.",
        "超过上限只说明需要审核，并不证明存在违规。",
    ),
    # Why rows are left out
    "left out": ("Left out {rows}: {reason}.", "未纳入 {rows} 例：{reason}。"),
    "no predictor": ("every predictor is NULL", "所有预测变量均缺失"),
    "no weight": ("the weight {name} is zero or NULL", "权重 {name} 为零或缺失"),
    "no logarithm": ("{name} is zero or negative, so it has no logarithm", "{name} 为零或负数，无法取对数"),
    "null": ("{name} is NULL", "{name} 缺失"),
    "excluded": ("excluded by the cleaning rules", "被数据清洗规则剔除"),
    "no tree": ("no tree for their group", "所属病种没有决策树"),
    "no target": ("target missing", "目标值缺失"),
    "no positive target": ("target missing, zero or negative", "目标值缺失、为零或为负"),
    "mean withheld": ("their group's mean is withheld", "所属组的均值不予显示"),
    # Parts of the above
    "of": (" for {names}", "（{names}）"),
    "and more": ("{place} and {count} more", "{place}及另外 {count} 行"),
    "header again": ("a repeat of the header", "重复的表头"),
    "remark": ("a remark below the table", "表格下方的说明"),
    "totals": ("a row of totals", "合计行"),
    "row": ("row {number}", "第 {number} 行"),
    "line": ("line {number}", "第 {number} 行"),
}
_PARTS = ("of", "place", "reason", "what")  # the fields that hold another template's text; the rest hold the user's
_LONGEST = 2000  # which bounds the matching of an edited model's notes


def note(kind: str, **values: Any) -> str:
    return _NOTES[kind][0].format(**values)


def left_out_notes(rows_by_reason: Mapping[str, int]) -> list[str]:
    return [note("left out", rows=f"{rows:,}", reason=reason) for reason, rows in rows_by_reason.items()]


def is_note(text: str, kind: str) -> bool:
    return bool(_pattern(kind).fullmatch(text))


def translated(text: str, language: str) -> str:
    """A note in the reader's language, or as it is if it has no template."""
    for kind, (_, chinese) in _NOTES.items() if language == "zh" and len(text) <= _LONGEST else ():
        if found := _pattern(kind).fullmatch(text):
            values = found.groupdict()
            return chinese.format(
                **values | {part: translated(values[part], "zh") for part in _PARTS if part in values}
            )
    return text


@cache
def _pattern(kind: str) -> re.Pattern[str]:
    pieces = re.split(r"\{(\w+)\}", _NOTES[kind][0])
    fields = pieces[1::2]
    groups = [f"(?P={name})" if name in fields[:i] else f"(?P<{name}>.*?)" for i, name in enumerate(fields)]
    return re.compile("".join(re.escape(text) + group for text, group in zip(pieces[::2], [*groups, ""], strict=True)))
