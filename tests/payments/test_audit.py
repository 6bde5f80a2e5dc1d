import io

import numpy as np
import pandas as pd
import pytest

import medtree_sql
from medtree_sql import MedtreeError
from medtree_sql.payments.tables import standards_table
from tests.payments.tables import STUDY, claims
from tests.support import medtree


@pytest.fixture(scope="module")
def model():
    return medtree_sql.standards(claims((("A", 500), ("B", 300), ("small", 12), ("one", 1))), **STUDY)


@pytest.fixture
def later():
    frame = claims((("A", 900), ("B", 600), ("small", 30), ("one", 5), ("new", 20)), seed=2)
    frame.loc[frame["hospital"] == "H2", "paid"] *= 1.5
    frame.loc[:6, "days"] = 0
    frame.loc[7:19, "surgery"] = None
    return frame


def test_figures_by_hospital(model, later):
    result = medtree_sql.audit(model, later, group_by="hospital")
    prices = standards_table(model.forest).set_index(["group", "leaf"])[["standard", "limit", "weight"]]
    rows = later.join(model.score(later)).join(prices, on=["disease", "medtree_leaf"])
    parts = [*(part for _, part in rows.groupby("hospital")), rows]
    for found, part in zip([*result.table.to_dict("records"), result.total], parts, strict=True):
        status = part["medtree_status"]
        priced = part[status.isin(["ok", "fallback"]) & part["standard"].notna()]
        over = priced["paid"] - priced["limit"]
        expected = {
            "claims": len(part),
            "n": len(priced),
            "n_over": (over > 0).sum(),
            "share_over": (over > 0).sum() / over.count(),
            "excess": over.clip(lower=0).sum(),
            "paid": priced["paid"].sum(),
            "expected": priced["standard"].sum(),
            "observed_expected": priced["paid"].sum() / priced["standard"].sum(),
            "case_mix_index": priced["weight"].mean(),
            "n_excluded": (part["days"] == 0).sum(),
            "n_no_tree": (part["disease"] == "new").sum(),
            "n_no_standard": (part["disease"] == "one").sum(),
            "n_fallback": (status == "fallback").sum(),
            "n_no_limit": (part["disease"] == "small").sum(),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert result.total["n_fallback"] == 13
    assert result.table.set_index("hospital")["observed_expected"].idxmax() == "H2"
    assert not any("voids" in note for note in result.notes)


def test_comparing_by_a_split_column_is_said_to_be_void(model, later):
    assert "voids" in medtree_sql.audit(model, later, group_by="WARD").notes[0]


def test_small_units_are_pooled_and_small_sums_withheld(model, later):
    (row,) = medtree_sql.audit(model, later, group_by="id").table.to_dict("records")
    assert (row["id"], row["claims"]) == ("(others, pooled)", len(later))

    later.loc[[100, 101], ["hospital", "paid"]] = "clinic", 1e6
    result = medtree_sql.audit(model, later, group_by="hospital")
    assert result.table["paid"].isna().sum() == result.table["excess"].isna().sum() == 2
    assert result.total["paid"] > 2e6
    shown = medtree_sql.audit(model, later, group_by="hospital", show_small=True).table.set_index("hospital")
    assert shown.loc["clinic", "paid"] == 2e6


def test_flagged_claims_are_written_only_on_request(model, later, tmp_path):
    model.save(tmp_path / "model.json")
    later.to_csv(tmp_path / "later.csv", index=False)
    command = ("audit", tmp_path / "model.json", tmp_path / "later.csv", "--group-by", "hospital")
    printed = medtree(*command, "--format", "csv", "-o", tmp_path / "audit.csv")
    assert "7700" not in printed.output.replace(".", " ").split()
    table = pd.read_csv(tmp_path / "audit.csv")
    pd.testing.assert_frame_equal(table, pd.read_csv(io.StringIO(printed.stdout)))
    assert len(list(tmp_path.iterdir())) == 3

    medtree(*command, "--flagged", tmp_path / "flagged.csv")
    flagged = pd.read_csv(tmp_path / "flagged.csv")
    assert len(flagged) == table["n_over"].sum()
    assert flagged["medtree_excess"].is_monotonic_decreasing
    np.testing.assert_allclose(flagged["medtree_excess"], flagged["paid"] - flagged["medtree_limit"])
    assert set(flagged["id"]) < set(later["id"])
    assert "--overwrite" in medtree(*command, "--flagged", tmp_path / "flagged.csv", status=1).output
    assert "also an input" in medtree(*command, "--flagged", tmp_path / "later.csv", "--overwrite", status=1).output


def test_what_cannot_be_audited(model, later):
    with pytest.raises(MedtreeError, match="no column 'paid'"):
        medtree_sql.audit(model, later.drop(columns="paid"))
    with pytest.raises(MedtreeError, match="no claims"):
        medtree_sql.audit(model, later, where="days > 999")
    with pytest.raises(MedtreeError, match="infinite"):
        medtree_sql.audit(model, later.assign(paid=np.inf))


def test_a_claim_exactly_at_its_limit_is_not_over_it(model, tmp_path):
    frame = claims((("A", 60),), seed=3)
    frame["paid"] = model.score(frame)["medtree_limit"] + np.repeat([0.01, 0], [4, 56])
    total = medtree_sql.audit(model, frame, flagged=tmp_path / "over.csv").total
    assert (total["n"], total["n_over"], total["excess"]) == (60, 4, pytest.approx(0.04))
    assert len(pd.read_csv(tmp_path / "over.csv")) == 4
