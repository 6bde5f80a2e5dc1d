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
    assert "--overwrite" in medtree("demo", "my demo", "--lang", "zh", status=1).output
    assert "住院天数" in medtree("demo", "my demo", "--overwrite", "--lang", "zh").stdout


@pytest.mark.parametrize("step", [1, pytest.param(-1, marks=pytest.mark.slow)])
def test_the_suggested_commands_work_in_either_order_and_the_demo_again(printed, step):
    commands = [line.replace("\\", "/") for line in printed.splitlines() if line.startswith("  medtree ")]
    assert len(commands) == 5
    for command in commands[::step]:
        medtree(*shlex.split(command)[1:])
    assert medtree("demo", "my demo").stdout == printed
    assert "live" in medtree("models", "--db", "my demo/warehouse.duckdb").stdout


def test_a_folder_of_the_users_own_is_left_alone(tmp_path):
    (tmp_path / "warehouse.duckdb").write_bytes(b"mine")
    assert "--overwrite" in medtree("demo", tmp_path, status=1).output
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"mine"]
