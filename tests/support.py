"""Helpers that any test may use."""

import os

import pytest
from click.testing import CliRunner

from medtree_sql.cli import main


def missing(what):
    """Skip for want of a program or folder, unless the run promised to have everything."""
    if os.environ.get("MEDTREE_REQUIRE_ALL"):
        pytest.fail(what)
    pytest.skip(what)


def medtree(*arguments, status=0):
    """Run a command in this process, and check its exit status."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
