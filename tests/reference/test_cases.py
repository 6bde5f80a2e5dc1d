"""Real tables, against the trees that rpart and Weka grow on them."""

import json

import numpy as np
import pandas as pd
import pytest

import medtree_sql
from tests.servers import on

CART_CASES = [
    "flchain_death_info_priors",
    "flchain_death_loss",
    "flchain_lambda_nulls",
    "pbc_bilirubin_nulls",
    "sparcs_2016_cost",
    "sparcs_msk_cost",
    "sparcs_msk_cost_nulls",
    "sparcs_msk_cost_weighted",
    "sparcs_msk_disease_gini",
    "sparcs_msk_disease_info_priors",
    "sparcs_msk_disposition_loss_weighted",
    "stagec_progression",
]
ID3_CASES = ["id3_contact_lenses", "id3_sparcs_msk_disease", "id3_vote", "id3_weather"]


def read_case(reference, name):
    case = json.loads((reference / "cases" / f"{name}.json").read_text(encoding="utf-8"))
    text = case["categorical_predictors"] + [case["target"]] * (case["task"] == "classification")
    types = dict.fromkeys(case["numeric_predictors"], float) | dict.fromkeys(text, str)
    frame = pd.read_csv(reference / case["data"], dtype=types, keep_default_na=False, na_values=[""])
    return (
        case,
        frame,
        {"target": case["target"], "features": case["numeric_predictors"] + case["categorical_predictors"]},
    )


def assert_predicts(model, frame, case, which):
    expected, predicted = case["expected"]["predictions"][which], model.predict(frame)
    if case["task"] == "regression":
        np.testing.assert_allclose(predicted, expected, rtol=1e-8, atol=1e-11)
    else:
        known = np.array([index is not None for index in expected])
        assert list(predicted[known]) == [case["expected"]["classes"][index] for index in expected if index is not None]


@on("duckdb", "postgresql")
@pytest.mark.parametrize("name", CART_CASES)
def test_cart_matches_rpart(reference, database, name):
    case, frame, options = read_case(reference, name)
    settings, binding = case["settings"], case["binding"]
    options |= {
        "criterion": {"anova": "squared_error", "information": "entropy", "gini": "gini"}[case["criterion"]],
        "max_depth": settings["max_depth"],
        "min_samples_split": settings["min_split"],
        "min_samples_leaf": settings["min_leaf"],
        "max_surrogates": settings["max_surrogates"],
        "priors": settings["priors"],
        "costs": settings["loss"],
        "weight": settings["weight_column"],
    }
    model = medtree_sql.fit(database.put(frame, "cases"), "cases", fold="fold", **options)
    full = model.prune(ccp_alpha=0)
    assert {"full", "pruning_table", "one_se_leaves", "importance"} <= set(binding)
    assert_predicts(full, frame, case, "full")

    table, expected = model.pruning_table, pd.DataFrame(case["exact"]["cp_table"])
    assert list(table["n_leaves"]) == list(expected["nsplit"] + 1)
    for ours, theirs in {"alpha": "cp", "risk": "rel_error", "cv_risk": "xerror", "cv_se": "xstd"}.items():
        np.testing.assert_allclose(
            table[ours] / table["risk"][0], expected[theirs], rtol=1e-8, atol=1e-12, err_msg=ours
        )

    assert len(model.leaves) == case["exact"]["one_se_leaves"]
    if "one_se" in binding:
        assert_predicts(model, frame, case, "one_se")
    importance = full.importance.set_index("feature")["percent"]
    wanted = pd.Series(case["expected"]["importance"]).reindex(importance.index, fill_value=0.0)
    np.testing.assert_allclose(importance, 100 * wanted / wanted.max(), rtol=1e-8)


@on("duckdb", "postgresql")
@pytest.mark.parametrize("name", ID3_CASES)
def test_id3_matches_weka(reference, database, name):
    case, frame, options = read_case(reference, name)
    model = medtree_sql.fit(database.put(frame, "cases"), "cases", algorithm="id3", **options)
    assert_predicts(model, frame, case, "full")
    (tree,) = model.forest.trees
    paths = {
        tuple((above.split.feature, *above.split.levels[branch]) for above, branch in path): (node, path[-1][0])
        for node, path in tree.walk()
        if tree.is_leaf(node)
    }
    assert len(paths) == len(case["expected"]["paths"]) == model.pruning_table["n_leaves"].item()
    for wanted in case["expected"]["paths"]:
        node, parent = paths[tuple(map(tuple, wanted["path"]))]
        assert node.n == wanted["n"]
        assert node.value == (
            parent.value if wanted["value"] is None else case["expected"]["classes"].index(wanted["value"])
        )
