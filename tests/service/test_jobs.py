"""`medtree run`."""

from pathlib import Path

import numpy as np
import pytest

import medtree_sql
from medtree_sql import MedtreeError
from medtree_sql.jobs import running
from medtree_sql.jobs.example import example_job
from tests.servers import on
from tests.service.funds import (
    STUDY,
    claims,
    job_file,
    live_version,
    published,
    standards,
    statuses,
    with_registry_slowly,
)
from tests.support import medtree

REFIT = {"standards": STUDY | {"where": "id <= 400"}, "evaluate": {"where": "id > 400"}}


@with_registry_slowly
def test_a_whole_job_is_safe_to_repeat(database, tmp_path):
    source = published(database, 1)
    gates = {
        "min_rows": 400,
        "min_riv": 0.5,
        "max_error_increase": 0.2,
        "max_money_change": 0.1,
        "max_changed_group": 0.2,
    }
    job = job_file(
        tmp_path, source, **REFIT, drift={"max_unseen": 0.0}, publish=gates | {"automatic": True}, score={"key": "id"}
    )
    first, second = medtree_sql.run(job), medtree_sql.run(job)
    assert (first.status, first.published, first.rows_scored, len(first.checks)) == ("ok", True, 600, 6)
    assert (second.status, second.published, second.rows_scored, second.draft) == ("ok", False, 0, 2)
    assert (live_version(database), statuses(source)) == (2, ["retired", "live"])
    held_out = claims().query("id > 400")
    errors = held_out.payment - medtree_sql.load_registered("limits", source).predict(held_out)
    riv = 1 - (errors**2).sum() / ((held_out.payment - held_out.payment.mean()) ** 2).sum()
    assert medtree_sql.models(source).held_out_riv[1] == pytest.approx(riv)
    runs = medtree_sql.history(source)["runs"]
    assert runs[["outcome", "version", "rows_scored"]].values.tolist() == [["ok", 2, 600], ["ok", 2, 0]]


@on("sqlite")
@pytest.mark.parametrize(
    ("publish", "status"),
    [
        ({"min_rows": 1}, 0),
        ({"automatic": True, "min_rows": 401}, 3),
        ({"automatic": True, "min_rows": 1, "min_riv": 0.99}, 3),
        ({"automatic": True, "max_money_change": 0.1}, 3),
        ({"automatic": True, "max_changed_group": 0.01}, 3),
    ],
)
def test_a_draft_needs_both_permission_and_its_gates(database, tmp_path, publish, status):
    source = published(database, 3)
    job = job_file(tmp_path, source, **REFIT, publish=publish, score={"key": "id"})
    assert "was not published" in medtree("run", job, status=status).output
    assert statuses(source) == ["live", "draft"]
    assert set(database.query("SELECT * FROM limits_scored").medtree_version) == {1}
    assert list(medtree_sql.history(source)["runs"].outcome) == ["attention" if status else "ok"]


@on("sqlite")
def test_a_worse_refit_is_held_back(database, tmp_path):
    source = published(database, 1)
    blunt = REFIT | {"standards": REFIT["standards"] | {"features": ["ward"]}}
    outcome = medtree_sql.run(
        job_file(tmp_path, source, **blunt, publish={"automatic": True, "max_error_increase": 0.5})
    )
    assert (outcome.status, outcome.version) == ("attention", 1)


@on("sqlite")
def test_gates_that_measured_nothing_publish_nothing(database, tmp_path):
    job = job_file(tmp_path, database.put(claims()), **REFIT, publish={"automatic": True, "max_money_change": 0.5})
    assert medtree_sql.run(job).version is None


@on("sqlite")
def test_a_job_does_not_undo_a_rollback(database, tmp_path):
    source = published(database, 1)
    job = job_file(tmp_path, source, standards=STUDY, publish={"automatic": True, "min_rows": 1})
    assert medtree_sql.run(job).published
    medtree_sql.rollback("limits", source)
    assert "it was live before" in medtree("run", job).output
    assert statuses(source) == ["live", "retired"]


@on("duckdb")
def test_a_classifier_job(database, tmp_path):
    source = database.put(claims())
    fit = {"target": "surgery", "features": "payment,age", "where": "id <= 400", "max_depth": "none", "cv": 3}
    sections = {"fit": fit, "evaluate": {"where": "id > 400"}, "drift": {}, "report": {"output": "out/v{version}.html"}}
    outcome = medtree_sql.run(job_file(tmp_path, source, **sections, publish={"automatic": True, "min_accuracy": 0.8}))
    assert outcome.published
    assert "surgery" in (tmp_path / "out" / "v1.html").read_text(encoding="utf-8")


