"""Which bins of a predictor with repeating values hold just one value. Those need no look into their rows."""

from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.db.session import Session
from medtree_sql.sql.render import Sql
from medtree_sql.training.queries import names, sums_query
from medtree_sql.tree.search.histogram import Histogram


@dataclass(frozen=True)
class Spans:
    """The finest codes that occur anywhere in the table, in order, with the least and greatest value of each."""

    code: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def read(cls, session: Session, coded: Sql, code: Sql, value: Sql) -> Spans:
        rows = Sql(f"(SELECT {code} AS code, {value} AS v FROM {coded} w WHERE {value} IS NOT NULL)")
        bounds = {Sql("low"): Sql("MIN(v)"), Sql("high"): Sql("MAX(v)")}
        found = session.arrays(sums_query(session, rows, names("code"), bounds))
        order = np.argsort(found["code"])
        return cls(found["code"][order].astype(np.intp), found["low"][order], found["high"][order])

    def marked(self, histogram: Histogram, coarse: np.ndarray) -> Histogram:
        """With the value of each undivided bin that has only one. By node, bins leave out the `coarse` lowest bits."""
        assert histogram.low is not None and histogram.high is not None
        entries = histogram.undivided
        code, bits = histogram.code[entries], histogram.each(coarse)[entries]
        least = self.low[self.code.searchsorted(code << bits)]
        is_single = least == self.high[self.code.searchsorted((code + 1) << bits) - 1]
        low, high = histogram.low.copy(), histogram.high.copy()
        low[entries[is_single]] = high[entries[is_single]] = least[is_single]
        return replace(histogram, low=low, high=high)
