"""Exact percentiles of each group's payments. The cases are counted by band, and only the bands that matter sorted."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from medtree_sql.db.session import Session
from medtree_sql.payments.figures import position
from medtree_sql.scoring.moments import Moments
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.queries import names, sums_query

STRIDE = 1 << 40  # more than the cases of any one disease
_MOST_BANDS = 128
_CASES_PER_BAND = 16
_SPREADS_BANDED = 2  # on each side of the mean log
_BANDED_LOGS = -50, 140  # within which no step overflows


def upload_places(session: Session, places: Iterable[int]) -> Sql:
    """A place is a number times STRIDE, plus a position from 1."""
    # No case is at place 0; it keeps the relation from being empty.
    return session.upload({"place": np.array(sorted({0, *places}), dtype=np.int64)})


def percentiles(
    session: Session, cases: Sql, logs: Sequence[Moments], percents: Collection[float]
) -> list[dict[float, float]]:
    """By group `g`, of the payments `x`, whose logarithms have these moments."""
    positions = np.array([[position(group.n, percent) for percent in percents] for group in logs])
    sizes = np.array([group.n for group in logs])
    wanted = (np.cumsum(sizes) - sizes)[:, None, None] + positions[..., :2].astype(np.int64)
    bands = session.upload(_bands(logs))
    banded = Sql(f"({render('payments/banded', session.dialect, cases=cases, bands=bands)})")
    lower, upper = np.moveaxis(_payments_at(session, banded, wanted), -1, 0)
    session.drop(bands)
    return [dict(zip(percents, row, strict=True)) for row in (lower + positions[..., 2] * (upper - lower)).tolist()]


def _bands(logs: Sequence[Moments]) -> dict[str, np.ndarray]:
    """Where they lie changes the work, never a percentile."""
    n, mean, squares = np.array(logs).T
    reach = _SPREADS_BANDED * np.sqrt(squares / n)
    low, high = np.exp(np.clip([mean - reach, mean + reach], *_BANDED_LOGS))
    counts = (np.minimum(n // _CASES_PER_BAND, _MOST_BANDS) * (high > low)).astype(np.int32)
    return {
        "g": np.arange(len(logs), dtype=np.int32),
        "base": np.cumsum(counts + 1, dtype=np.int32) - (counts + 1),
        "low": low,
        "high": high,
        "density": counts / np.where(high > low, high - low, 1),
    }


def _payments_at(session: Session, banded: Sql, wanted: np.ndarray) -> np.ndarray:
    """At these positions from 1, in order of band and then of payment."""
    counted = session.arrays(sums_query(session, banded, names("band"), {Sql("n"): Sql("COUNT(*)")}))
    order = np.argsort(counted["band"])
    band, cases = (counted[name][order].astype(np.int64) for name in ("band", "n"))
    ends = np.cumsum(cases)
    at = ends.searchsorted(wanted)
    places = band[at] * STRIDE + wanted - (ends - cases)[at]
    scratch = {
        "chosen": session.upload({"band": np.unique(band[at]).astype(np.int32)}),
        "wanted": upload_places(session, places.ravel().tolist()),
    }
    rows = session.rows(render("payments/order_statistics", session.dialect, banded=banded, stride=STRIDE, **scratch))
    session.drop(*scratch.values())
    payments = {int(place): float(x) for place, x in rows}
    return np.reshape([payments[place] for place in places.ravel().tolist()], places.shape)
