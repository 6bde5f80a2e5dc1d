import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from medtree_sql.training import (
    batches,
    bins,
    cohorts,
    dataset,
    grower,
    outcomes,
    placement,
    planting,
    profile,
    rows,
    strays,
    zoom,
)
from medtree_sql.tree.search import histogram
from tests.support import missing

pytest_plugins = ["tests.servers"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    """A shell makes its background jobs ignore Ctrl-C, and a test's endless query would then fill the disk."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def reference():
    """The folder of real tables, with the trees that rpart and Weka grow on them."""
    folder = Path(os.environ.get("MEDTREE_REFERENCE", ""))
    if not (folder / "cases").is_dir():
        missing("set MEDTREE_REFERENCE to the folder of reference tables and cases")
    return folder.resolve()


@pytest.fixture(params=["summed", "binned", "in cohorts", "in lanes"])
def plan(request, monkeypatch):
    """Makes a small table take each of the paths that large ones take."""
    if request.param != "summed":
        monkeypatch.setattr(profile, "MOST_VALUES", 6)
        monkeypatch.setattr(bins, "BIN_BITS", (2, 4))
        monkeypatch.setattr(bins, "FEWEST_BITS", 2)
        monkeypatch.setattr(bins, "BINS_PER_ROOT", 0.8)
        monkeypatch.setattr(outcomes, "_MOVES_PER_STATEMENT", 2)
        monkeypatch.setattr(histogram, "_BLOCK", 25)
        monkeypatch.setattr(batches, "BATCH_NUMBERS", 8_000)
    if request.param.startswith("in "):
        monkeypatch.setattr(zoom, "ROWS_WORTH_SHARPENING", 40)
        monkeypatch.setattr(zoom, "CROWDED_BIN", 2)
        monkeypatch.setattr(cohorts, "_SPARSE_IDS", 20)
        monkeypatch.setattr(cohorts, "_VERY_SPARSE_IDS", 20)
        monkeypatch.setattr(dataset, "_LARGE", 0)
        monkeypatch.setattr(cohorts, "ROWS_PER_COHORT", 0 if request.param == "in cohorts" else 30)
        monkeypatch.setattr(planting, "SMALL_TABLE", 0)
        monkeypatch.setattr(planting, "SMALL_GROUP", 0)
        monkeypatch.setattr(cohorts, "_FEW_BUCKETS", 12)
        monkeypatch.setattr(strays, "ROWS_PER_SEARCH", 10**9)
        monkeypatch.setattr(zoom, "ROWS_WORTH_HALVING", 10)
    if request.param == "in lanes":
        monkeypatch.setattr(profile, "_TIED_VALUES", 0)
        monkeypatch.setattr(grower, "_POSTPONED_LEVELS", 2)
        monkeypatch.setattr(placement, "_FEW_RULE_CELLS", 0)
        monkeypatch.setattr(placement, "_RULE_CELLS_PER_ROW", 0.5)
        monkeypatch.setattr(rows, "_SAMPLE", 30)
        monkeypatch.setattr(rows, "_REPEATS_WORTH_COMPRESSING", 1.0)
