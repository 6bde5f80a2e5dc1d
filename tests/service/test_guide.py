"""The guide's commands, job file, query and Python, in the order that it gives them."""

import re
import shlex
from pathlib import Path

import duckdb

import medtree_sql
from tests.support import medtree

GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "service.md"


def test_the_guide_leads_to_nightly_scoring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, text in re.findall(r"```(\w+)\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL):
        if language == "sh":
            for line in text.splitlines():
                medtree(*shlex.split(line)[1:])
        elif language == "toml":
            Path("fund/limits.toml").write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, {})
        else:
            with duckdb.connect("fund/warehouse.duckdb") as connection:
                priced = connection.sql(text).df()
                ((with_a_tree,),) = connection.sql("SELECT COUNT(medtree_leaf) FROM limits").fetchall()
            assert (len(priced), set(priced.medtree_version)) == (with_a_tree, {1})
    assert list(medtree_sql.history("fund/warehouse.duckdb")["publications"].version) == [1, 2, 1, 2]
    assert len(list(Path("fund/schedule").iterdir())) == 8
    assert "payment_limits@1" in medtree("run", "fund/job.toml").output
