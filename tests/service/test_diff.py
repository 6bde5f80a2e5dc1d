"""`diff`, against pandas."""

import json

import pandas as pd
import pytest

import medtree_sql
from tests.servers import on
from tests.service.funds import STUDY, claims, published, standards
from tests.support import medtree


def scored(model, frame):
    rules = model.leaves.set_index(["group", "leaf"]).rule.rename_axis(["disease", "medtree_leaf"])
    rows = frame.join(model.score(frame)).join(rules, on=["disease", "medtree_leaf"])
    priced = rows.medtree_status.isin(["ok", "fallback"])
    return rows.assign(price=rows.medtree_standard.where(priced), over=priced & (rows.payment > rows.medtree_limit))


def test_the_impact_equals_a_count_by_pandas(database):
    frame = claims(500, seed=7, prices=1.2)
    frame.loc[:4, "disease"], frame.loc[5:9, "payment"], frame.loc[10:12, "surgery"] = "new", 3.0, None
    found = medtree_sql.diff(standards(1), standards(2), database.put(frame), "claims", where="id <= 450")
    old, new = (scored(standards(version), frame[frame.id <= 450]) for version in (1, 2))
    expected = {
        "claims": 450,
        "changed_rule": (old.rule.fillna("") != new.rule.fillna("")).sum(),
        # The trees differ only in their cut in age, so a claim changes group only by falling between the cuts.
        "changed_group": (old.rule.str.contains("age <") != new.rule.str.contains("age <"))[old.rule.notna()].sum(),
        "newly_over": (new.over & ~old.over).sum(),
        "no_longer_over": (old.over & ~new.over).sum(),
        "money_change": new.price.sum() - old.price.sum(),
    }
    for side, rows in (("old", old), ("new", new)):
        expected[f"{side}_priced"], expected[f"{side}_over"] = rows.price.count(), rows.over.sum()
        expected[f"{side}_excess"] = (rows.payment - rows.medtree_limit)[rows.over].sum()
    assert {name: found.impact[name] for name in expected} == pytest.approx(expected)
    assert 0 < found.impact["changed_group"] < found.impact["changed_rule"]
    assert found.impact_by_group.money_change.sum() == pytest.approx(expected["money_change"])


def test_groups_are_matched_by_their_rules():
    dearer = medtree_sql.standards(claims(seed=1), **STUDY, limit_k=3)
    found = medtree_sql.diff(standards(1), dearer)
    assert set(found.groups.change) == {"repriced"}
    assert all(found.groups.new_limit > found.groups.old_limit)
    assert found.settings.values.tolist() == [["limit_k", "1.5", "3.0"]]
    assert set(medtree_sql.diff(dearer, dearer).groups.change) == {"same"}
    moved = medtree_sql.diff(standards(1), standards(2)).groups
    assert set(moved.rule[moved.change == "added"]) == set(standards(2).leaves.rule)


def test_the_excess_of_one_claim_is_withheld():
    one = claims(1).assign(payment=987_654.0)
    impact = medtree_sql.diff(standards(1), standards(2), one).impact
    assert (impact["old_over"], impact["old_excess"], impact["new_excess"]) == (1, None, None)


def test_claims_that_have_no_payment_yet():
    impact = medtree_sql.diff(standards(1), standards(2), claims().drop(columns="payment")).impact
    assert impact["money_change"] > 0
    assert "newly_over" not in impact


def test_classifiers():
    frame = claims()
    old, new = (
        medtree_sql.fit(frame, target="surgery", features=f, max_depth=4, cv=0) for f in ("payment", "payment,age")
    )
    impact = medtree_sql.diff(old, new, frame).impact
    assert impact["changed_class"] == (old.predict(frame) != new.predict(frame)).sum() > 0
    with pytest.raises(medtree_sql.MedtreeError, match="cannot be compared"):
        medtree_sql.diff(old, standards(1))


@on("sqlite")
def test_the_command_takes_files_and_registered_versions(database, tmp_path):
    source = published(database, 1)
    standards(2).save(model := tmp_path / "new.json")
    claims().to_csv(table := tmp_path / "claims.csv", index=False)
    registered = medtree("diff", "limits@1", model, "--db", source, "--table", "claims", "--format", "json")
    from_file = medtree("diff", "limits", model, table, "--db", source, "--format", "json")
    pd.testing.assert_frame_equal(
        *(pd.DataFrame(json.loads(each.stdout)["impact"]) for each in (registered, from_file))
    )
    assert "Of 600 claims" in medtree("diff", "limits", model, table, "--db", source).output
    assert "Did you mean 'limits'" in medtree("diff", "limit", model, "--db", source, status=1).output
