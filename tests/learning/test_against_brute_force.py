import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from medtree_sql import fit
from tests.learning import oracle
from tests.learning.oracle import FEATURES, random_table

seeds, missing_shares = st.integers(0, 10**6), st.sampled_from([0.0, 0.15])
targets = st.sampled_from([("squared_error", 0), ("gini", 2), ("gini", 4), ("entropy", 3), ("twoing", 4)])
few = settings(max_examples=6)


@settings(max_examples=10)
@given(seeds, missing_shares, targets, st.booleans())
def test_cart_splits_and_surrogates_are_the_best(plan, seed, missing, target, weighted):
    criterion, classes = target
    frame = random_table(seed, 110, missing, classes)
    frame["w"] = frame["w"] if weighted else 1.0
    options = {"weight": "w" if weighted else None, "min_samples_leaf": 1, "min_samples_split": 12, "max_depth": 3}
    model = fit(frame, target="y", features=FEATURES, criterion=criterion, cv=2, prune="none", **options)
    (tree,) = model.forest.trees
    for node, rows in oracle.nodes_with_rows(tree, frame):
        assert node.n == len(rows)
        if not node.split:
            continue
        best = {name: gain for name in FEATURES if (gain := oracle.best_gain(rows, name, criterion, 1)) is not None}
        assert {score.feature: score.score for score in node.scores} == pytest.approx(best, abs=1e-9)
        assert node.split.feature == next(name for name in best if best[name] >= max(best.values()) * (1 - 1e-9))
        present = rows.dropna(subset=node.split.feature)
        left = np.array([oracle.branch_of(node.split, value) == 0 for value in present[node.split.feature]])
        achieved = oracle.gain(present["y"].to_numpy(), present["w"].to_numpy(), left, criterion)
        assert achieved == pytest.approx(max(best.values()))
        ours = [(s.split.feature, s.agreement, *(s.split.cuts or [np.nan])) for s in node.surrogates]
        assert ours == [pytest.approx(found, nan_ok=True) for found in oracle.surrogates(rows, node.split)]
    leaves, alphas, deviances = np.array(oracle.weakest_link_sequence(tree)[::-1]).T
    table = model.pruning_table
    assert list(table["n_leaves"]) == list(leaves)
    np.testing.assert_allclose(table[["alpha", "risk"]].T * frame["w"].sum(), [alphas, deviances], atol=1e-8)


@few
@given(seeds, missing_shares, st.sampled_from([0, 3]), st.sampled_from([0, 1, 5]))
def test_cross_validation_equals_separate_fits_scored_by_the_view(plan, seed, missing, classes, surrogates):
    frame = random_table(seed, 120, missing, classes)
    options = {"target": "y", "features": FEATURES, "weight": "w", "max_depth": 3, "max_surrogates": surrogates}
    table = fit(frame, fold="part", **options).pruning_table
    alphas = table["alpha"].to_numpy()
    costs = [10 * alphas[0] or 1e9, *np.sqrt(alphas[1:] * alphas[:-1])]
    predicted = [[] for _ in costs]
    for part, held_out in frame.groupby("part"):
        model = fit(frame, where=f"part <> {part}", cv=0, **options)
        for row, cost in zip(predicted, costs, strict=True):
            row.append(model.prune(cost).predict(held_out))
    for row, found in zip(predicted, table.itertuples(), strict=True):
        prediction = pd.concat(row).sort_index()
        errors = (prediction != frame["y"]).astype(float) if classes else (prediction - frame["y"]) ** 2
        risk = np.average(errors, weights=frame["w"])
        se = np.sqrt(np.average((errors - risk) ** 2, weights=frame["w"]) / frame["w"].sum())
        assert (found.cv_risk, found.cv_se) == pytest.approx((risk, se))


@few
@given(seeds, st.sampled_from(["cart", "id3", "id3-improved", "chaid"]))
def test_a_groups_tree_is_the_one_it_would_get_alone_in_any_row_order(plan, seed, algorithm):
    frame = random_table(seed, 240, 0.1, 3).assign(site=lambda rows: np.minimum(rows["id"] % 5, 2))
    options = {"target": "y", "features": FEATURES, "key": "id", "algorithm": algorithm, "max_depth": 3, "cv": 3}
    options |= {"min_samples_split": 10, "min_samples_leaf": 2}
    together = fit(frame.sample(frac=1, random_state=seed), by="site", **options)
    for site, rows in frame.groupby("site"):
        alone = fit(rows, **options)
        for name in ("leaves", "pruning_table", "importance"):
            ours = getattr(together, name).query(f"group == {site}").drop(columns="group").reset_index(drop=True)
            pd.testing.assert_frame_equal(ours, getattr(alone, name), rtol=1e-9)


@few
@given(seeds, missing_shares)
def test_id3_gains_and_cross_validated_accuracy(plan, seed, missing):
    frame = random_table(seed, 90, missing, 3)
    options = {"target": "y", "features": FEATURES, "algorithm": "id3", "max_depth": 3}
    model = fit(frame, fold="part", **options)
    for node, rows in oracle.nodes_with_rows(model.forest.trees[0], frame):
        assert node.n == len(rows)
        gains = {name: oracle.information_gain(rows, name) for name in FEATURES if node.split}
        scores = dict.fromkeys(gains, 0.0) | {score.feature: score.score for score in node.scores}
        assert scores == pytest.approx(gains, abs=1e-9)
    right = sum(
        (fit(frame, where=f"part <> {part}", cv=0, **options).predict(rows) == rows["y"]).sum()
        for part, rows in frame.groupby("part")
    )
    assert model.pruning_table["cv_accuracy"].item() == pytest.approx(right / len(frame))


@settings(max_examples=14)
@given(seeds, missing_shares, st.sampled_from([0, 3]), st.booleans())
def test_chaid_merges_and_tests_as_scipy_does(seed, missing, classes, exhaustive):
    frame, features = random_table(seed, 400, missing, classes), ["days", "ward", "unit"]
    algorithm = "exhaustive-chaid" if exhaustive else "chaid"
    model = fit(frame, target="y", features=features, algorithm=algorithm, min_samples_leaf=1, max_depth=1, cv=0)
    found = {name: oracle.chaid(frame[name], frame["y"], exhaustive) for name in features}
    root = model.forest.trees[0].root
    assert root.split.feature == min(found, key=lambda name: found[name][1])
    assert {score.feature: score.score for score in root.scores} == pytest.approx(
        {name: -np.log10(p) for name, (_, p) in found.items()}
    )
    groups = found[root.split.feature][0]
    branches = [{oracle.branch_of(root.split, value) for value in group} for group in groups]
    assert sorted(map(sorted, branches)) == [[branch] for branch in range(len(root.children))]


def test_thresholds_of_a_large_table_are_scikit_learns():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame({"a": rng.normal(size=30_000), "b": rng.lognormal(0, 2, 30_000)}).astype("float32")
    frame["y"] = np.sin(2 * frame["a"].astype(float)) + 0.2 * np.log(frame["b"].astype(float)) + rng.normal(size=30_000)
    model = fit(frame, target="y", max_depth=5, min_samples_leaf=40, min_samples_split=80, cv=3, prune="none")
    peer = DecisionTreeRegressor(max_depth=5, min_samples_leaf=40).fit(frame[["a", "b"]], frame["y"])
    np.testing.assert_allclose(model.predict(frame), peer.predict(frame[["a", "b"]]), atol=1e-9)
