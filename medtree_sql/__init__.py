"""Decision trees and payment standards, grown inside a SQL database."""

from importlib import import_module
from typing import Any

from medtree_sql.errors import MedtreeError

# Loaded on first use, so that `medtree --help` starts no data library.
_HOMES = {
    "Model": "api.model",
    "load": "api.model",
    "fit": "api.fitting",
    "predict": "api.predicting",
    "check": "api.checking",
    "standards": "api.payments",
    "audit": "api.payments",
    "evaluate": "api.evaluating",
    "write_report": "api.reporting",
    "compare": "api.comparing",
    "publish": "api.publishing",
    "rollback": "api.publishing",
    "models": "api.publishing",
    "load_registered": "api.publishing",
    "history": "api.publishing",
    "scheduled": "jobs.scheduling",
    "unschedule": "jobs.scheduling",
    "diff": "api.diffing",
    "run": "jobs.running",
    "schedule": "jobs.scheduling",
    "demo": "demonstration",
}

__all__ = ["MedtreeError"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
