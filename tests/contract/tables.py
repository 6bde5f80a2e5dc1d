"""Synthetic tables, and ways to open them, for the contract tests."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from medtree_sql.columns import ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.db.source import open_source
from tests.servers import engines

LEVELS = ["Crohn's", "Crohns", "A\\B", "ward :east", "copay 20%", "${x}", "内科", "Mg", "mg", "mg "]
LEVELS += ["𠮷", "𡃁", "mǵ", '"{a,b}"', "-- {{ x }} /*", "a\nb", "NULL", "?", "%s", "a\\"]


def opened(source, table=None, **options):
    return open_source(source, table, SourceOptions.build(options), ColumnHints())


def claims(rows=900, seed=0):
    """Synthetic claims with awkward names and levels, NULLs, dates, flags and a fine-grained predictor."""
    random = np.random.default_rng(seed)
    ward, day, bmi = random.integers(10, size=rows), random.integers(40, size=rows), random.normal(25, 4, rows)
    surgery, stay, disease = random.random(rows) < 0.4, random.integers(0, 12, rows), random.integers(3, size=rows)
    level = 7 + 0.9 * surgery + 0.08 * stay + 0.5 * (ward % 3 == 1) + 0.4 * (day > 25) + 0.5 * (bmi > 27) + disease / 3
    level += random.normal(0, 0.2, rows)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) * 7 - 300,
            "ref": [f"住院{at}" for at in range(rows)],
            "病种": np.array(["K35", "k35", "阑尾炎"])[disease],
            "Ward": pd.Series(np.array(LEVELS)[ward]).mask(random.random(rows) < 0.05),
            "select": surgery,
            "stay %": pd.Series(stay, dtype="Int64").mask(random.random(rows) < 0.05),
            "admitted": [date(2024, 1, 1) + timedelta(int(at)) for at in day],
            "bmi": pd.Series(bmi).mask(random.random(rows) < 0.05),
            "weight": random.integers(1, 5, rows) / 2,
            "payment": pd.Series(np.exp(level).round(2)).mask(random.random(rows) < 0.02),
            "outcome": np.array(["low", "Low", "高"])[np.digitize(level, [8.3, 8.9])],
        }
    )
    return frame.sample(frac=1, random_state=seed, ignore_index=True)


CLAIM_TYPES = {"payment": "DECIMAL(12,2)", "weight": "FLOAT"}
FEATURES = ["Ward", "select", "stay %", "admitted", "bmi"]


def accounts():
    """Parameters of (engine, account): each engine's owner, and on servers also an account with SELECT alone."""
    owners = [(p, "owner") for p in engines()]
    readers = [(p, "reader") for p in engines("postgresql", "mariadb", "mysql")]
    return [pytest.param((p.values[0], who), marks=p.marks, id=f"{p.values[0]}-{who}") for p, who in owners + readers]


def assert_same_trees(model, expected):
    for table in ("leaves", "pruning_table", "importance", "splits"):
        pd.testing.assert_frame_equal(getattr(model, table), getattr(expected, table), rtol=1e-7, atol=1e-9, obj=table)
    assert model.left_out == expected.left_out
