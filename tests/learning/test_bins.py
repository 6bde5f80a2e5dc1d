"""The parts that make a binned search exact: ceilings, arcs, and plans that only large tables take."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medtree_sql import fit
from medtree_sql.training import bins, candidates, cohorts, dataset, grower, planting, profile, rows, zoom
from medtree_sql.tree.codings import GRID_BITS
from medtree_sql.tree.search.arcs import Arcs
from medtree_sql.tree.search.criteria import CLASS_CRITERIA, SquaredError
from medtree_sql.tree.search.cuts import Cuts
from medtree_sql.tree.search.histogram import Histogram, distinct_rows
from tests.learning import oracle
from tests.learning.oracle import FEATURES, measured_table, random_table
from tests.support import assert_same, bin_small_tables

seeds = st.integers(0, 10**6)
CODES = 16


@given(seeds, st.sampled_from([("squared_error", 0), ("gini", 2), ("gini", 6), ("entropy", 3), ("twoing", 4)]))
def test_a_bin_is_promising_for_the_gain_of_any_cut_in_or_beside_it(seed, target):
    name, classes = target
    rng = np.random.default_rng(seed)
    code, w = np.sort(rng.integers(0, 8, 40)), rng.uniform(0.2, 3, 40)
    y = rng.integers(0, classes, 40) if classes else rng.normal(size=40)
    # Sorting by the target within each bin gives the inner cuts their highest gain.
    y = y[np.lexsort([y * rng.choice([-1, 1]), code])]
    terms = [w * (y == c) for c in range(classes)] if classes else [w, w * y, w * y * y]
    codes, entry = np.unique(code, return_inverse=True)
    stats = np.array([np.bincount(entry, term) for term in [np.ones(40), *terms]])
    histogram = Histogram(8, False, np.array([len(codes)]), codes, stats)
    criterion = CLASS_CRITERIA[name] if classes else SquaredError(weighted=True)

    def promising(gain):
        with np.errstate(all="ignore"):
            return set(Cuts(histogram, criterion, 1, binned=True).promising(lambda ceiling, _: ceiling >= gain))

    for cut in range(1, 40):
        gain = oracle.gain(y, w, np.arange(40) < cut, name)
        assert {entry[cut - 1], entry[cut]} <= promising(gain * (1 - 1e-9) - 1e-12)
    assert not promising(1.01 * oracle.impurity(y, w, "entropy" if classes else name) + w.sum())


@given(seeds)
def test_arcs_cover_the_wanted_codes_and_leave_out_the_fullest_gap(seed):
    rng = np.random.default_rng(seed)
    node, code = np.nonzero(rng.random((6, CODES)) < 0.7)
    histogram = Histogram(
        CODES, False, np.bincount(node, minlength=6), code, rng.integers(1, 99, (1, len(node))).astype(float)
    )
    wanted = np.union1d(np.flatnonzero(rng.random(len(node)) < 0.15), [rng.integers(len(node))])
    arcs = Arcs.holding(histogram, wanted, CODES, np.zeros(6, np.intp))

    def codes_on(first, length):
        return {(first + step) % CODES for step in range(length)}

    def rows_on(at, codes):
        return histogram.stats[0, (node == at) & np.isin(code, list(codes))].sum()

    for at in range(6):
        needed = set(code[wanted][node[wanted] == at])
        covers = [codes_on(first, length) for first in range(CODES) for length in range(CODES + 1)]
        ours = codes_on(arcs.first[at], arcs.length[at])
        assert needed <= ours
        assert rows_on(at, ours) == min(rows_on(at, cover) for cover in covers if needed <= cover)
        low, high, ahead = (part[:, at] for part in arcs.stretches())
        along = [code + ahead[stretch] for stretch in (0, 1) for code in range(low[stretch], high[stretch])]
        assert along == list(range(arcs.length[at]))
    assert (arcs.along(histogram) < arcs.bins[node])[wanted].all()


@given(seeds, st.integers(1, 15))
def test_sectors_are_those_that_the_wanted_bins_reach_into(seed, bits):
    rng, coarse = np.random.default_rng(seed), np.array([GRID_BITS - bits])
    code = np.unique([*rng.integers(0, 1 << bits, 3), (1 << bits) - 1])
    histogram = Histogram(1 << bits, False, np.array([len(code)]), code, np.ones((1, len(code))))
    arcs = Arcs.holding(histogram, np.arange(len(code)), 1 << GRID_BITS, coarse)
    (mask,) = candidates.Wanted(histogram, arcs, np.zeros(1, np.intp)).sectors.tolist()
    finest = np.arange(1 << GRID_BITS)
    reached = set(finest[np.isin(finest >> coarse, code)] * 64 >> GRID_BITS)
    assert {sector for sector in range(64) if mask >> sector & 1} == reached


SPREADS = {
    "neighbouring doubles": lambda rng, n: 1 + rng.integers(0, 90, n) * 2.0**-52,
    "one far outlier": lambda rng, n: np.append(rng.normal(size=n - 1), 1e50),
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-290,
    "subnormal": lambda rng, n: rng.normal(size=n) * 1e-315,
    "every magnitude": lambda rng, n: rng.choice([-1, 1], n) * 10.0 ** rng.uniform(-50, 50, n),
    "mostly zero": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.3),
}


@pytest.mark.parametrize("spread", SPREADS)
@settings(max_examples=4)
@given(seeds, st.sampled_from([0, 0.1]), st.sampled_from([0, 300]))
def test_bins_change_no_split_or_surrogate_however_the_values_lie(spread, seed, missing, tied_values):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": SPREADS[spread](rng, 300), "b": SPREADS[spread](rng, 300), "id": range(300)})
    frame["y"] = frame["a"].rank(pct=True) + frame["b"].rank(pct=True) ** 9 + rng.normal(0, 0.2, 300)
    frame["a"] = frame["a"].mask(rng.random(300) < missing)
    # Leaves come early and late, so the rows of some surrogates' nodes have long come to rest.
    options = {"target": "y", "features": "a,b", "key": "id", "max_depth": 5, "min_samples_leaf": 12, "cv": 3}
    expected = fit(frame, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(profile, "MOST_VALUES", 6)
        patch.setattr(bins, "BIN_BITS", (2, 3))
        patch.setattr(bins, "FEWEST_BITS", 2)
        patch.setattr(profile, "_TIED_VALUES", tied_values)
        patch.setattr(zoom, "ROWS_WORTH_SHARPENING", 0)
        patch.setattr(zoom, "CROWDED_BIN", 2)
        model = fit(frame, **options)
    assert_same(model, expected)
    ours, theirs = (
        [(node.split, node.surrogates) for node in each.forest.trees[0].nodes] for each in (model, expected)
    )
    assert ours == theirs


@pytest.mark.parametrize("layout", ["copies", "cohorts", "lanes"])
@settings(max_examples=5)
@given(seeds, st.sampled_from([0, 3]), st.sampled_from([{}, {"weight": "w"}, {"by": "site"}, {"max_surrogates": 0}]))
def test_fewer_bins_for_weak_predictors_change_no_split_or_surrogate(layout, seed, classes, more):
    frame = measured_table(seed, 900, classes)
    options = {"target": "y", "key": "id", "max_depth": 3, "min_samples_leaf": 40, "cv": 3, **more}
    options["features"] = [name for name in frame if name.startswith("x")] + ["ward"]
    expected, spared = fit(frame, **options), {}

    def enough_bits(*arguments):
        spared.update(found := bins.enough_bits(*arguments))
        return found

    with pytest.MonkeyPatch.context() as patch:
        bin_small_tables(patch)
        patch.setattr(grower, "enough_bits", enough_bits)
        if layout != "copies":
            patch.setattr(planting, "SMALL_TABLE", 0)
            patch.setattr(planting, "SMALL_GROUP", 0)
            patch.setattr(cohorts, "ROWS_PER_COHORT", 0 if layout == "cohorts" else 200)
        model = fit(frame, **options)
    assert spared
    assert_same(model, expected)
    for ours, theirs in zip(model.forest.trees, expected.forest.trees, strict=True):
        assert [(node.split, [other.split for other in node.surrogates]) for node in ours.nodes] == [
            (node.split, [other.split for other in node.surrogates]) for node in theirs.nodes
        ]


@pytest.mark.parametrize("plan", ["in lanes"], indirect=True)
def test_a_deep_tree_of_small_amounts_beside_huge_ones_keeps_its_precision(plan):
    """The small group's squares are lost in rounding, both in its bins and at its leaves of several depths."""
    small = random_table(3, 200, 0.1).assign(site="small")
    huge = random_table(4, 200, 0.1).assign(site="huge", y=lambda table: table["y"] * 1e5)
    options = {"target": "y", "features": FEATURES, "key": "id", "max_depth": 7, "min_samples_leaf": 5, "cv": 3}
    together = fit(pd.concat([huge, small]), by="site", **options).pruning_table.query("group == 'small'")
    alone = fit(small, **options).pruning_table
    np.testing.assert_allclose(together[["risk", "cv_risk", "cv_se"]], alone[["risk", "cv_risk", "cv_se"]], rtol=1e-6)


