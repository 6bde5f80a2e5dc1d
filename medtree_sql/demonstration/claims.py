"""Synthetic inpatient claims, shaped like those of Wen and Cai (2007): 6,683 stays in 26 hospitals of three levels."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class _Disease(NamedTuple):
    english: str
    chinese: str
    stays: int
    operated: int
    days: float
    age: float
    log_payment: float  # of a typical stay without surgery at level 2
    surgery_effect: float


_DISEASES = {
    "I25": _Disease("Coronary heart disease", "冠心病", 900, 112, 13, 66, 7.45, 1.9),
    "I63": _Disease("Cerebral infarction", "脑梗死", 1650, 60, 16, 68, 7.8, 1.3),
    "J18": _Disease("Pneumonia", "肺炎", 1480, 0, 10, 58, 7.2, 0.0),
    "E11": _Disease("Type 2 diabetes", "2 型糖尿病", 1320, 0, 14, 61, 7.4, 0.0),
    "K80": _Disease("Gallstones", "胆石症", 1289, 820, 9, 54, 7.1, 1.0),
    "G12": _Disease("Motor neuron disease", "运动神经元病", 14, 0, 18, 59, 8.0, 0.0),
}
_HOSPITALS = {1: range(1, 7), 2: range(7, 17), 3: range(17, 27)}
_DEAR_HOSPITAL = 21  # something for the audit to find
_FLAWED = 30

LABELS: dict[str, dict[str, Any]] = {
    "en": {
        "column_labels": {"los_days": "days", "hospital_level": "hospital level"},
        "value_labels": {"disease": {code: disease.english for code, disease in _DISEASES.items()}},
    },
    "zh": {
        "column_labels": {
            "payment": "统筹支付",
            "disease": "病种",
            "surgery": "手术",
            "los_days": "住院天数",
            "hospital_level": "医院等级",
            "age": "年龄",
            "marital": "婚姻状况",
        },
        "value_labels": {
            "disease": {code: disease.chinese for code, disease in _DISEASES.items()},
            "surgery": {"yes": "是", "no": "否"},
            "marital": {"married": "已婚", "single": "未婚", "widowed": "丧偶", "divorced": "离异"},
        },
    },
}


def claims() -> pd.DataFrame:
    random = np.random.default_rng(2007)
    stays = [_stays(random, code, disease, disease.stays) for code, disease in _DISEASES.items()]
    flawed = _stays(random, "I25", _DISEASES["I25"]._replace(operated=0), _FLAWED)
    flawed.loc[:11, "los_days"] = 0
    flawed.loc[12:22, "payment"] = random.uniform(10, 99, 11).round(2)
    flawed.loc[23:26, "payment"] = np.nan
    flawed.loc[27:, "disease"] = None
    frame = pd.concat([*stays, flawed]).sort_values("discharged", kind="stable", ignore_index=True)
    frame.insert(0, "claim_id", np.arange(1, len(frame) + 1))
    return frame


def _stays(random: np.random.Generator, code: str, disease: _Disease, n: int) -> pd.DataFrame:
    level = random.choice([1, 2, 3], n, p=[0.09, 0.273, 0.637])
    surgery = np.zeros(n, dtype=bool)
    surgery[random.choice(np.flatnonzero(level > 1), disease.operated, replace=False)] = True
    hospital = np.array([random.choice(np.array(_HOSPITALS[own])) for own in level.tolist()])
    days = np.ceil(random.gamma(3.2, (disease.days - 0.5) / 3.2, n)).astype(int)
    age = np.clip(random.normal(disease.age, 11, n), 18, 95).astype(int)
    marital = random.choice(["married", "single", "widowed", "divorced"], n, p=[0.74, 0.05, 0.15, 0.06])
    typical = disease.log_payment + disease.surgery_effect * surgery + 0.6 * np.log(days / disease.days)
    typical += 0.42 * (level - 2) + 0.003 * (age - 60) + 0.05 * (marital == "widowed")
    payment = np.maximum(np.exp(typical + 0.3 * (hospital == _DEAR_HOSPITAL) + random.normal(0, 0.5, n)), 100)
    return pd.DataFrame(
        {
            "hospital": [f"H{number:02}" for number in hospital],
            "hospital_level": level,
            "department": np.where(surgery, "surgical", "medical"),
            "disease": code,
            "discharged": np.datetime64("2023-01-01", "s") + random.integers(0, 731, n) * np.timedelta64(1, "D"),
            "surgery": np.where(surgery, "yes", "no"),
            "los_days": days,
            "age": age,
            "sex": random.choice(["F", "M"], n),
            "marital": pd.Series(marital).mask(random.random(n) < 0.02),
            "insurance": random.choice(["employee", "resident"], n, p=[0.7, 0.3]),
            "total_charges": (payment / random.uniform(0.62, 0.74, n)).round(2),
            "payment": payment.round(2),
        }
    )
