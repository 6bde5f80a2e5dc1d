"""Small synthetic tables, and a study worked out by pandas and SciPy alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

STUDY = {"payment": "paid", "by": "disease", "stay": "days", "features": ["surgery", "days", "ward"], "key": "id"}
FLAGS = ["--payment", "paid", "--by", "disease", "--stay", "days", "--features", "surgery,days,ward", "--key", "id"]


def claims(sizes=(("A", 500), ("B", 300), ("C", 25)), seed=1):
    random = np.random.default_rng(seed)
    disease = np.repeat([name for name, _ in sizes], [n for _, n in sizes])
    n = len(disease)
    surgery, days, ward = random.random(n) < 0.3, random.integers(1, 30, n), random.integers(0, 4, n)
    paid = np.exp(6.5 + 1.2 * surgery + 0.5 * np.log(days) + 0.3 * ward + random.normal(0, 0.4, n))
    return pd.DataFrame(
        {
            "id": 770_000_000 + np.arange(n),
            "disease": disease,
            "hospital": random.choice(["H1", "H2", "H3"], n),
            "surgery": np.where(surgery, "yes", "no"),
            "days": days,
            "ward": np.array(["east", "north", "south", "west"])[ward],
            "paid": paid.round(2),
        }
    )


def percentile(x, percent):
    return np.percentile(x, percent, method="weibull")


def fence(x):
    return percentile(x, 75) + 1.5 * (percentile(x, 75) - percentile(x, 25))


def riv(values, leaves):
    return 1 - ((values - values.groupby(leaves).transform("mean")) ** 2).sum() / ((values - values.mean()) ** 2).sum()


def same(found, expected):
    return found is None if expected is None else found == pytest.approx(expected, rel=1e-9, abs=1e-9)


def check_study(study, kept, payment, by, limit_of=fence):
    """`kept` holds the kept rows, with the view's medtree_leaf."""
    assert study.totals.n == len(kept)
    assert {disease.group for disease in study.diseases} == set(kept[by])
    for disease in study.diseases:
        rows = kept[kept[by] == disease.group]
        samples = {leaf: part[payment] for leaf, part in rows.groupby("medtree_leaf")}
        assert {group.leaf for group in disease.groups} == set(samples)
        for group in disease.groups:
            x = samples[group.leaf]
            limit = limit_of(x) if len(rows) >= 20 else None
            over = None if limit is None else int((x > limit).sum())
            told = over is not None and over not in (1, 2)
            expected = {
                "n": len(x),
                "mean": x.mean(),
                "sd": x.std(),
                "mean_log": np.log(x).mean(),
                "sd_log": np.log(x).std(),
                "median": x.median(),
                "p25": percentile(x, 25),
                "p75": percentile(x, 75),
                "cv": x.std() / x.mean(),
                "weight": x.mean() / kept[payment].mean(),
                "limit": limit,
                "n_over": over,
                "excess": (x - limit).clip(lower=0).sum() if told else None,
                "mean_within_limit": x[x <= limit].mean() if told else None,
            }
            for name, value in expected.items():
                assert same(getattr(group, name), value), (disease.group, group.leaf, name)
            assert ("high_cv" in group.flags) == (x.std() >= x.mean())
            assert ("mean_above_limit" in group.flags) == (limit is not None and x.mean() > limit)
        if disease.totals.n_limited and not disease.totals.excess_omits:
            assert same(disease.totals.excess, sum((x - limit_of(x)).clip(lower=0).sum() for x in samples.values()))
        assert same(disease.totals.riv, riv(rows[payment], rows["medtree_leaf"]))
        assert same(disease.totals.riv_log, riv(np.log(rows[payment]), rows["medtree_leaf"]))
        test = stats.kruskal(*samples.values()) if len(samples) > 1 else (None, None)
        assert same(disease.kruskal_h, test[0])
        assert disease.kruskal_p == (test[1] and pytest.approx(test[1], rel=1e-6, abs=0))
        _check_plotted(disease, rows, payment)
    assert same(study.totals.riv, riv(kept[payment], [kept[by], kept["medtree_leaf"]]))


def _check_plotted(disease, rows, payment):
    ordered = np.sort(rows[payment])
    assert bool(disease.quantiles) == (len(rows) >= 20)
    for score, amount in disease.quantiles:
        low, high = np.round(stats.norm.cdf([score - 5e-4, score + 5e-4]) * (len(rows) + 1)).astype(int)
        assert ordered[low - 1] * 0.995 <= amount <= ordered[high - 1] * 1.005
    for name, cells in disease.factors.items():
        values, rest = rows[name], pd.Series(True, rows.index)
        for cell in cells:
            if cell.kind == "band":
                inside = values.between(-np.inf if cell.low is None else cell.low, cell.high or np.inf, "left")
            elif cell.kind == "level":
                inside = values == (float(cell.level) if values.dtype.kind in "if" else cell.level)
            else:
                inside = values.isna() if cell.kind == "missing" else rest
            assert cell.n == inside.sum() > 10, (name, cell)
            assert same(cell.amount, rows[payment][inside].sum())
            rest = rest & ~inside
        assert not rest.any()