@settings(max_examples=4)
@given(seeds, st.sampled_from([0, 3]), st.sampled_from([0, 3]))
def test_rows_summed_only_at_their_roots_give_the_same_trees(tmp_path_factory, seed, classes, cv):
    frame = random_table(seed, 400, 0.1, classes).assign(site=lambda table: table["id"] % 3)
    options = {"target": "y", "features": "days,ward,unit", "by": "site", "key": "id", "weight": "w", "cv": cv}
    expected = fit(frame, max_depth=3, **options)
    path = tmp_path_factory.mktemp("twins") / "claims.duckdb"
    with duckdb.connect(path) as connection:
        connection.from_df(frame).create("claims")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SMALL_TABLE", "SMALL_GROUP", "TWINS_WORTH_SUMMING"):
            patch.setattr(planting, name, 0)
        patch.setattr(rows, "_SAMPLE", 300)
        patch.setattr(rows, "_TWINS_WORTH_COMPRESSING", np.inf)
        log = path.with_suffix(".sql")
        assert_same(fit(path, max_depth=3, log_sql=log, **options), expected)
    assert "GROUP BY p0, k0" in log.read_text()


@pytest.mark.parametrize("plan", ["in cohorts"], indirect=True)
@pytest.mark.parametrize("in_transaction", [False, True])
def test_rows_move_in_place_on_a_read_only_connection_and_its_table_is_untouched(plan, tmp_path, in_transaction):
    frame, path, log = random_table(5, 300, 0.1), tmp_path / "claims.duckdb", tmp_path / "log.sql"
    options = {"target": "y", "features": FEATURES, "key": "id", "max_depth": 3, "cv": 3}
    with duckdb.connect(path) as connection:
        connection.from_df(frame).create("claims")
    with duckdb.connect(path, read_only=True) as connection:
        connection.execute("BEGIN" if in_transaction else "SELECT 1")
        assert_same(fit(connection, log_sql=log, **options), fit(frame, **options))
        assert connection.sql("SELECT table_name FROM information_schema.tables").fetchall() == [("claims",)]
    updated = {line.split()[1][:8] for line in log.read_text().splitlines() if line.startswith("UPDATE")}
    assert updated == {"medtree_"}


