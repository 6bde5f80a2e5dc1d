"""Synthetic claims tables for the benchmarks. No row describes a real patient."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

SHAPES = ("narrow", "wide", "dense", "codes", "many")
NOT_PREDICTORS = ("claim_id", "disease", "payment", "outcome", "ward")
_ROWS_AT_ONCE = 500_000


class Draw:
    """Predictors, and the log payment that they add up to. `world` repeats in every chunk; `luck` does not."""

    def __init__(self, seed, chunk, rows):
        self.world, self.luck, self.rows = np.random.default_rng(seed), np.random.default_rng((seed, chunk + 1)), rows
        self.columns, self.log_payment = {}, np.zeros(rows)

    def add(self, name, values, effect):
        self.columns[name] = values
        self.log_payment += effect

    def skewed_index(self, count, steepness=1.0):
        shares = np.arange(1, count + 1) ** -steepness
        return np.searchsorted(np.cumsum(shares) / shares.sum(), self.luck.random(self.rows)).clip(max=count - 1)

    def code(self, name, count, strength, steepness=0.5):
        index = self.skewed_index(count, steepness)
        spellings = [f"{name[0].upper()}{number:05d}" for number in range(count)]
        self.add(name, pd.Categorical.from_codes(index, spellings), self.world.normal(0, strength, count)[index])

    def flag(self, name):
        present = self.luck.random(self.rows) < self.world.uniform(0.05, 0.45)
        self.add(name, present.astype(np.int64), present * self.world.normal(0, 0.11))

    def measure(self, name, decimals, strength):
        score = self.luck.standard_normal(self.rows)
        values = 90 + 15 * score
        self.add(
            name, values if decimals is None else values.round(decimals), np.sin(score) * self.world.normal(0, strength)
        )

    def stay(self):
        level = 3 - self.skewed_index(3, 1.6)
        surgery = (self.luck.random(self.rows) < 0.07 * (level - 1)).astype(np.int64)
        days = np.minimum(1 + self.luck.negative_binomial(4, 0.27 - 0.05 * surgery), 120)
        age = (18 + 82 * self.luck.beta(5, 4, self.rows)).astype(np.int64)
        self.add("surgery", surgery, surgery * (1.2 + 0.15 * level))
        self.add("days", days, 0.5 * np.log(days) - 1.2)
        self.add("level", level, 0.3 * (level - 2))
        self.add("age", age, 0.005 * (age - 60))
        self.code("marital", 4, 0.05, 1.8)


def _chunk(shape, seed, number, first, rows, missing, diseases):
    draw = Draw(seed, number, rows)
    if shape == "dense":
        for index in range(20):
            draw.measure(f"lab{index}", None, 0.2)
    else:
        draw.stay()
    if shape == "codes":
        draw.code("diagnosis", 10_000, 0.3, 0.9)
    if shape in ("wide", "many"):
        for index in range(24 if shape == "wide" else 180):
            draw.flag(f"flag{index}")
        for index, count in enumerate((3, 3, 5, 7, 8, 9, 14, 24, 45, 110)):
            draw.code(f"kind{index}", count, 0.08)
        for index, decimals in enumerate((0, 0, 1, 1, 2)):
            draw.measure(f"lab{index}", decimals, 0.12)
    frame = pd.DataFrame(draw.columns).convert_dtypes()
    for name in frame.columns[1::2] if missing else ():
        frame[name] = frame[name].mask(draw.luck.random(rows) < missing)
    signal = draw.log_payment
    if diseases:
        disease = draw.skewed_index(diseases)
        frame["disease"] = pd.Categorical.from_codes(disease, [f"D{number:04d}" for number in range(diseases)])
        signal = signal * draw.world.uniform(0.5, 1.3, diseases)[disease] + draw.world.normal(0, 0.4, diseases)[disease]
    risk = signal + draw.luck.normal(0, 0.5, rows)
    return frame.assign(
        claim_id=np.arange(first, first + rows),
        payment=np.exp(7.8 + signal + draw.luck.normal(0, 0.55, rows)).round(2),
        outcome=pd.Categorical.from_codes(np.searchsorted([0.2, 0.9], risk), ["home", "transferred", "readmitted"]),
        ward=pd.Categorical.from_codes(
            (risk * 6 + 12).clip(0, 29).astype(int), [f"W{number:02d}" for number in range(30)]
        ),
    )


def write_claims(path, rows, shape="narrow", seed=1, missing=0.0, diseases=0):
    """Write the table `claims`. Targets: payment, outcome (3 classes), ward (30). Every second predictor has NULLs."""
    Path(path).unlink(missing_ok=True)
    with duckdb.connect(str(path)) as connection:
        for number, first in enumerate(range(0, rows, _ROWS_AT_ONCE)):
            frame = _chunk(shape, seed, number, first, min(_ROWS_AT_ONCE, rows - first), missing, diseases)
            text = ", ".join(f"CAST({name} AS VARCHAR) AS {name}" for name in frame.select_dtypes("category"))
            connection.register("chunk", frame)
            select = f"SELECT * REPLACE ({text}) FROM chunk"
            connection.execute(f"INSERT INTO claims {select}" if number else f"CREATE TABLE claims AS {select}")
    return path
