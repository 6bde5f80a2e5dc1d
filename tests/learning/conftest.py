import pytest

from medtree_sql.training import cohorts, fit, planting, profile, rows


@pytest.fixture(params=["summed", "binned", "in cohorts", "in lanes"])
def plan(request, monkeypatch):
    """Makes a small table take each of the paths that large ones take."""
    if request.param != "summed":
        monkeypatch.setattr(profile, "MOST_VALUES", 6)
        monkeypatch.setattr(profile, "GRID_BINS", 5)
        monkeypatch.setattr(fit, "_BATCH_NUMBERS", 8_000)
    if request.param.startswith("in "):
        monkeypatch.setattr(cohorts, "ROWS_PER_COHORT", 0 if request.param == "in cohorts" else 30)
        monkeypatch.setattr(planting, "SMALL_TABLE", 0)
        monkeypatch.setattr(planting, "SMALL_GROUP", 0)
        monkeypatch.setattr(cohorts, "_FEW_BUCKETS", 12)
    if request.param == "in lanes":
        monkeypatch.setattr(rows, "_SAMPLE", 30)
        monkeypatch.setattr(rows, "_REPEATS_WORTH_COMPRESSING", 1.0)
