"""Doing a job once: refit, evaluate, check drift, publish, report, score."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal
from uuid import uuid4

from medtree_sql.config import FitOptions
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.jobs.checks import Check, drift_checks, gate_checks
from medtree_sql.jobs.drift import measure_drift
from medtree_sql.jobs.job_file import Job, read_job
from medtree_sql.output import write_text
from medtree_sql.payments.study import run_study, study_hints
from medtree_sql.registry.impact import impact_hints, measure_impact
from medtree_sql.registry.records import Records, alike, as_json
from medtree_sql.registry.scored_table import check_table, live_view, score_new_claims
from medtree_sql.registry.service import Service
from medtree_sql.registry.switching import carry_out, check_same_kind, own_view, plan_publish
from medtree_sql.scoring.evaluation import Evaluation, evaluate_forest, evaluation_hints
from medtree_sql.scoring.numbering import selected
from medtree_sql.training.fit import fit_forest
from medtree_sql.training.roles import training_hints
from medtree_sql.tree.forest import Forest
lazy from medtree_sql.report.page import report_page


@dataclass
class Outcome:
    """What a run did. One that fails raises an error instead, which the registry also records."""

    version: int | None = None  # live at the end
    draft: int | None = None  # the version that the refit gave
    published: bool = False
    rows_scored: int | None = None
    checks: list[Check] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)  # draft, live, impact and drift, as far as measured
    log: list[str] = field(default_factory=list)

    @property
    def status(self) -> str:
        """`ok`, or `attention` if a gate failed or drift passed a bound."""
        return "ok" if all(check.passed for check in self.checks) else "attention"


def run(
    job: str | os.PathLike[str], *, only: Literal["score"] | None = None, tell: Callable[[str], None] | None = None
) -> Outcome:
    """Do a job file's steps once, or only its scoring. `tell` is given each line of the log as it is written."""
    read = read_job(job)
    if only not in (None, "score") or (only and not read.score):
        raise UsageError('`only` takes "score", and needs a [score] section in the job.')
    with read.db.locked(read.name) as service:
        return _Run(read, service, tell).recorded(only)


@dataclass(frozen=True)
class _Version:
    number: int
    forest: Forest