@with_registry_slowly
def test_drift_equals_a_count_by_pandas(database, tmp_path):
    source, model = published(database, 1), standards(1)
    recent = claims(300, seed=9, prices=1.3).query("age > 50").reset_index(drop=True)
    recent.loc[:9, "disease"], recent.loc[10:14, "surgery"], recent.loc[15:20, "surgery"] = "new", "robot", None
    recent.loc[21:24, "payment"] = 5.0
    database.put(recent, "recent")
    job = job_file(tmp_path, source, drift={"table": "recent", "max_unseen": 0.01, "max_group_shift": 0.9})
    outcome = medtree_sql.run(job)
    scored = recent.join(model.score(recent)).query("payment >= 100")
    placed = scored[scored.disease != "new"]
    now = placed.groupby(["disease", "medtree_leaf"]).size() / len(placed)
    then = model.leaves.set_index(["group", "leaf"]).n.rename_axis(now.index.names) / 600
    drift = outcome.figures["drift"]
    assert drift["group_shift"] == pytest.approx(now.sub(then, fill_value=0).abs().sum() / 2)
    assert drift["over_limit"] == pytest.approx(np.mean(placed.payment > placed.medtree_limit))
    assert drift["unseen"] == pytest.approx(15 / len(scored))
    assert drift["unseen_codes"] == {"disease": ["new"], "surgery": ["robot"]}
    assert [check.name for check in outcome.checks if not check.passed] == ["max_unseen"]


@on("sqlite")
def test_a_period_with_no_claims_needs_attention(database, tmp_path):
    job = job_file(tmp_path, published(database, 1), drift={"where": "id < 0", "max_over_limit": 0.5})
    assert "not measurable" in medtree("run", job, status=3).output


@with_registry_slowly
def test_each_claim_is_scored_once_late_arrivals_too(database, tmp_path):
    source = database.put(
        claims(100, first_id=500).assign(note=lambda f: "k" + f.id.astype(str)), types={"note": "TEXT"}
    )
    medtree_sql.publish(standards(1), source, "claims", "limits")
    job = job_file(tmp_path, source, score={"key": ["disease", "note"], "into": "priced"})
    assert medtree_sql.run(job).rows_scored == 100
    medtree_sql.publish(standards(2), source, name="limits")
    database.append(claims(20).assign(note=lambda f: "a longer key " + f.id.astype(str)))
    assert [medtree_sql.run(job, only="score").rows_scored for _ in range(2)] == [20, 0]
    priced = database.query(
        "SELECT c.*, p.medtree_version, p.medtree_limit FROM claims c JOIN priced p ON p.note = c.note"
    )
    assert priced.groupby("medtree_version").id.agg(["min", "size"]).values.tolist() == [[500, 100], [1, 20]]
    for version, rows in priced.groupby("medtree_version"):
        expected = standards(version).score(rows[claims(1).columns]).medtree_limit
        assert list(rows.medtree_limit) == pytest.approx(list(expected))


@with_registry_slowly
def test_scoring_refuses_bad_keys_and_foreign_tables(database, tmp_path):
    source = published(database, 1)
    database.put(claims(3), "theirs")

    def refused(words, **score):
        with pytest.raises(MedtreeError, match=words):
            medtree_sql.run(job_file(tmp_path, source, score=score))

    refused("no primary key")
    refused("600 rows .* repeated ward", key="ward")
    refused("did not make", key="id", into="theirs")
    refused("did not make", key="id", into="limits")
    medtree_sql.run(job_file(tmp_path, source, score={"key": "id"}))
    refused("Keep that key", key="id,age")
    with pytest.raises(MedtreeError, match="cannot move"):
        medtree_sql.publish(standards(1), source, "theirs", "limits")
    database.run("INSERT INTO claims (age) VALUES (50)")
    refused("1 rows .* NULL", key="id")
    assert database.query("SELECT * FROM theirs").shape == claims(3).shape


@on("sqlite")
def test_ctrl_c_is_recorded_and_frees_the_lock(database, tmp_path):
    source = published(database, 1)
    job = job_file(tmp_path, source, wait=0, standards=STUDY, score={"key": "id"})

    def interrupt(line):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        running.run(job, tell=interrupt)
    medtree_sql.run(job, only="score")
    assert list(medtree_sql.history(source)["runs"].outcome) == ["interrupted", "ok"]


@on("duckdb")
def test_the_example_job_runs_from_any_folder(database):
    source = Path(database.put(claims(3000)))
    job = source.with_name("job.toml")
    job.write_text(example_job(source.name, "claims", STUDY, key="id", recent="id > 2000"), encoding="utf-8")
    assert "no version is live yet" in medtree("run", job).output
    medtree("publish", "payment_limits@1", "--db", source)
    assert "Scored 3,000" in medtree("run", job).output
    assert (source.parent / "reports" / "1.html").is_file()
