"""Tables unlike the usual one give six whole files, or a clear refusal."""

import numpy as np
import pandas as pd
import pytest

import medtree_sql
from medtree_sql import MedtreeError
from medtree_sql.payments.tables import factors_table
from tests.payments.tables import STUDY, claims
from tests.servers import on

CHANGES = {
    "one row": lambda frame: frame.head(1),
    "two rows": lambda frame: frame.head(2),
    "one price": lambda frame: frame.assign(paid=500),
    "numbered diseases": lambda frame: frame.assign(disease=frame["id"] % 3),
    "boolean diseases": lambda frame: frame.assign(disease=frame["id"] % 2 == 0, surgery=frame["surgery"] == "yes"),
    "an empty predictor": lambda frame: frame.assign(ward=np.nan),
    "a constant predictor": lambda frame: frame.assign(ward=0.1),
    "tiny and huge measures": lambda frame: frame.assign(ward=frame["id"] * 1e-30, surgery=frame["days"] * 1e30),
    "one day": lambda frame: frame.assign(ward=pd.Timestamp("2024-02-29")),
    "ancient dates": lambda frame: frame.assign(ward=np.where(frame["days"] > 9, *np.array(["0001", "9999"], "M8[s]"))),
    "names like our own": lambda frame: frame.assign(x=1, g=2, tree=3, reason=4, t=5, medtree_leaf=6, medtree_group=7),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_study_goes_through(change, tmp_path):
    frame = CHANGES[change](claims((("A", 200), ("B", 40))))
    model = medtree_sql.standards(frame, output=tmp_path, cv=3, **STUDY)
    assert medtree_sql.load(tmp_path / "model.json") == model
    assert pd.read_csv(tmp_path / "standards.csv")["n"].sum() == len(frame)
    total = medtree_sql.audit(model, frame).total
    assert (total["claims"], total["n_over"]) == (len(frame), model.forest.study.totals.n_over)
    assert "nan" not in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"paid": np.nan}, "paid missing"),
        ({"paid": np.inf}, "paid"),
        ({"disease": None}, "disease"),
        ({"surgery": np.nan, "ward": np.nan}, "predictor"),
    ],
)
def test_an_unusable_table_is_refused(changes, message, tmp_path):
    with pytest.raises(MedtreeError, match=message):
        medtree_sql.standards(claims().assign(**changes), output=tmp_path, **STUDY | {"features": "surgery,ward"})
    assert not list(tmp_path.iterdir())


def test_dates_and_decimals(database):
    frame = claims((("A", 400),))
    frame["入院"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.arange(400) * 1.8, "D").floor("D")
    source = database.put(frame, "claims", types={"入院": "DATE", "paid": "DECIMAL(12,2)"})
    options = STUDY | {"features": "surgery,入院", "drop": "\"入院\" < '2023-04-01'"}
    table = factors_table(medtree_sql.standards(source, "claims", **options).forest).query("factor == '入院'")
    kept = frame[frame["入院"] >= "2023-04-01"]
    quarters = kept.groupby(kept["入院"].dt.to_period("Q"))["paid"]
    np.testing.assert_allclose(table[["n", "mean"]], quarters.agg(["size", "mean"]))
    assert table["level"].iloc[1] == "2023-07-01 – <2023-10-01"


@on("postgresql")
def test_the_view_of_copied_rows_is_for_their_server(database, tmp_path):
    medtree_sql.standards(database.put(claims(), "claims"), "claims", copy=True, output=tmp_path, **STUDY)
    database.run((tmp_path / "view.sql").read_text(encoding="utf-8"))
    assert database.query("SELECT * FROM claims_scored")["medtree_limit"].count() == 825
