"""Helpers that any test may use."""

import os

import pandas as pd
import pytest
from click.testing import CliRunner

from medtree_sql.cli import main
from medtree_sql.training import bins, choosing, cohorts, combinations, planting, profile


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


def as_combinations(patch, rows_per_cohort):
    """Lay a small table out as a large one that compresses well. Gives a list that grows as it is summed that way."""
    summed, buckets = [], combinations.Combinations._buckets
    patch.setattr(planting, "SMALL_TABLE", 0)
    patch.setattr(planting, "SMALL_GROUP", 0)
    patch.setattr(planting, "WELL_COMPRESSED", 2)
    patch.setattr(planting, "_AGREEING_DEPTH", 0)
    patch.setattr(cohorts, "ROWS_PER_COHORT", 0)
    patch.setattr(combinations, "ROWS_PER_COHORT", rows_per_cohort)
    patch.setattr(combinations.Combinations, "_buckets", lambda *given: summed.append(1) or buckets(*given))
    return summed


def medtree(*arguments, status=0):
    """Run a command in this process, and check its exit status."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
