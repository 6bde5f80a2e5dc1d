"""Two whole jobs on real tables, typed as a user would."""

import io
import json
import shlex

import numpy as np
import pandas as pd
import pytest
import sqlalchemy

from tests.databases import PASSWORD
from tests.servers import on
from tests.support import medtree

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def typed(command, status=0):
    return medtree(*shlex.split(command), status=status)


@on("postgresql")
def test_standards_are_set_by_a_reader_and_published_by_an_owner(reference, database, monkeypatch):
    stays = pd.read_csv(reference / "data" / "support2.csv")
    owner = database.put(stays, "stays")
    reader = sqlalchemy.make_url(database.reader()).render_as_string().replace(":***@", "@")
    monkeypatch.setenv("SECRET", PASSWORD)
    source = f"{reader} stays --password-env SECRET"

    def limits():
        return database.query("SELECT medtree_limit, medtree_version FROM limits ORDER BY row_id")

    assert "--password-env" in typed(f"check {reader} stays", status=1).output
    assert "no temporary tables" in typed(f"check {source}").output
    study = f"standards {source} --payment totcst --by dzgroup --stay slos --key row_id"
    assert "nearly restate the payment: charges" in typed(study, status=2).output
    typed(f"{study} --features age,scoma,aps,hday --where 'row_id <= 6000' -o first")
    assert not pd.read_csv("first/standards.csv")["rule"].str.contains("99999|00000").any()

    publish = "publish first/model.json --table stays --name limits --db"
    assert "--dry-run" in typed(f"{publish} {reader} --password-env SECRET", status=1).output
    typed(f"{publish} {owner}")
    first = limits()

    database.run("GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC")
    assert "CHF" in typed(f"show limits --db {reader} --password-env SECRET").stdout
    audit = pd.read_csv(io.StringIO(typed(f"audit limits --db {reader} {source} --group-by sex --format csv").stdout))
    kept = stays.assign(excess=stays["totcst"] - first["medtree_limit"]).query("totcst >= 100")
    np.testing.assert_allclose(audit["paid"], kept.groupby("sex")["totcst"].sum())
    np.testing.assert_allclose(
        audit[["n_over", "excess"]], kept.query("excess > 0").groupby("sex")["excess"].agg(["size", "sum"])
    )

    typed(f"{study} --features age,scoma,aps,hday,ca -o second")
    diff = typed(f"diff limits second/model.json --db {owner} --table stays --format json")
    (impact,) = json.loads(diff.stdout)["impact"]
    assert impact["old_over"] == audit["n_over"].sum()
    assert impact["new_money"] == pytest.approx(kept["totcst"].sum())  # the means of all cases add up to their total
    typed(f"publish second/model.json --db {owner} --name limits")
    assert (limits()["medtree_limit"] != first["medtree_limit"]).any()
    typed(f"rollback limits --db {owner}")
    pd.testing.assert_frame_equal(limits(), first)


@on("mariadb")
def test_a_classifier_goes_from_a_chinese_workbook_to_a_view(reference, database):
    heart = pd.read_csv(reference / "data" / "heart.csv")
    patients = pd.DataFrame(
        {
            "病案号": heart["row_id"],
            "年龄": heart["age"],
            "胸痛类型": heart["cp"].map({1: "典型", 2: "不典型", 3: "非心绞痛", 4: "无症状"}),
            "ST 段压低（mm）": heart["oldpeak"],
            "狭窄血管数": heart["ca"],
            "诊断": heart["disease"].map({"absent": "无病", "present": "冠心病"}),
        }
    )
    with pd.ExcelWriter("心脏病.xlsx", engine="xlsxwriter") as book:
        patients.to_excel(book, sheet_name="病例", index=False, startrow=1)
        book.sheets["病例"].write(0, 0, "心内科病例登记表")

    job = "心脏病.xlsx --target 诊断 --lang zh"
    compared = typed(f"compare {job} --algorithms cart,chaid,id3 --sizes 150,300 --runs 3 -o 比较.html")
    assert "测试集准确率" in compared.stdout
    fitted = typed(f"fit {job} -o 模型.json")
    assert "以 心脏病.xlsx 的第 2 行为表头" in fitted.stderr
    assert "以下字段疑似编号，未使用：病案号。" in fitted.stderr
    assert "混淆矩阵" in typed("evaluate 模型.json 心脏病.xlsx --lang zh").stdout
    typed("predict 模型.json 心脏病.xlsx -o 预测.xlsx")

    database.put(patients, "病例")
    database.run(typed("export 模型.json --dialect mariadb --table 病例 --view 预测").stdout)
    viewed = database.query("SELECT * FROM 预测 ORDER BY 病案号")
    outputs = ["medtree_leaf", "medtree_prediction", "medtree_status", "medtree_p_冠心病"]
    pd.testing.assert_frame_equal(
        viewed[outputs], pd.read_excel("预测.xlsx", engine="calamine")[outputs], check_dtype=False
    )
    assert (viewed["medtree_prediction"] == viewed["诊断"]).mean() > 0.75
