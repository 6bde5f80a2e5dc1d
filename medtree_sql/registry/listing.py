"""A registry's versions and history as tables."""

import json
from typing import Any

import pandas as pd

from medtree_sql.registry.store import Publication, Registry, standing

_MODEL = ("name", "version", "created_at", "created_by", "kind", "target", "n_groups", "rows_used", "metrics")
_RUN = ("name", "started_at", "finished_at", "kind", "outcome", "version", "rows_scored", "message")
_METRICS = ("cv_risk", "cv_accuracy", "riv", "held_out_riv", "held_out_accuracy")


def versions(registry: Registry, name: str | None) -> pd.DataFrame:
    publications: dict[str, list[Publication]] = {}
    for publication in registry.publications(name):
        publications.setdefault(publication.name, []).append(publication)
    rows = []
    for row in sorted(registry.select("medtree_models", _MODEL, name=name), key=lambda row: row[:2]):
        model = dict(zip(_MODEL, row, strict=True))
        own = publications.get(model["name"], [])
        done = [each for each in own if each.state == "done" and each.version == model["version"]]
        model["status"] = "live" if done and standing(own)[-1] is done[-1] else "retired" if done else "draft"
        if any(each.state == "pending" and each.version == model["version"] for each in own):
            model["status"] = "unconfirmed"
        model["published_at"] = done[-1].published_at if done else None
        metrics = json.loads(model.pop("metrics") or "{}")
        rows.append(model | {metric: metrics.get(metric) for metric in _METRICS})
    columns = ["name", "version", "status", "published_at", *_MODEL[2:-1], *_METRICS]
    return _frame(rows, columns).astype(dict.fromkeys(_METRICS, float))


def history(registry: Registry, name: str | None) -> dict[str, pd.DataFrame]:
    columns = ["name", "number", "published_at", "published_by", "action", "version", "state", "source_table"]
    runs = sorted(registry.select("medtree_runs", _RUN, name=name), key=lambda row: row[:2])
    return {
        "publications": _frame([vars(each) for each in registry.publications(name)], columns),
        "runs": _frame(runs, list(_RUN)).astype({"version": "Int64", "rows_scored": "Int64"}),
    }


def _frame(rows: list[Any], columns: list[str]) -> pd.DataFrame:
    """SQLite gives times as text."""
    frame = pd.DataFrame(rows, columns=columns)
    times = {
        name: pd.to_datetime(frame[name], format="ISO8601").dt.floor("s") for name in columns if name[-3:] == "_at"
    }
    return frame.assign(**times)
