"""Parquet, SPSS and ARFF."""

from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from medtree_sql.errors import MedtreeError

ARFF = """% wards
@relation claims
@attribute ward { 'ICU, adult', general }
@attribute '科室' {内科,0389}
@ATTRIBUTE\tcost\tinteger
@attribute day date "yyyy-MM-dd"
@data
'ICU, adult',内科,1.5,2024-01-31
general,0389,?,?
?,?,3,2024-02-01
"""


@pytest.fixture
def parquet(tmp_path):
    def parquet(**columns):
        path = tmp_path / "year=2024" / "claims[1].parquet"
        path.parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), path)
        return path

    return parquet


def test_parquet_keeps_its_own_types(read, parquet):
    columns = {"c0": ["1", "2"], "paid": [True, None], "cost": [1.5, 2.0], "day": [date(2024, 1, 31), None]}
    assert read(parquet(**columns), numbers=["cost"]).columns == columns


def test_parquet_columns_take_the_types_demanded(read, parquet):
    path = parquet(c1=[3.0, 250.1, float("nan")], cost=["1,250.00", None, "7.5"], paid=[1, 0, None])
    table = read(path, codes=["c1"], numbers=["cost"], types={"paid": "boolean"})
    assert table.columns == {"c1": ["3", "250.1", None], "cost": [1250, None, 7.5], "paid": [True, False, None]}
    with pytest.raises(MedtreeError, match="column 'cost', row 2: 'free'"):
        read(parquet(cost=["1", "free"]), numbers=["cost"])


def test_spss_missing_codes_and_labels(read, tmp_path):
    path = tmp_path / "病例.sav"
    frame = pd.DataFrame(
        {"sex": [1.0, 2.0, 9.0], "age": [0.0, 999.0, 40.0], "ward": ["内科", "", "b"], "day": [date(2024, 1, 31)] * 3}
    )
    labels = {"sex": {1: "男", 2: "女", 9: "unknown"}, "age": {0: "newborn"}}
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"sex": [9], "age": [999]})
    table = read(path)
    assert table.columns == {
        "sex": ["1", "2", None],
        "age": [0, None, 40],
        "ward": ["内科", None, "b"],
        "day": [date(2024, 1, 31)] * 3,
    }
    assert table.value_labels["sex"] == {"1": "男", "2": "女", "9": "unknown"}
    assert read(path, numbers=["sex"])["sex"] == [1, 2, None]


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_arff(read, encoding):
    assert read(ARFF.encode(encoding), name="claims.arff").columns == {
        "ward": ["ICU, adult", "general", None],
        "科室": ["内科", "0389", None],
        "cost": [1.5, None, 3],
        "day": [date(2024, 1, 31), None, date(2024, 2, 1)],
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.parquet", "PAR1 cut short"), ("a.sav", "$FL2 cut"), ("a.arff", "a,b\n"), ("a.arff", ARFF + "20%,内科,1\n")],
    ids=["parquet", "sav", "arff", "arff-row"],
)
def test_damaged_files(read, name, content):
    with pytest.raises(MedtreeError, match=f"Cannot read {name}"):
        read(content, name=name)