def test_id3s_least_gain_is_judged_on_the_exact_cut(monkeypatch):
    """At the root `dose` loses to `ward`, and only a cut inside one of its bins has the least gain."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"ward": rng.choice(list("abcd"), 120_000), "dose": rng.random(120_000)})
    frame["y"] = np.where(frame["ward"] == "a", np.where(frame["dose"] < 0.37, "p", "q"), frame["ward"])
    monkeypatch.setattr(bins, "BIN_BITS", (1, 1))
    monkeypatch.setattr(dataset, "_LARGE", 0)
    options = {"target": "y", "algorithm": "id3", "cv": 0, "max_depth": 2}
    exact = fit(frame, features="dose", **options).splits["score"][0]
    model = fit(frame, min_gain=0.99 * exact, **options)
    assert set(model.splits.query("chosen")["feature"]) == {"ward", "dose"}


@given(seeds, st.integers(1, 25), st.sampled_from([1, 50, 2**31 - 1]))
def test_distinct_rows_are_numpys(seed, columns, largest):
    rng = np.random.default_rng(seed)
    table = rng.choice(np.array([-1, 0, largest], np.int32), (20, columns))[rng.integers(0, 20, 40)]
    for ours, numpys in zip(distinct_rows(table), np.unique(table, axis=0, return_inverse=True), strict=True):
        np.testing.assert_array_equal(ours, numpys)
