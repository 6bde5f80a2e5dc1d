"""Helpers that any test may use."""

import os

import pandas as pd
import pytest
from click.testing import CliRunner

from medtree_sql.cli import main
from medtree_sql.training import bins, choosing, profile, recount


def missing(what):
    """Skip for want of a program or folder, unless the run promised to have everything."""
    if os.environ.get("MEDTREE_REQUIRE_ALL"):
        pytest.fail(what)
    pytest.skip(what)


def assert_same(model, expected):
    for name in ("leaves", "pruning_table", "importance"):
        pd.testing.assert_frame_equal(getattr(model, name), getattr(expected, name), rtol=1e-9)


def bin_small_tables(patch):
    """Give a small table's continuous predictors the bins of a large one's: fewer if weak, and finer in the recount."""
    patch.setattr(profile, "MOST_VALUES", 20)
    patch.setattr(choosing, "_EXACT_SCORES_UP_TO", 0)
    patch.setattr(bins, "BIN_BITS", (5, 7))
    patch.setattr(bins, "FEWEST_BITS", 2)
    patch.setattr(bins, "_HIDDEN_STRENGTH", 0.5)  # so bold that some winners have few bins
    patch.setattr(recount, "FULL_BIN", 3)


def medtree(*arguments, status=0):
    """Run a command in this process, and check its exit status."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
