import json

import numpy as np
import pytest
from sklearn import metrics

import medtree_sql
from medtree_sql import MedtreeError
from tests.payments.tables import STUDY, claims
from tests.support import medtree


def banded(frame):
    return frame.assign(band=np.array(["low", "middle", "high"])[np.digitize(frame["paid"], [3000, 8000])])


@pytest.mark.parametrize("log", [True, False])
def test_held_out_error_and_riv(log):
    model = medtree_sql.fit(claims(), target="paid", log=log, by="disease", features=STUDY["features"])
    later = claims((("A", 400), ("B", 200), ("new", 9)), seed=2)
    later.loc[:3, "paid"] = np.nan
    result = medtree_sql.evaluate(model, later)
    assert sorted(result.left_out.values()) == [4, 9]

    rows = later[4:600].join(model.score(later))
    if log:
        rows = rows.join(model.leaves.set_index(["group", "leaf"])["mean_log"], on=["disease", "medtree_leaf"])
    parts = [rows, *(part for _, part in rows.groupby("disease"))]
    for found, part in zip([result.metrics, *result.groups.to_dict("records")], parts, strict=True):
        pair = part["paid"], part["medtree_prediction"]
        expected = {"n": len(part), "rmse": metrics.root_mean_squared_error(*pair), "riv": metrics.r2_score(*pair)}
        expected |= {"mae": metrics.mean_absolute_error(*pair), "bias": (pair[1] - pair[0]).mean()}
        if log:
            logs = np.log(part["paid"]), part["mean_log"]
            expected |= {"rmse_log": metrics.root_mean_squared_error(*logs), "riv_log": metrics.r2_score(*logs)}
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-10)


def test_on_its_own_cases_a_study_gets_its_own_riv():
    frame = claims()
    frame.loc[:4, "days"] = 0
    model = medtree_sql.standards(frame, **STUDY)
    result, totals = medtree_sql.evaluate(model, frame), model.forest.study.totals
    assert result.left_out == {"excluded by the cleaning rules": 5}
    found = [result.metrics[name] for name in ("n", "riv", "riv_log", "share_over")]
    assert found == pytest.approx([totals.n, totals.riv, totals.riv_log, totals.n_over / totals.n])


def test_classes(database):
    costs = {"high": {"low": 5, "middle": 2}}
    model = medtree_sql.fit(banded(claims()), target="band", features=STUDY["features"], costs=costs)
    later = banded(claims(seed=2))
    later.loc[:2, "band"] = "unheard of"
    later.loc[3:6, "band"] = None
    result = medtree_sql.evaluate(model, database.put(later, "claims"), "claims")

    rows = later.dropna()
    actual, predicted, names = rows["band"], model.predict(rows), list(result.classes["class"])
    cost = np.mean([costs.get(a, {}).get(p, a != p) for a, p in zip(actual, predicted, strict=True)])
    expected = [821, metrics.accuracy_score(actual, predicted), metrics.cohen_kappa_score(actual, predicted), cost]
    assert [result.metrics[name] for name in ("n", "accuracy", "kappa", "cost")] == pytest.approx(expected)
    np.testing.assert_array_equal(result.confusion, metrics.confusion_matrix(actual, predicted, labels=names)[:, :3])
    scores = metrics.precision_recall_fscore_support(
        actual, predicted, labels=names, average=None, zero_division=np.nan
    )
    np.testing.assert_allclose(result.classes[["precision", "recall", "f1", "n"]].T, scores)
    assert result.left_out == {"target missing": 4}


def test_the_command_and_its_refusals(tmp_path):
    frame = banded(claims())
    model = medtree_sql.fit(frame, target="band", features="surgery,ward", algorithm="id3")
    model.save(tmp_path / "model.json")
    frame.to_csv(tmp_path / "claims.csv", index=False)
    printed = medtree(
        "evaluate", tmp_path / "model.json", tmp_path / "claims.csv", "--format", "json", "--where", "days < 9"
    )
    short = frame[frame["days"] < 9]
    assert json.loads(printed.stdout)["metrics"][0]["accuracy"] == (model.predict(short) == short["band"]).mean()
    with pytest.raises(MedtreeError, match="does not hold the model's classes"):
        medtree_sql.evaluate(model, frame.assign(band=frame["band"].str.upper()))
    with pytest.raises(MedtreeError, match="No row"):
        medtree_sql.evaluate(model, frame, where="days < 0")
