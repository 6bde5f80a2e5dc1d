"""Expressions that pick a predictor, and small tables by code that travel to the database as blobs."""

import numpy as np

from medtree_sql.sql.render import Sql


def choice(selector: str, values: dict[int, str]) -> Sql:
    """The value whose key the selector holds. Keys are tried in the order given."""
    *others, last = values.items()
    whens = " ".join(f"WHEN {key} THEN {value}" for key, value in others)
    return Sql(f"CASE {selector} {whens} ELSE {last[1]} END" if others else last[1])


def blobs(tables: np.ndarray, width: int) -> np.ndarray:
    """Each row's numbers as bytes, `width` bits to a number, for `Dialect.entry` to read."""
    if width % 8:
        bits = tables if width == 1 else (tables[:, :, None] >> np.arange(width - 1, -1, -1, dtype=np.int8)) & 1
        tables = np.packbits(bits.reshape(len(tables), -1).astype(bool), axis=1)
    else:
        tables = tables.astype(f">u{width // 8}")
    return np.ascontiguousarray(tables).view(f"V{tables[0].nbytes}").ravel().astype(object)
