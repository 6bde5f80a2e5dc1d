"""The heading and the kind of each column, for the page and the workbook alike."""

from collections.abc import Callable
from typing import Any, Literal

from medtree_sql.config import Language

Kind = Literal["text", "id", "count", "amount", "price", "percent", "ratio", "score", "bits", "p"]
BLANK = "–"

_COLUMNS: dict[str, tuple[str, str, Kind]] = {
    "group": ("Code", "编码", "text"),
    "group_name": ("Disease", "病种", "text"),
    "tree": ("Tree", "决策树", "text"),
    "leaf": ("Group", "组号", "id"),
    "rule": ("Rule", "分组规则", "text"),
    "n": ("Cases", "例数", "count"),
    "share": ("Share", "构成比", "percent"),
    "mean_log": ("Mean of logs", "对数均值", "ratio"),
    "sd_log": ("SD of logs", "对数标准差", "ratio"),
    "mean": ("Mean", "均值", "amount"),
    "sd": ("SD", "标准差", "amount"),
    "median": ("Median", "中位数", "amount"),
    "p25": ("P25", "P25", "amount"),
    "p75": ("P75", "P75", "amount"),
    "cv": ("CV", "变异系数", "ratio"),
    "weight": ("Weight", "权重", "ratio"),
    "standard": ("Standard", "支付标准", "price"),
    "limit": ("Limit", "支付上限", "price"),
    "mean_within_limit": ("Mean within limit", "限内均值", "amount"),
    "n_over": ("Over limit", "超限例数", "count"),
    "share_over": ("Share over limit", "超限比例", "percent"),
    "excess": ("Excess", "超限金额", "amount"),
    "flags": ("Remarks", "提示", "text"),
    "groups": ("Groups", "组数", "count"),
    "flagged": ("Groups to review", "待复核组数", "count"),
    "riv": ("RIV", "方差减少量 RIV", "percent"),
    "riv_log": ("RIV of logs", "对数 RIV", "percent"),
    "riv_log_cv": ("RIV of logs, held out", "对数 RIV（交叉验证）", "percent"),
    "kruskal_h": ("Kruskal-Wallis H", "Kruskal-Wallis H", "amount"),
    "kruskal_p": ("p", "P 值", "p"),
    "reason": ("Reason", "原因", "text"),
    "rows": ("Rows", "记录数", "count"),
    "amount": ("Amount", "金额", "amount"),
    "factor": ("Factor", "因素", "text"),
    "level": ("Level", "水平", "text"),
    "money_share": ("Share of money", "费用占比", "percent"),
    "feature": ("Predictor", "预测变量", "text"),
    "importance": ("Importance", "重要性", "percent"),
    "decision": ("Screening", "筛选结果", "text"),
    "prediction": ("Prediction", "预测值", "amount"),
    "predicted_class": ("Predicted class", "预测类别", "text"),
    "support": ("Support", "支持度", "percent"),
    "confidence": ("Confidence", "置信度", "percent"),
    "risk": ("Risk", "再代入风险", "score"),
    "cv_risk": ("Cross-validated risk", "交叉验证风险", "score"),
    "cv_accuracy": ("Cross-validated accuracy", "交叉验证准确率", "percent"),
    "score": ("Score", "得分", "score"),
    "entropy": ("Entropy", "条件熵", "bits"),
    "gain": ("Gain", "信息增益", "bits"),
    "statistic": ("Statistic", "统计量", "amount"),
    "p_adjusted": ("Adjusted p", "校正 P 值", "p"),
    "accuracy": ("Accuracy", "准确率", "percent"),
    "kappa": ("Kappa", "Kappa 系数", "ratio"),
    "cost": ("Mean cost of errors", "平均误判代价", "ratio"),
    "rmse": ("RMSE", "均方根误差", "amount"),
    "mae": ("Mean absolute error", "平均绝对误差", "amount"),
    "bias": ("Predicted less actual", "平均偏差（预测−实际）", "amount"),
    "rmse_log": ("RMSE of logs", "对数均方根误差", "ratio"),
    "n_fallback": ("Placed by fallback", "按替代规则归组", "count"),
    "class": ("Class", "类别", "text"),
    "n_predicted": ("Predicted", "预测例数", "count"),
    "precision": ("Precision", "精确率", "percent"),
    "recall": ("Recall", "召回率", "percent"),
    "f1": ("F1", "F1", "ratio"),
    "size": ("Sample size", "样本量", "count"),
    "algorithm": ("Algorithm", "算法", "text"),
    "baseline": ("Against", "对照算法", "text"),
    "runs": ("Runs", "重复次数", "count"),
    "estimate": ("Mean", "均值", "price"),
    "difference": ("Mean difference", "平均差值", "price"),
    "interval": ("95% interval", "95% 置信区间", "price"),
    "p_value": ("p", "P 值", "p"),
}
# Columns that only the terminal shows, where English headings are the names themselves.
_PRINTED_IN_CHINESE = {
    "group": "病种",
    "claims": "申报例数",
    "paid": "实际费用",
    "expected": "预期费用",
    "observed_expected": "实际/预期",
    "case_mix_index": "病例组合指数",
    "n_excluded": "剔除例数",
    "n_no_tree": "无此病种",
    "n_no_standard": "无支付标准",
    "n_no_limit": "无支付上限",
    "n_leaves": "叶节点数",
    "risk_se": "标准误",
    "cv_se": "交叉验证标准误",
    "chosen": "选中",
    "percent": "相对值（%）",
    "node": "节点",
    "node_entropy": "节点熵",
    "exact": "精确搜索",
    "actual": "实际",
    "ci_low": "区间下限",
    "ci_high": "区间上限",
}


def printed_heading(name: str, language: Language) -> str:
    if language == "en":
        return name
    return _PRINTED_IN_CHINESE.get(name) or (heading(name, language) if name in _COLUMNS else name)


def heading(name: str, language: Language) -> str:
    return str(_COLUMNS[name][language == "zh"])


def kind(name: str) -> Kind:
    return _COLUMNS[name][2]


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.4g}"


_SPELLINGS: dict[Kind, Callable[[Any], str]] = {
    "text": str,
    "id": str,
    "count": "{:,.0f}".format,
    "amount": amount,
    "price": lambda value: f"{value * (1 + 1e-14):,.2f}",  # half a cent goes up, as in the workbook
    "percent": "{:.1%}".format,
    "ratio": "{:.2f}".format,
    "score": lambda value: f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}",
    "bits": "{:.7f}".format,
    "p": lambda value: "< 0.001" if value < 0.001 else f"{value:.3f}",
}


def is_blank(value: Any) -> bool:
    return value is None or value != value


def speller(name: str) -> Callable[[Any], str]:
    return _SPELLINGS[kind(name)]


def spelt(name: str, value: Any) -> str:
    """A cell for reading. Text, which may be markup already, passes unchanged."""
    if isinstance(value, str):
        return value
    return BLANK if is_blank(value) else speller(name)(value)
