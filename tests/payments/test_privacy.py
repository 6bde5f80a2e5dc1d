import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import medtree_sql
from medtree_sql.payments.factors import widened, with_the_rest
from medtree_sql.scoring.moments import Moments
from medtree_sql.tree.study import Cell
from tests.payments.tables import STUDY, claims

SIZES = (("A", 500), ("B", 300), ("C", 25), ("one", 1), ("two", 2), ("three", 3))


pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")


def numbers_in(folder):
    text = " ".join(file.read_text(encoding="utf-8") for file in folder.iterdir() if file.suffix != ".xlsx")
    book = openpyxl.load_workbook(folder / "standards.xlsx")
    text += " ".join(str(cell) for sheet in book for row in sheet.values for cell in row)
    spellings = re.findall(r"\d[\d,]*\.?\d*(?:e[-+]?\d+)?", text) + re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?", text)
    return np.array([float(number.replace(",", "")) for number in spellings])


def secrets(frame, model):
    """Amounts that belong to one or two patients."""
    rows = frame.join(model.score(frame))
    for (disease, _), group in rows[rows["medtree_status"] != "excluded"].groupby(["disease", "medtree_leaf"]):
        paid, over = (
            group["paid"],
            (group["paid"] - group["medtree_limit"].astype(float)).loc[lambda excess: excess > 0],
        )
        yield from (paid.min(), paid.max())
        if disease in ("one", "two"):
            yield from (paid.mean(), np.log(paid).mean())
        if len(over) in (1, 2):
            yield from (over.sum(), paid.drop(over.index).mean())
    yield from rows["paid"][rows["medtree_status"] == "excluded"]


def test_no_output_holds_an_identifier_an_extreme_or_a_small_sum(tmp_path):
    frame = claims(SIZES)
    frame["paid"] += np.random.default_rng(0).uniform(0.001, 0.009, len(frame))  # unlike any coordinate in a chart
    frame.loc[0, "days"] = 0

    def leaks(folder, **options):
        model = medtree_sql.standards(frame, output=folder, factors="id", **STUDY, **options)
        numbers = numbers_in(folder)
        hidden = [*secrets(frame, model), *frame["id"]]
        return [secret for secret in hidden if np.isclose(numbers, secret, rtol=1e-10, atol=0).any()]

    assert leaks(tmp_path / "default", categorical="id") == []
    assert len(leaks(tmp_path / "shown", categorical="id", show_small=True)) > 10
    table = pd.read_csv(tmp_path / "default" / "standards.csv").set_index("group")
    assert table.loc[["one", "two"], "n"].tolist() == [1, 2]
    assert table["excess"].isna().equals(~(table["n_over"].eq(0) | table["n_over"].ge(3)))


def test_a_percentile_limit_is_never_the_maximum():
    study = medtree_sql.standards(claims(), limit_rule="percentile", limit_k=98, **STUDY).forest.study
    assert {group.limit is None for group in study.groups.values()} == {True, False}
    assert all((group.limit is None) == (group.n < 50) for group in study.groups.values())


def test_a_total_does_not_give_a_withheld_sum_away():
    frame = pd.DataFrame({"paid": [*range(200, 240), *range(2000, 2040)], "x": [0] * 40 + [1] * 40})
    frame.loc[[0, 40, 41, 42], "paid"] = [400, 4000, 4100, 4200]
    study = medtree_sql.standards(frame, payment="paid", features="x").forest.study
    assert [(group.n_over, group.excess is None) for group in study.groups.values()] == [(1, True), (3, False)]
    shown = study.diseases[0].groups[1].excess
    assert (study.totals.excess, study.totals.excess_omits) == (shown, 1)
    assert study.diseases[0].totals == study.totals


@given(st.lists(st.integers(1, 40), min_size=1, max_size=30).filter(lambda sizes: sum(sizes) > 10))
def test_pooled_cells_are_never_small_and_add_up(sizes):
    cells = [Cell("level", n, 7.0 * n, str(i)) for i, n in enumerate(sizes) if n > 10]
    shown = with_the_rest(cells, Moments(sum(sizes), 7.0, 0.0), 11)
    assert all(cell.n > 10 and cell.amount == 7 * cell.n for cell in shown)
    assert sum(cell.n for cell in shown) == sum(sizes)


@given(st.lists(st.integers(1, 25), min_size=1, max_size=9).filter(lambda sizes: sum(sizes) > 10))
def test_a_small_band_joins_its_neighbour(sizes):
    bands = widened([Cell("band", n, 7.0 * n, low=i, high=i + 1) for i, n in enumerate(sizes)], 11)
    assert [band.low for band in bands] + [len(sizes)] == [0] + [band.high for band in bands]
    assert all(band.n == sum(sizes[band.low : band.high]) == band.amount / 7 > 10 for band in bands)
