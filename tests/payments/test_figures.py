"""Every figure against pandas and SciPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import medtree_sql
from medtree_sql.payments.tables import exclusions_table, standards_table
from tests.payments.tables import STUDY, check_study, claims, fence, percentile, same
from tests.servers import on

REAL = {
    "sparcs_msk": ("total_costs", "disease_group", "los", ["los", "severity", "med_surg", "procedure_code", "payer2"]),
    "support2": ("totcst", "dzgroup", "slos", ["slos", "age", "num_co", "income", "alb", "avtisst"]),
}


def kept_by_the_view(database, folder, key):
    database.run((folder / "view.sql").read_text(encoding="utf-8"))
    scored = database.query("SELECT * FROM claims_scored").sort_values(key, ignore_index=True)
    return scored, scored["medtree_status"] != "excluded"


@on("duckdb", "postgresql")
@pytest.mark.parametrize("name", REAL)
def test_real_tables(database, reference, name, tmp_path):
    payment, by, stay, features = REAL[name]
    frame = pd.read_csv(reference / "data" / f"{name}.csv")[["row_id", payment, by, *features]]
    source = database.put(frame, "claims")
    model = medtree_sql.standards(
        source, "claims", payment=payment, by=by, stay=stay, features=features, key="row_id", output=tmp_path
    )

    scored, is_kept = kept_by_the_view(database, tmp_path, "row_id")
    assert is_kept.equals((frame[stay] >= 1) & (frame[payment] >= 100) & frame[by].notna())
    study = model.forest.study
    check_study(study, frame.assign(medtree_leaf=scored["medtree_leaf"])[is_kept], payment, by)
    assert len(study.groups) > 2 * len(study.diseases)
    assert exclusions_table(model.forest)["n"].sum() + study.totals.n == len(frame)
    table = standards_table(model.forest).set_index(["group", "leaf"])
    priced = scored[is_kept].join(table, on=[by, "medtree_leaf"])
    for output, column in (("limit", "limit"), ("standard", "mean"), ("prediction", "mean")):
        np.testing.assert_allclose(priced[f"medtree_{output}"].astype(float), priced[column], rtol=1e-14)


def test_every_engine_gives_the_same_figures(database, tmp_path):
    frame = claims()
    frame["paid"] = frame["paid"].round(-1)  # ties, for the ranks
    frame.loc[::17, "ward"] = None
    frame.loc[:5, "days"] = 0
    drop = "dear: paid / days > 4000 AND ward LIKE 'w%'"
    source = database.put(frame, "claims")
    model = medtree_sql.standards(source, "claims", drop=drop, output=tmp_path, **STUDY)
    scored, is_kept = kept_by_the_view(database, tmp_path, "id")
    assert is_kept.equals((frame["days"] >= 1) & ~((frame["paid"] / frame["days"] > 4000) & (frame["ward"] == "west")))
    check_study(model.forest.study, frame.assign(medtree_leaf=scored["medtree_leaf"])[is_kept], "paid", "disease")
    local = medtree_sql.standards(frame, drop=drop, **STUDY)
    pd.testing.assert_frame_equal(standards_table(model.forest), standards_table(local.forest))
    for function, part in ((medtree_sql.audit, "total"), (medtree_sql.evaluate, "metrics")):
        expected = getattr(function(model, frame), part)
        assert getattr(function(model, source, "claims"), part) == pytest.approx(expected, abs=1e-6)
    medtree_sql.audit(model, source, "claims", flagged=tmp_path / "flagged.csv")
    assert len(pd.read_csv(tmp_path / "flagged.csv")) == model.forest.study.totals.n_over
    by_ward = medtree_sql.audit(model, source, "claims", group_by="ward,hospital", where="days < 9").table
    pd.testing.assert_frame_equal(
        by_ward, medtree_sql.audit(model, frame.query("days < 9"), group_by="ward,hospital").table
    )


@on("postgresql", "mariadb", "mysql")
def test_select_is_the_only_right_needed(database):
    frame = claims()
    database.put(frame, "claims")
    model = medtree_sql.standards(database.reader(), "claims", **STUDY)
    check_study(model.forest.study, frame.join(model.score(frame)), "paid", "disease")
    assert medtree_sql.audit(model, database.reader(), "claims").total["n_over"] == model.forest.study.totals.n_over


@pytest.mark.parametrize(
    ("options", "limit_of"),
    [
        ({"limit_k": 0.5}, lambda x: percentile(x, 75) + 0.5 * (percentile(x, 75) - percentile(x, 25))),
        ({"limit_rule": "sd"}, lambda x: x.mean() + 2 * x.std()),
        ({"limit_rule": "lognormal", "limit_k": 1}, lambda x: np.exp(np.log(x).mean() + np.log(x).std())),
        ({"limit_rule": "percentile", "limit_k": 87.5}, lambda x: percentile(x, 87.5)),
        ({"limit_rule": "multiple", "limit_k": 1.2}, lambda x: 1.2 * x.mean()),
        ({"algorithm": "exhaustive-chaid"}, fence),
    ],
)
def test_limit_rules(options, limit_of):
    frame = claims()
    model = medtree_sql.standards(frame, **STUDY, **options)
    check_study(model.forest.study, frame.join(model.score(frame)), "paid", "disease", limit_of)


def one_group(amounts, **options):
    frame = pd.DataFrame({"paid": amounts, "x": np.arange(len(amounts)) % 2})
    settings = {"payment": "paid", "features": "x", "min_cases": 1, "max_depth": 0, "cv": 0} | options
    (group,) = medtree_sql.standards(frame, **settings).forest.study.groups.values()
    return group


def test_percentiles_are_those_of_spss():
    amounts = [1200, 1500, 1800, 2100, 2600, 3400, 5200, 9800]
    assert (one_group(amounts).limit, one_group(amounts).n_over) == (9512.5, 1)
    assert one_group(amounts).standard == 3450
    assert one_group(amounts, standard="median").standard == 2350
    assert one_group(amounts, standard="mean-within-limit").standard == pytest.approx(np.mean(amounts[:-1]))


@pytest.mark.parametrize("rule", ["iqr", "sd", "lognormal"])
def test_a_fixed_price_is_never_over_its_limit(rule):
    group = one_group([1234.57] * 41, limit_rule=rule)
    assert (group.limit, group.n_over, group.sd, group.flags) == (1234.57, 0, 0, ("no_spread",))


def test_one_huge_bill_is_flagged():
    assert one_group([*range(1000, 1040), 900_000]).flags == ("high_cv", "mean_above_limit")


def test_large_amounts_lose_no_digits():
    assert one_group([4_000_000_001, 4_000_000_003] * 15).sd == pytest.approx(np.std([1, 3] * 15, ddof=1), rel=1e-12)


@settings(max_examples=12)
@given(st.integers(50, 9000), st.sampled_from([0.001, 0.5, 3]), st.integers(-3, 2), st.floats(50, 99))
def test_percentiles_of_a_group_with_many_bands(n, spread, decimals, percent):
    x = 100 + np.random.default_rng(n).lognormal(8, spread, n).round(decimals)
    group = one_group(x, limit_rule="percentile", limit_k=percent, show_small=True)
    assert same([group.p25, group.median, group.p75, group.limit], list(percentile(x, [25, 50, 75, percent])))


@settings(max_examples=12)
@given(st.lists(st.integers(100, 130) | st.integers(100, 10**7), min_size=4, max_size=60))
def test_quartiles_and_excess_of_any_amounts(amounts):
    group, x = one_group(amounts, show_small=True), np.array(amounts, dtype=float)
    assert same([group.p25, group.median, group.p75], list(percentile(x, [25, 50, 75])))
    assert group.n_over == (x > fence(x)).sum()
    assert same(group.excess, np.maximum(x - fence(x), 0).sum())
