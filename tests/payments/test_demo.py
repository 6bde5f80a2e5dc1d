import shlex
import tomllib

import duckdb
import pytest

from tests.support import medtree


@pytest.fixture
def printed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return medtree("demo", "my demo").stdout


def test_the_warehouse_is_shaped_like_the_studies(printed, tmp_path):
    with duckdb.connect(tmp_path / "my demo" / "warehouse.duckdb", read_only=True) as db:
        shape = "SELECT COUNT(*), COUNT(DISTINCT hospital), COUNT(*) FILTER (medtree_status = 'excluded')"
        shape += " FROM claims_scored"
        assert db.execute(shape).fetchone() == (6683, 26, 30)
        coronary = "FROM claims_scored WHERE disease = 'I25' AND medtree_status <> 'excluded'"
        assert db.execute(f"SELECT COUNT(medtree_limit), COUNT(*) FILTER (surgery = 'yes') {coronary}").fetchone() == (
            900,
            112,
        )
        deep = "SELECT COUNT(*), COUNT(*) FILTER (caries = 'deep') FROM dental GROUP BY disease ORDER BY 1 DESC"
        assert db.execute(deep).fetchall() == [(296, 255), (169, 47), (95, 42)]
    assert "surgery = yes" in printed
    assert tomllib.loads((tmp_path / "my demo" / "job.toml").read_text(encoding="utf-8"))["table"] == "claims"
    assert "--overwrite" in medtree("demo", "my demo", status=1).output
    assert "住院天数" in medtree("demo", "my demo", "--overwrite", "--lang", "zh").stdout


def test_the_suggested_commands_work(printed):
    commands = [line.replace("\\", "/") for line in printed.splitlines() if line.startswith("  medtree ")]
    assert len(commands) == 5
    for command in commands:
        medtree(*shlex.split(command)[1:])