class _Run:
    def __init__(self, job: Job, service: Service, tell: Callable[[str], None] | None) -> None:
        self.job, self.db, self.service, self.tell = job, job.db, service, tell
        self.records = Records(service.link.dialect)
        self.outcome = Outcome()
        self.evaluation: Evaluation | None = None

    def recorded(self, only: str | None) -> Outcome:
        records, name, run_id = self.records, self.job.name, uuid4().hex
        with self.db.reading() as registry:
            own_view(registry, name)
        self.service.prepare()
        started = {"id": run_id, "name": name, "kind": only or "job", "started_at": records.now, "outcome": "running"}
        # We hold the lock, so a run that still seems to be going has died.
        died = records.update("medtree_runs", {"outcome": "interrupted"}, name=name, outcome="running")
        self.service.link.write([died, *records.insert("medtree_runs", [started])])
        try:
            self._steps(only)
        except BaseException as error:
            cause = str(error) if isinstance(error, MedtreeError) else type(error).__name__
            with suppress(MedtreeError):
                self._finish(run_id, "failed" if isinstance(error, Exception) else "interrupted", cause)
            raise
        self._finish(run_id, self.outcome.status, "; ".join(str(c) for c in self.outcome.checks if not c.passed))
        return self.outcome

    def _finish(self, run_id: str, status: str, message: str) -> None:
        outcome = self.outcome
        checks = [vars(check) | {"passed": check.passed} for check in outcome.checks]
        changes = {
            "finished_at": self.records.now,
            "outcome": status,
            "version": outcome.version,
            "rows_scored": outcome.rows_scored,
            "message": message.replace("\0", "") or None,
            "figures": as_json(outcome.figures | {"refit": outcome.draft, "checks": checks, "log": outcome.log}),
        }
        self.service.link.write([self.records.update("medtree_runs", changes, id=run_id)])

    def _say(self, line: str) -> None:
        self.outcome.log.append(line)
        if self.tell:
            self.tell(line)

    def _steps(self, only: str | None) -> None:
        job, live = self.job, None
        with self.db.reading() as registry:
            publication = registry.live(job.name)
            if publication:
                check_table(self.db, publication, job.table)
                self.outcome.version = publication.version
            if only or not job.refit:
                live_view(self.db, registry, job.name)
            if publication and not only:
                live = _Version(publication.version, registry.forest(job.name, publication.version))
        if not only:
            draft = self._refit(live) if job.refit else None
            watched, newest = live or draft, draft or live
            assert watched and newest
            if job.evaluate and not draft:
                self.evaluation = self._evaluate(newest.forest, "live")
            if job.drift:
                self._check_drift(watched)
            if draft:
                self._publish(draft)
            if job.report:
                self._report(newest)
        if job.score and self.outcome.version is None:
            self._say("Scored nothing, because no version is live yet.")
        elif job.score:
            self.outcome.rows_scored = added = score_new_claims(self.service, job.scored_table, job.score.key)
            self._say(f"Scored {added:,} new claims into {job.scored_table} with version {self.outcome.version}.")

    def _refit(self, live: _Version | None) -> _Version:
        job, options = self.job, self.job.refit
        assert options
        hints = training_hints(options) if isinstance(options, FitOptions) else study_hints(options)
        with self.db.open(job.refit_table, hints, scratch=True) as source:
            forest = fit_forest(source, options) if isinstance(options, FitOptions) else run_study(source, options)
        self._say(f"Refitted on {forest.rows_used:,} cases: {sum(len(t.leaves()) for t in forest.trees):,} groups.")
        for note in forest.notes:
            self._say(f"Note: {note}")
        if live:
            check_same_kind(job.name, live.forest, forest)
        metrics = {}
        if job.evaluate:
            self.evaluation = self._evaluate(forest, "draft")
            metrics = {f"held_out_{name}": value for name, value in self.evaluation.metrics.items()}
        with self.db.reading() as registry:
            newest = max(registry.digests(job.name), default=0)
            known = [live] if live else []
            if newest and not (live and live.number == newest):
                known.append(_Version(newest, registry.forest(job.name, newest)))
        if draft := next((version for version in known if alike(version.forest, forest)), None):
            self._say(f"The refit equals version {draft.number}, so no new version is stored.")
        else:
            draft = _Version(newest + 1, forest)
            self.service.link.write(self.records.add_version(job.name, draft.number, forest, metrics))
            self._say(f"Stored it as the draft {job.name}@{draft.number}.")
        self.outcome.draft = draft.number
        if job.evaluate and live and draft is not live:
            self._compare(live.forest, draft.forest)
        return draft

    def _evaluate(self, forest: Forest, role: str) -> Evaluation:
        rows = self.job.evaluate
        assert rows
        with self.db.open(rows.table or self.job.table, evaluation_hints(forest, rows.where)) as source:
            evaluation = evaluate_forest(forest, source, rows.where)
        metrics = self.outcome.figures[role] = evaluation.metrics
        shown = (
            f"{name} {metrics[name]:,.3f}" for name in ("riv", "rmse", "accuracy") if metrics.get(name) is not None
        )
        self._say(f"Evaluated the {role} version on {metrics['n']:,} cases: {', '.join(shown)}.")
        return evaluation

    def _compare(self, live: Forest, draft: Forest) -> None:
        rows = self.job.evaluate
        assert rows
        self._evaluate(live, "live")
        with self.db.open(rows.table or self.job.table, impact_hints(live, draft, rows.where)) as source:
            impact = self.outcome.figures["impact"] = measure_impact(live, draft, selected(source, rows.where)).total
        share = impact.get("money_change_share")
        money = "" if share is None else f", and change their total price by {share:+.2%}"
        self._say(f"The draft would move {impact['changed_group']:,} of {impact['claims']:,} claims{money}.")

    def _check_drift(self, version: _Version) -> None:
        options, forest = self.job.drift, version.forest
        assert options
        with self.db.open(options.table or self.job.table, evaluation_hints(forest, options.where)) as source:
            drift = self.outcome.figures["drift"] = measure_drift(forest, selected(source, options.where))
        names = ("group_shift", "over_limit", "over_limit_in_fit", "unseen")
        shown = [f"{drift['claims']:,} claims"]
        shown += [f"{name.replace('_', ' ')} {drift[name]:.1%}" for name in names if drift[name] is not None]
        self._say(f"Drift from version {version.number}: {', '.join(shown)}.")
        for column, codes in drift["unseen_codes"].items():
            self._say(f"Unseen in {column}: {', '.join(codes)}")
        self._judge(drift_checks(options, drift))

    def _judge(self, checks: list[Check]) -> bool:
        self.outcome.checks += checks
        for check in checks:
            self._say(f"  {check}")
        return all(check.passed for check in checks)

    def _publish(self, draft: _Version) -> None:
        job, reference = self.job, f"{self.job.name}@{draft.number}"
        if draft.number == self.outcome.version:
            return
        checks = gate_checks(job.publish, draft.forest, self.outcome.figures)
        if checks:
            self._say(f"Gates for {reference}:")
        passed = self._judge(checks)
        with self.db.reading() as registry:
            was_live = any(p.version == draft.number and p.state == "done" for p in registry.publications(job.name))
            objections = {
                "a gate failed": not passed,
                "[publish] automatic is not true": not job.publish.automatic,
                "every gate compares with a live version, and there is none": not checks,
                "it was live before, and someone replaced it": was_live,
            }
            if reason := next((reason for reason, holds in objections.items() if holds), None):
                self._say(f"{reference} was not published: {reason}. `medtree publish` can put it into service.")
                return
            plan = plan_publish(self.db, registry, job.name, draft.number, job.table)
        carry_out(self.service, plan)
        self.outcome.published, self.outcome.version = True, plan.switch.version
        self._say(f"Published {reference}.")

    def _report(self, version: _Version) -> None:
        options = self.job.report
        assert options
        name = options.output.name.replace("{version}", str(version.number)).replace("{date}", str(date.today()))
        path = options.output.with_name(name)
        write_text(path, report_page(version.forest, options.lang, self.evaluation))
        self._say(f"Wrote {path}.")
