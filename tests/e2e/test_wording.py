"""What the commands say is in the reader's language, and spelt as the reader types."""

import operator
import re

import numpy as np
import pandas as pd
import pytest

import medtree_sql
from medtree_sql import notes
from medtree_sql.cli.flags import as_flags
from tests.support import medtree


@pytest.mark.parametrize("kind", notes._NOTES)
def test_each_note_is_recognised_and_keeps_its_values(kind):
    english, chinese = notes._NOTES[kind]
    values = {name: f"<{name} {{0}} \\1>" for name in re.findall(r"\{(\w+)\}", english)}
    assert notes.translated(notes.note(kind, **values), "zh") == chinese.format(**values)
    assert all(value in chinese.format(**values) for value in values.values())


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give the password with password_env.", "Give the password with --password-env."),
        ("Leave them out with exclude. prune=none shows it.", "Leave them out with --exclude. --prune none shows it."),
        ("Leave them out with `where`.", "Leave them out with --where."),
        ("No column 'max_depth' in max_depth.csv or runs/max_depth, nor los_days.", None),
        ("A group with weight 3, or --max-depth 2.", None),
    ],
)
def test_options_are_spelt_as_flags(message, expected):
    assert as_flags(message) == (expected or message)


def test_a_chinese_study_is_shown_and_audited_in_chinese(tmp_path):
    rng = np.random.default_rng(1)
    claims = pd.DataFrame({"编号": range(300), "手术": ["是", "否"] * 150, "医院": ["甲"] * 295 + ["乙"] * 5})
    claims["费用"] = (rng.lognormal(7, 0.5, 300) * np.where(claims["手术"] == "是", 4, 1)).round(2)
    claims.loc[0, "费用"] = 50
    claims.to_csv(source := tmp_path / "费用.csv", index=False, encoding="gb18030")
    model = tmp_path / "model.json"
    said = medtree("standards", source, "--payment", "费用", "--features", "all", "--lang", "zh", "-o", tmp_path).output
    said += medtree("audit", model, source, "--group-by", "手术,医院").output
    said += medtree("show", model).output + medtree("evaluate", model, source).output
    for expected in ("疑似编号", "本比较无效", "病例组合指数", "（其他，已合并）", "未纳入 1 例：费用 低于 100"):
        assert expected in said
    assert not re.search(r"[A-Za-z]+ [a-z]+ [a-z]+|Note|n_over", said)
    assert "case_mix_index" in medtree("audit", model, source, "--lang", "en").stdout
    assert "case_mix_index" in medtree("audit", model, source, "--format", "csv").stdout


@pytest.mark.parametrize(("values", "cut"), [((0.1, 0.2), 0.15), ((83.07599, 83.08191), 83.07895), ((1.0, 2.0), 1.5)])
def test_a_cut_is_printed_short_and_means_the_same(values, cut):
    model = medtree_sql.fit(pd.DataFrame({"x": values * 20, "y": [1.0, 2.0] * 20}), target="y")
    leaf = model.score(pd.DataFrame({"x": [cut]}))["medtree_leaf"][0]
    signs = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
    for row in model.leaves.itertuples():
        _, sign, shown = row.rule.split()
        assert shown == str(cut)
        assert signs[sign](cut, cut) == (row.leaf == leaf)
