"""Expressions that pick a predictor, and small tables by code that travel to the database as blobs."""

import numpy as np
import pyarrow as pa

from medtree_sql.sql.render import Sql


def choice(selector: str, values: dict[int, str]) -> Sql:
    """The value whose key the selector holds. Keys are tried in the order given."""
    *others, last = values.items()
    whens = " ".join(f"WHEN {key} THEN {value}" for key, value in others)
    return Sql(f"CASE {selector} {whens} ELSE {last[1]} END" if others else last[1])


class Blobs:
    """Rows of numbers as bytes, for `Dialect.entry` to read. Each is known by a number, the same for equal ones."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}

    def add(self, tables: np.ndarray, width: int) -> np.ndarray:
        """With `width` bits to a number."""
        if width % 8:
            bits = tables if width == 1 else (tables[:, :, None] >> np.arange(width - 1, -1, -1, dtype=np.int8)) & 1
            tables = np.packbits(bits.reshape(len(tables), -1).astype(bool), axis=1)
        else:
            tables = tables.astype(f">u{width // 8}")
        rows, numbers = np.ascontiguousarray(tables).view(f"V{tables[0].nbytes}").ravel().tolist(), self._numbers
        return np.array([numbers.setdefault(row, len(numbers)) for row in rows], np.int32)

    def array(self) -> pa.Array:
        return pa.array(list(self._numbers), pa.large_binary())

    def sizes(self) -> np.ndarray:
        return np.fromiter(map(len, self._numbers), np.intp)
