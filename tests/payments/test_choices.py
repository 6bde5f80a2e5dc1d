"""Choosing predictors, and shaping the groups."""

import numpy as np
import pytest

import medtree_sql
from medtree_sql import MedtreeError
from medtree_sql.payments.shaping import parse_merges
from medtree_sql.payments.words import study_notes
from tests.payments.tables import STUDY, check_study, claims


def checked(frame, tmp_path=None, **options):
    model = medtree_sql.standards(frame, **STUDY | options)
    check_study(model.forest.study, frame.join(model.score(frame)), "paid", "disease")
    if tmp_path:
        model.save(tmp_path / "model.json")
        assert medtree_sql.load(tmp_path / "model.json") == model
    return model


def with_charges():
    frame = claims((("A", 1500), ("B", 900)))
    frame["daily"] = frame["paid"] / frame["days"] ** 1.01
    return frame.assign(charges=frame["paid"] * np.random.default_rng(0).uniform(1.3, 1.4, len(frame)))


def test_without_predictors_the_usable_columns_are_listed():
    with pytest.raises(MedtreeError, match=r"usable columns are: hospital, surgery, days, ward\..*charges"):
        medtree_sql.standards(with_charges(), **STUDY | {"features": None})


def test_all_leaves_out_what_restates_the_payment_and_screens_the_rest():
    model = checked(with_charges(), features="all", min_importance=5)
    study = model.forest.study
    assert study.restating in (("charges", "daily"), ("daily", "charges"))
    assert [(each.name, each.kept) for each in study.candidates][::3] == [("surgery", True), ("hospital", False)]
    assert [feature.name for feature in model.forest.features] == ["surgery", "days", "ward"]
    notes = " ".join(study_notes(model.forest, "en"))
    assert "restate the payment: " in notes
    assert "reward longer stays" in notes

    unscreened = medtree_sql.standards(with_charges(), **STUDY | {"features": "all"}, screen=False, exclude="days")
    assert [feature.name for feature in unscreened.forest.features] == ["hospital", "surgery", "ward"]
    assert "longer stays" not in " ".join(study_notes(unscreened.forest, "en"))


def test_small_diseases():
    model = checked(claims((("A", 400), ("B", 59), ("C", 19))))
    a, b, c = model.forest.study.diseases
    assert min(group.n for group in a.groups) >= 30
    assert (len(b.groups), len(c.groups), c.groups[0].limit) == (1, 1, None)
    assert b.groups[0].limit > 0
    assert "No limit for diseases of under 20 cases (1): C." in study_notes(model.forest, "en")


def test_a_cap_a_first_split_and_own_cuts():
    model = checked(claims(), max_leaves=4, first_split="ward", cuts={"days": [7, 14]})
    for tree in model.forest.trees[:2]:
        assert 2 <= len(tree.leaves()) <= 4
        assert tree.root.split.feature == "ward"
        assert {cut for node in tree.inner_nodes() for cut in node.split.cuts} <= {7, 14}
    assert [cell.high for cell in model.forest.study.diseases[0].factors["days"]] == [7, 14, None]


@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "chaid", "features": "days"}, {"algorithm": "chaid", "features": "ward"}]
)
def test_merging_siblings_recomputes_the_figures(tmp_path, options):
    frame = claims((("A", 2500), ("B", 100)))
    before = medtree_sql.standards(frame, **STUDY | options)
    tree = before.forest.trees[0]
    pairs = (tree.children(node)[-2:] for node in tree.inner_nodes())
    first, second = next(pair for pair in pairs if all(map(tree.is_leaf, pair)))
    after = checked(frame, tmp_path, merge=f"A:{first.id}+{second.id}", **options)
    sizes = sorted(leaf.n for leaf in tree.leaves() if leaf not in (first, second))
    assert sorted(leaf.n for leaf in after.forest.trees[0].leaves()) == sorted([*sizes, first.n + second.n])


@pytest.mark.parametrize(
    ("request_", "message"), [("A:1+2", "siblings. These are"), ("Z:2+3", "no disease 'Z'"), ("2+3", "DISEASE:4")]
)
def test_a_wrong_merge_says_what_can_be_merged(request_, message):
    with pytest.raises(MedtreeError, match=message):
        medtree_sql.standards(claims(), merge=request_, **STUDY)


def test_several_merges_may_name_a_disease_with_a_comma():
    merges = parse_merges(["Fracture, hip:10+11, A:4 + 5+6", "A:2+3"], grouped=True)
    assert merges == [("Fracture, hip", [10, 11]), ("A", [4, 5, 6]), ("A", [2, 3])]


def test_pruning_leaves_no_stale_limit():
    model = medtree_sql.standards(claims(), **STUDY)
    assert "medtree_limit" in model.to_sql("duckdb", "t")
    assert "medtree_limit" not in model.prune(ccp_alpha=0.1).to_sql("duckdb", "t")
    with pytest.raises(MedtreeError, match="no standards"):
        medtree_sql.audit(model.prune(ccp_alpha=0.1), claims())


@pytest.mark.parametrize(
    "options",
    [{"algorithm": "id3"}, {"limit_rule": "percentile", "limit_k": 0.95}, {"stay": None, "min_stay": 2}, {"limt_k": 2}],
)
def test_options_at_odds_are_refused(options):
    with pytest.raises(medtree_sql.errors.UsageError):
        medtree_sql.standards(claims(), **STUDY | options)


def test_a_flag_of_zeros_and_ones_is_worded_with_its_names():
    frame = claims().assign(surgery=lambda rows: (rows["surgery"] == "yes").astype(int))
    options = STUDY | {"features": "surgery", "by": None, "value_labels": {"surgery": {"1": "operated"}}}
    assert list(medtree_sql.standards(frame, **options).leaves["rule"]) == ["surgery = 0", "surgery = operated"]
