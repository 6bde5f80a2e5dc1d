import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture(scope="session")
def reference():
    """The folder of real tables, with the trees that rpart and Weka grow on them."""
    folder = Path(os.environ.get("MEDTREE_REFERENCE", ""))
    if not (folder / "cases").is_dir():
        missing("set MEDTREE_REFERENCE to the folder of reference tables and cases")
    return folder.resolve()
