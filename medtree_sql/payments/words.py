"""What a study says about itself, in English and Chinese."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from medtree_sql.config import Language, label
from medtree_sql.errors import listed
from medtree_sql.notes import translated
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.rules import Wording, spelt_date
from medtree_sql.tree.study import Cell, Exclusion, Group, Study, Totals

_WORDS = {
    "all": ("all cases", "全部病例"),
    "outside": ("outside the selection", "不在所选范围内"),
    "short_stay": ("{name} under {bound}", "{name} 不足 {bound}"),
    "low_payment": ("{name} under {bound}", "{name} 低于 {bound}"),
    "not_positive": ("{name} zero or negative", "{name} 为零或负数"),
    "missing": ("{name} missing", "{name} 缺失"),
    "own": ("{name}", "{name}"),
    "no_tree": ("no predictor recorded for the whole disease", "该病种的分组因素全部缺失"),
    "missing cell": ("(missing)", "（缺失）"),
    "any cell": ("(any value)", "（任意值）"),
    "pooled cell": ("(others, pooled)", "（其他，已合并）"),
    "high_cv": ("CV of 1 or more", "变异系数不小于 1"),
    "no_spread": ("no spread", "费用无离散"),
    "mean_above_limit": ("mean above the limit", "均值高于上限"),
    "few_cases": ("no limit: too few cases", "例数过少，不设上限"),
    "few_for_percentile": ("no limit: too few cases for the percentile", "例数不足以估计该百分位数，不设上限"),
    "withheld": ("amounts withheld", "金额不予显示"),
    "few in disease": ("no limit: under {least} cases", "不足 {least} 例，不设上限"),
    "omits": ("for privacy, the excess omits {count} of the cases", "为保护隐私，超限金额未含 {count} 例"),
    "separator": ("; ", "；"),
    "mean": ("the group's mean", "组内均值"),
    "median": ("the group's median", "组内中位数"),
    "mean-within-limit": ("the mean of the cases within the limit", "未超上限病例的均值"),
    "iqr": ("P75 + {k} × (P75 − P25)", "P75 + {k} ×（P75 − P25）"),
    "sd": ("mean + {k} × SD", "均值 + {k} × 标准差"),
    "lognormal": ("exp(mean of logs + {k} × SD of logs)", "exp（对数均值 + {k} × 对数标准差）"),
    "percentile": ("P{k}", "P{k}"),
    "multiple": ("{k} × mean", "{k} × 均值"),
    "stay": (
        "Groups depend on {name}, which the hospital controls, so these standards reward longer stays.",
        "分组用到了 {name}。住院时间由医院控制，按此付费可能鼓励延长住院。",
    ),
    "repeated": (
        "{keys:,} keys occur more than once, on {rows:,} rows. All were used: check them for claims sent twice.",
        "有 {keys:,} 个主键重复，涉及 {rows:,} 行。这些记录均未因此剔除，请核查是否重复申报。",
    ),
    "restating": (
        "Left out because they nearly restate the payment: {names}.",
        "以下字段与费用几乎等同，未作为分组因素：{names}。",
    ),
    "screened": (
        "Screening kept {kept} of {of} predictors: {names}.",
        "经筛选，{of} 个候选因素中保留 {kept} 个：{names}。",
    ),
    "few": (
        "No limit for diseases of under {least} cases ({count:,}): {names}.",
        "不足 {least} 例的病种不设上限（{count:,} 个）：{names}。",
    ),
    "undivided": (
        "Left as one group, being too small to split or having no split that holds up ({count:,}): {names}.",
        "以下病种因例数不足或没有稳定的分组方式，未再分组（{count:,} 个）：{names}。",
    ),
    "flagged": (
        "Groups with a CV of 1 or more, no spread, or a mean above the limit: {count:,}. Review them before use.",
        "有 {count:,} 个组变异系数不小于 1、费用无离散或均值高于上限，使用前请复核。",
    ),
    "total omits": (
        "For privacy, the total excess omits {count} of the cases over the limit.",
        "为保护隐私，超限金额合计未含其中 {count} 例。",
    ),
    "unfitted": (
        "Cases with no predictor recorded ({count:,}) did not shape the trees; they follow the larger branches.",
        "有 {count:,} 例的分组因素全部缺失，未参与建树，按多数分支归组。",
    ),
}


def word(key: str, language: Language, **values: Any) -> str:
    return _WORDS[key][language == "zh"].format(**values)


def reason(line: Exclusion, language: Language, column_labels: Mapping[str, str]) -> str:
    name = line.name if line.kind == "own" else column_labels.get(line.name, line.name)
    return word(line.kind, language, name=name, bound=label(line.bound))


def left_out(lines: Iterable[Exclusion], language: Language, column_labels: Mapping[str, str]) -> dict[str, int]:
    """Rows by reason, for the reasons that caught any."""
    return dict(sum((Counter({reason(line, language, column_labels): line.n}) for line in lines), Counter()))


def disease_name(wording: Wording, group: str | None) -> str:
    by = wording.forest.by
    return wording.level(by.name, str(group)) if by else word("all", wording.language)


def flags_text(study: Study, disease_cases: int, group: Group, language: Language) -> str:
    too_few = disease_cases < study.min_cases
    keys = ("few in disease" if flag == "few_cases" and too_few else flag for flag in group.flags)
    return word("separator", language).join(word(key, language, least=study.min_cases) for key in keys)


def totals_remark(study: Study, totals: Totals, language: Language) -> str:
    if totals.n < study.min_cases:
        return word("few in disease", language, least=study.min_cases)
    return word("omits", language, count=totals.excess_omits) if totals.excess_omits else ""


def cell_name(wording: Wording, factor: str, cell: Cell) -> str:
    if cell.kind == "level":
        return wording.level(factor, cell.level)
    if cell.kind != "band":
        return word(f"{cell.kind} cell", wording.language)
    assert wording.forest.study
    spell = spelt_date if factor in wording.forest.study.date_factors else label
    if cell.low is None:
        return word("any cell", wording.language) if cell.high is None else f"< {spell(cell.high)}"
    return f"≥ {spell(cell.low)}" if cell.high is None else f"{spell(cell.low)} – <{spell(cell.high)}"


def split_columns(forest: Forest) -> set[str]:
    return {node.split.feature for tree in forest.trees for node in tree.inner_nodes() if node.split}


def study_notes(forest: Forest, language: Language) -> list[str]:
    """What a reader of the standards must know, then the fit's own notes."""
    study, wording, notes = forest.study, Wording(forest, language), []
    of_the_fit = [translated(note, language) for note in forest.notes]
    if study is None:
        return of_the_fit
    if study.stay and study.stay in split_columns(forest):
        notes.append(word("stay", language, name=wording.column(study.stay)))
    if study.repeated_keys:
        notes.append(word("repeated", language, keys=study.repeated_keys, rows=study.repeated_rows))
    if study.restating:
        notes.append(word("restating", language, names=", ".join(map(wording.column, study.restating))))
    if study.candidates:
        kept = [wording.column(candidate.name) for candidate in study.candidates if candidate.kept]
        notes.append(word("screened", language, kept=len(kept), of=len(study.candidates), names=", ".join(kept)))
    few = [each for each in study.diseases if each.totals.n < study.min_cases]
    undivided = [each for each in study.diseases if each.totals.n >= study.min_cases and len(each.groups) == 1]
    for key, diseases in (("few", few), ("undivided", undivided)):
        if names := [disease_name(wording, each.group) for each in diseases]:
            some = listed(names) if language == "en" else "、".join(names[:8]) + "等" * (len(names) > 8)
            notes.append(word(key, language, least=study.min_cases, count=len(names), names=some))
    if flagged := sum(group.needs_review for group in study.groups.values()):
        notes.append(word("flagged", language, count=flagged))
    if study.totals.excess_omits:
        notes.append(word("total omits", language, count=study.totals.excess_omits))
    if study.without_predictors:
        notes.append(word("unfitted", language, count=study.without_predictors))
    return [*notes, *of_the_fit]
