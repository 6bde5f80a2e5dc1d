"""Decision trees and payment standards, grown inside a SQL database."""

from medtree_sql.errors import MedtreeError

# Lazy, so that `medtree --help` starts no data library.
lazy from medtree_sql.api.checking import check
lazy from medtree_sql.api.comparing import compare
lazy from medtree_sql.api.diffing import diff
lazy from medtree_sql.api.evaluating import evaluate
lazy from medtree_sql.api.fitting import fit
lazy from medtree_sql.api.model import Model, load
lazy from medtree_sql.api.payments import audit, standards
lazy from medtree_sql.api.predicting import predict
lazy from medtree_sql.api.publishing import history, load_registered, models, publish, rollback
lazy from medtree_sql.api.reporting import write_report
lazy from medtree_sql.demonstration import demo
lazy from medtree_sql.jobs.running import run
lazy from medtree_sql.jobs.scheduling import schedule, scheduled, unschedule

__all__ = [
    "MedtreeError",
    "Model",
    "audit",
    "check",
    "compare",
    "demo",
    "diff",
    "evaluate",
    "fit",
    "history",
    "load",
    "load_registered",
    "models",
    "predict",
    "publish",
    "rollback",
    "run",
    "schedule",
    "scheduled",
    "standards",
    "unschedule",
    "write_report",
]
