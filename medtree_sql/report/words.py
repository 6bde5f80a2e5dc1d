"""The sentences of the page and the workbook, in English and Chinese."""

from typing import Any

from medtree_sql.config import Language, label
from medtree_sql.payments.words import word
from medtree_sql.report.columns import heading
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.rules import Wording

_WORDS = {
    "standards title": ("Payment standards and limits", "病种支付标准与支付上限"),
    "model title": ("Decision tree of {target}", "{target} 的决策树"),
    "origin": ("{source} · fitted {date} · {algorithm}", "数据：{source} · 建模日期：{date} · {algorithm}"),
    "footer": ("Made with medtree-sql {version}", "由 medtree-sql {version} 生成"),
    "summary": ("Summary", "概要"),
    "overview": ("Overview", "总览"),
    "diseases": ("Diseases", "病种"),
    "largest": ("The {shown} largest of {of:,} diseases", "{of:,} 个病种中例数最多的 {shown} 个"),
    "trees": ("Trees", "决策树"),
    "standards": ("Standards", "支付标准"),
    "exclusions": ("Exclusions", "剔除记录"),
    "factors": ("Factors", "因素分析"),
    "importance": ("Importance", "变量重要性"),
    "notes": ("Please note", "请注意"),
    "reading": ("How to read this", "指标说明"),
    "kept": ("Cases kept", "纳入例数"),
    "left out": ("Rows left out", "剔除记录数"),
    "all rows": ("All rows", "全部记录"),
    "mean payment": ("Mean payment", "例均费用"),
    "screening": ("Screening of predictors", "分组因素筛选"),
    "is kept": ("kept", "保留"),
    "is dropped": ("dropped", "剔除"),
    "back": ("Overview ↑", "返回总览 ↑"),
    "tree": ("Tree", "决策树"),
    "rules": ("Rules", "规则"),
    "and": ("and", "且"),
    "to review": ("{count}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}review", "{count} 个组待复核"),
    "at least": (
        "≥ marks an excess that omits 1 or 2 cases, whose bills it would give away.",
        "带 ≥ 的超限金额未含其中 1 至 2 例，以免泄露个别患者的费用。",
    ),
    "risks": (
        "Risk {risk} (SE {se}), cross-validated {cv_risk} (SE {cv_se}). ",
        "再代入风险 {risk}（标准误 {se}），交叉验证风险 {cv_risk}（标准误 {cv_se}）。",
    ),
    "every code": ("Every code", "全部编码"),
    "cases": ("{n:,} cases", "{n:,} 例"),
    "withheld": ("withheld", "不予显示"),
    "more trees": ("… and {count:,} more trees. The report has them all.", "……另有 {count:,} 棵树，详见报告。"),
    "tree key": (
        "Each box gives its cases and their mean. A numbered box is a group, and a darker one costs more.",
        "方框内为例数和均值。带编号的方框为最终分组，颜色越深，费用越高。",
    ),
    "boxes": ("Payment by group", "各组费用箱线图"),
    "boxes key": (
        "Box: P25, median and P75. Whiskers: P10 and P90. ◆ standard. Red line: limit.",
        "箱体为 P25、中位数、P75，须线为 P10、P90；◆ 为支付标准，红线为支付上限。",
    ),
    "log scale": (" Log scale.", "纵轴为对数刻度。"),
    "pruning": ("Pruning", "剪枝曲线"),
    "pruning key": (
        "Blue: cross-validated risk ± SE. Grey: in sample. Dashed: the 1-SE line. Ring: the tree in use.",
        "蓝：交叉验证风险 ± 标准误；灰：再代入风险；虚线：1-SE 线；圆圈：所选的树。",
    ),
    "pruning key, unvalidated": ("Risk in sample. Ring: the tree in use.", "再代入风险；圆圈为所选的树。"),
    "qq": ("Normal Q-Q plot: payment", "正态 Q-Q 图：费用"),
    "qq log": ("Normal Q-Q plot: log payment", "正态 Q-Q 图：对数费用"),
    "qq key": (
        "Points on the line mean a normal shape. Tails are clipped.",
        "点越贴近直线，越接近正态分布。两端已截尾。",
    ),
    "normal score": ("Normal score", "正态分位数"),
    "by factor": ("Payment by factor", "费用的因素分析"),
    "factor key": ("Bars: share of cases (grey) and share of money (blue).", "条形：例数占比（灰）与费用占比（蓝）。"),
    "money": ("Money", "费用占比"),
    "root": ("Predictors at the root", "根节点各属性的得分"),
    "evaluation": ("Evaluation on {table}", "在 {table} 上的评估"),
    "against": ("Predicted against actual", "预测与实际对比"),
    "against key": (
        "Each circle is a group of 11 or more rows, sized by their number. On the line, the prediction is right.",
        "每个圆代表一个 11 例及以上的组，大小表示例数；落在直线上即预测准确。",
    ),
    "classes key": ("Each circle is sized by its rows. Blue ones are right.", "圆的大小表示例数，蓝色为预测正确。"),
    "actual": ("Actual", "实际"),
    "predicted": ("Predicted", "预测"),
    "confusion": ("Confusion matrix", "混淆矩阵"),
    "confusion corner": ("Actual ↓ Predicted →", "实际 ↓ 预测 →"),
    "per class": ("By class", "各类别指标"),
    "by": ("By {names}", "按 {names}"),
    "all claims": ("All claims", "全部病例"),
    "wrote results": ("Wrote the results in {folder}. Open {page}.", "结果已写入 {folder}，请打开 {page}。"),
    "comparison": ("Comparison of algorithms", "算法比较"),
    "all sizes": ("all", "全部"),
    "curve": ("Learning curve", "学习曲线"),
    "curve key": ("Means over the runs, with 95% intervals.", "各次重复的均值及 95% 置信区间。"),
    "differences": ("Paired differences", "配对差值"),
    "accuracy": ("Accuracy on held-out rows", "测试集准确率"),
    "mse": ("Mean squared error on held-out rows", "测试集均方误差"),
    "standard is": ("What a case in the group is expected to cost: {rule}.", "组内病例的预期费用，取{rule}。"),
    "limit is": (
        "{rule}. A claim over its limit is one to review, not proof of fraud.",
        "{rule}。超过上限只说明需要审核，并不证明存在违规。",
    ),
    "excess is": ("The money above the limit, added up.", "各病例超出支付上限部分的合计。"),
    "weight is": ("The group's mean over the mean of all kept cases.", "组内均值与全部纳入病例均值之比。"),
    "cv is": ("SD over mean. A group at 1 or more is too mixed.", "标准差与均值之比。达到 1 说明组内差异过大。"),
    "riv is": (
        "The share of the variation in payment that the groups explain. Held out: by cross-validation.",
        "分组所能解释的费用变异比例。交叉验证值来自未参与建树的病例。",
    ),
    "kruskal_h is": (
        "How far the groups differ. It only describes, since the tree chose the groups.",
        "衡量组间差异。分组由决策树选出，故该检验仅作描述。",
    ),
    "privacy": ("Privacy", "隐私保护"),
    "privacy is": (
        "No patient's row, and no group's minimum or maximum, is shown. Factor cells of 1 to 10 cases are pooled, "
        "and money summed over 1 or 2 cases is left blank.",
        "不显示任何患者记录，也不显示各组的最小值和最大值。"
        "因素分析中 1 至 10 例的单元已合并，仅涉及 1 至 2 例的金额留空。",
    ),
    "no privacy is": (
        "Small cells are shown, so some figures are single patients' bills. Do not publish this.",
        "已显示例数很少的单元，部分数字即为个别患者的费用，请勿对外发布。",
    ),
}


def say(key: str, language: Language, **values: Any) -> str:
    return _WORDS[key][language == "zh"].format(**values)


def origin_line(forest: Forest, language: Language) -> str:
    origin, wording = forest.origin, Wording(forest, language)
    source = origin.source if origin.source in origin.table else f"{origin.source}, {origin.table}"
    source += f" ({where})" if (where := forest.fit_options.where) else ""
    target = wording.column(forest.target.name)
    algorithm = f"{forest.fit_options.algorithm.upper()}: {f'ln({target})' if forest.fit_options.log else target}"
    return say("origin", language, source=source, date=origin.fitted_at[:10], algorithm=algorithm)


def definitions(forest: Forest, language: Language) -> list[tuple[str, str]]:
    """Each figure of a study, and what it means."""
    study = forest.study
    assert study
    rules = {
        "standard": word(study.standard_rule, language),
        "limit": word(study.limit_rule, language, k=label(study.limit_k)),
    }
    names = ("standard", "limit", "excess", "weight", "cv", "riv", "kruskal_h")
    meanings = [(heading(name, language), say(f"{name} is", language, rule=rules.get(name))) for name in names]
    return [
        *meanings,
        (say("privacy", language), say("privacy is" if forest.withheld_below else "no privacy is", language)),
    ]
