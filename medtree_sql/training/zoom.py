"""Exact cuts of fine-grained predictors: looking into just those bins that could hold a better cut."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.candidates import Candidates, Whereabouts
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import names, stacked, summed
from medtree_sql.tree.codings import GRID_BITS, Grid
from medtree_sql.tree.search.arcs import Arcs
from medtree_sql.tree.search.histogram import Histogram, sums_at

# With this many rows to look into, a round that needs only their codes comes first.
ROWS_WORTH_SHARPENING = 300_000
_PART_BITS = 16
_FEW_ROWS = 24  # a range with no more is cut so finely that its values come apart at once; later rounds allow more

Histograms = dict[int, Histogram]
Entries = dict[int, np.ndarray]
# Gives, for each predictor's histogram, the entries that could hold or border the best cut.
Promising = Callable[[Histograms], Entries]
# Adds up fetched sums by an index into so many entries.
Statistics = Callable[[Arrays, np.ndarray, int], np.ndarray]


def refine(
    placed: Placed, where: Whereabouts, histograms: Histograms, promising: Promising, statistics: Statistics
) -> None:
    """Divide every promising entry until it holds one value. `promising` is shown each histogram that changes."""
    wanted = _some(promising(histograms))
    if not wanted:
        return
    # What is promising only narrows, so later rounds need no bin that the first one passed over.
    arcs = {feature: Arcs.holding(histograms[feature], entries) for feature, entries in wanted.items()}
    zoom = _Zoom(placed, Candidates(placed, where, arcs), statistics)
    rows = np.concatenate([histograms[feature].stats[0, entries] for feature, entries in wanted.items()])
    values = zoom.candidates.values
    if rows.sum() > ROWS_WORTH_SHARPENING:
        histograms = zoom.sharpened(
            {f: histograms[f].around(arcs[f].covered(histograms[f])) for f in arcs}, rows.mean()
        )
        wanted = _undivided(histograms, promising(histograms))
        values = zoom.candidates.narrowed(histograms, wanted) if wanted else values
    histograms = {feature: histograms[feature].around(entries) for feature, entries in wanted.items()}
    wanted = {feature: histogram.undivided for feature, histogram in histograms.items()}
    while wanted:
        histograms = zoom.divided(values, histograms, wanted)
        wanted = _undivided(histograms, promising(histograms))
    zoom.candidates.drop()


def _some(entries: Entries) -> Entries:
    return {feature: found for feature, found in entries.items() if len(found)}


def _undivided(histograms: Histograms, entries: Entries) -> Entries:
    return _some({feature: found[histograms[feature].is_undivided[found]] for feature, found in entries.items()})


class _Zoom:
    def __init__(self, placed: Placed, candidates: Candidates, statistics: Statistics) -> None:
        self.data, self.candidates, self.statistics = placed.data, candidates, statistics
        self.query = {
            "owners": candidates.owners,
            "by_fold": candidates.by_fold,
            "by_side": candidates.by_side,
            "keys": names(*["side"] * candidates.by_side, *["c"] * bool(self.data.classes)),
            "sums": summed(placed.terms),
        }

    def sharpened(self, histograms: Histograms, rows: float) -> Histograms:
        """With finer bins in place of those that have a range, which hold about so many rows each."""
        data, size = self.data, next(iter(histograms.values())).size
        more = min(max(round(np.log2(rows) / 2 - 0.5), 2), GRID_BITS - data.grid_bits)
        values = {"candidates": self.candidates.values, "bins": size << more, "mask": (1 << GRID_BITS) - 1}
        query = render("train/sharpen", data.dialect, shift=GRID_BITS - data.grid_bits - more, **values, **self.query)
        fetched = data.session.arrays(query)
        parts = fetched["part"].astype(np.intp)
        parts, stats = sums_at(parts, parts.max() + 1, lambda index, count: self._counted(fetched, index, count))
        place, code = np.divmod(parts, size << more)
        sharpened = {}
        for feature, histogram in histograms.items():
            nodes = np.flatnonzero(self.candidates.pairs[feature].place >= 0)
            first = self.candidates.pairs[feature].place[nodes[0]]
            mine = slice(*np.searchsorted(place, [first, first + len(nodes)]))
            mine = np.arange(mine.start, mine.stop)[code[mine] >= histogram.nullable << more]
            node, found = nodes[place[mine] - first], histogram.undivided
            owner = np.searchsorted(
                histogram.node[found] * size + histogram.code[found], node * size + (code[mine] >> more)
            )
            finer, new = replace(histogram, size=size << more, code=histogram.code << more).divided(found, owner)
            finer.code[new], finer.stats[:, new] = code[mine], stats[1:, mine]
            sharpened[feature] = finer
        return sharpened

    def _counted(self, fetched: Arrays, index: np.ndarray, size: int) -> np.ndarray:
        """The statistics, after a count of all rows, since theirs may leave some out."""
        return np.vstack([np.bincount(index, minlength=size), self.statistics(fetched, index, size)])

    def divided(self, values: Sql, histograms: Histograms, wanted: Entries) -> Histograms:
        """With each wanted entry cut into ranges whose least and greatest values are known."""
        data, dialect, size = self.data, self.data.dialect, next(iter(histograms.values())).size
        columns = stacked([self._ranges(f, histograms[f].select(entries)) for f, entries in wanted.items()])
        ranges = data.session.upload(columns | {"base": np.arange(len(columns["bin"])) << _PART_BITS})
        scaled = dialect.greatest(Sql("(c.v - z.origin) * z.factor"), dialect.double_literal(0))
        query = render(
            "train/zoom",
            dialect,
            candidates=values,
            bins=size,
            shift=GRID_BITS + 1 - size.bit_length(),
            ranges=ranges,
            bounded="low" in columns,
            part=dialect.floor_to_integer(dialect.least(scaled, Sql("z.top"))),
            **self.query,
        )
        fetched = data.session.arrays(query)
        data.session.drop(ranges)
        parts, index = np.unique(fetched["part"].astype(np.int64), return_inverse=True)
        stats = self.statistics(fetched, index, len(parts))
        low, high = np.full(len(parts), np.inf), np.full(len(parts), -np.inf)
        np.minimum.at(low, index, fetched["low"])
        np.maximum.at(high, index, fetched["high"])
        owner, divided, first = parts >> _PART_BITS, {}, 0
        for feature, found in wanted.items():
            mine = slice(*np.searchsorted(owner, [first, first + len(found)]))
            finer, new = histograms[feature].divided(found, owner[mine] - first)
            assert finer.low is not None and finer.high is not None
            finer.stats[:, new], finer.low[new], finer.high[new] = stats[:, mine], low[mine], high[mine]
            divided[feature], first = finer, first + len(found)
        return divided

    def _ranges(self, feature: int, wanted: Histogram) -> Arrays:
        """How to cut each entry into parts: whole bins at first, and after that ranges of values."""
        grid = cast(Grid, self.data.finest.codings[feature]).coarsened(wanted.size.bit_length() - 1)
        low, high, rows = wanted.low, wanted.high, wanted.stats[0]
        assert low is not None and high is not None
        bounded = bool(np.isfinite(low[0]))
        start, end = (low, high) if bounded else grid.extent(wanted.code)
        # An outer bin has a long thin tail, and its rows crowd into a few of its parts.
        density = 4 if bounded else np.clip((end - start) * grid.factor / 64, 0.5, 8)
        parts = np.where(rows <= (4 if bounded else 1) * _FEW_ROWS, np.inf, np.ceil(density * np.sqrt(rows)) + 4)
        parts = np.minimum(parts, 1 << _PART_BITS)
        # The least and greatest value of a range fall in its first and last part, so each round makes progress.
        return {
            "bin": self.candidates.pairs[feature].place[wanted.node] * wanted.size + wanted.code,
            "origin": start,
            "factor": np.minimum(parts / np.maximum(end - start, 0), np.finfo(float).max),
            "top": parts - 1.0,
        } | ({"low": low, "high": high} if bounded else {})
