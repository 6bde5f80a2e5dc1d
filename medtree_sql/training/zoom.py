"""Exact cuts of fine-grained predictors: looking into just those bins that could hold a better cut."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from medtree_sql.db.session import Arrays, Session
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.candidates import Candidates, Wanted, Whereabouts
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import stacked, summed
from medtree_sql.tree.codings import GRID_BITS, Grid
from medtree_sql.tree.search.arcs import Arcs
from medtree_sql.tree.search.histogram import Histogram, distinct

# With this many rows to look into, and this share of the table, a predictor first gets finer bins from another scan.
ROWS_WORTH_SHARPENING = 50_000
_SHARE_WORTH_SHARPENING = 0.12
# They are for the nodes that want this share of their rows, and this many rows to a bin.
_CROWDED_SHARE = 0.02
CROWDED_BIN = 8
ROWS_WORTH_HALVING = 20_000
_PART_BITS = 16
_FEW_ROWS = 24  # a range with no more is cut so finely that its values come apart at once; later rounds allow more

Histograms = dict[int, Histogram]
Entries = dict[int, np.ndarray]


@dataclass(frozen=True)
class Zoom:
    placed: Placed
    where: Whereabouts
    # Gives, for each of some predictors' histograms, the entries that could hold or border the best cut. Of what has
    # been looked into, it may go only by the predictors that it is given second, as others may be under way.
    promising: Callable[[Histograms, list[int]], Entries]
    # Adds up fetched sums by an index into so many entries.
    statistics: Callable[[Arrays, np.ndarray, int], np.ndarray]

    def refine(self, histograms: Histograms, sizes: dict[int, np.ndarray]) -> None:
        """Divide every promising entry until it holds one value. `promising` is shown each histogram that changes.

        `sizes` has the number of bins of each node.
        """
        data = self.placed.data
        wanted = {feature: at for feature, at in self.promising(histograms, []).items() if len(at)}
        rows = {feature: histograms[feature].stats[0, at].sum() for feature, at in wanted.items()}
        order = sorted(wanted, key=lambda feature: -rows[feature])
        # With much to do, Python works on half of the predictors while the database looks into the others.
        count = 1 + (data.can_update and sum(rows[feature] for feature in order[1:]) > ROWS_WORTH_HALVING)

        def refine_some(session: Session, number: int) -> None:
            zoom = replace(self, placed=replace(self.placed, data=data.on(session)))
            zoom._refine(histograms, {feature: wanted[feature] for feature in sorted(order[number::count])}, sizes)

        data.session.overlapped(refine_some, count)

    def _refine(self, histograms: Histograms, wanted: Entries, sizes: dict[int, np.ndarray]) -> None:
        # What is promising only narrows, so a round needs no bin that an earlier one passed over.
        own, coarse = list(wanted), {f: GRID_BITS - np.log2(sizes[f]).astype(np.intp) for f in wanted}
        data = self.placed.data
        worth = max(ROWS_WORTH_SHARPENING, _SHARE_WORTH_SHARPENING * data.census.stored.sum())
        if tied := [f for f in own if self._grid(f).has_ties and histograms[f].stats[0, wanted[f]].sum() > worth]:
            marked = {f: data.spans(f).marked(histograms[f].around(wanted[f]), coarse[f]) for f in tied}
            histograms, wanted = histograms | marked, wanted | self.promising(marked, own)
        crowded = {feature: _crowded(histograms[feature], at, coarse[feature]) for feature, at in wanted.items()}
        if crowded := {f: at for f, at in crowded.items() if histograms[f].stats[0, at].sum() > worth}:
            finer = {f: self._in_parts(f, _whole(histograms[f], at, coarse[f])) for f, at in crowded.items()}
            histograms = histograms | self._sharpened({f: histograms[f].around(wanted[f]) for f in crowded}, finer)
            coarse |= {feature: parts.arcs.coarse - parts.more for feature, parts in finer.items()}
            wanted |= self.promising({feature: histograms[feature] for feature in crowded}, own)
        histograms = {feature: histograms[feature].around(at) for feature, at in wanted.items() if len(at)}
        wanted = {f: at for f, histogram in histograms.items() if len(at := histogram.undivided)}
        if not wanted:
            return
        whole = {f: _whole(histograms[f], at, coarse[f]) for f, at in wanted.items()}
        candidates = Candidates(self.placed, self.where, whole)
        rows = candidates.stored()
        while wanted:
            histograms = self._divided(candidates, rows, histograms, wanted)
            wanted = {f: at for f, at in _undivided(histograms, self.promising(histograms, own)).items() if len(at)}
        candidates.drop()

    def _grid(self, feature: int) -> Grid:
        return cast(Grid, self.placed.data.codings[feature])

    def _in_parts(self, feature: int, wanted: Wanted) -> Wanted:
        """A node's bins get half the square root of their rows as parts, or if values repeat, the finest codes."""
        bins, arcs, _ = wanted
        parts = np.maximum(np.sqrt(bins.totals[0] / np.maximum(bins.counts, 1)) / 2, 2)
        more = GRID_BITS if self._grid(feature).has_ties else np.rint(np.log2(parts)).astype(np.intp)
        return wanted._replace(more=np.minimum(more, arcs.coarse) * (bins.counts > 0))

    def _sharpened(self, histograms: Histograms, wanted: dict[int, Wanted]) -> Histograms:
        """With the wanted bins in parts, and the other bins of their nodes numbered likewise."""
        candidates = Candidates(self.placed, self.where, wanted)
        has_ties = any(self._grid(feature).has_ties for feature in wanted)
        fetched = candidates.summed(with_bounds=has_ties)
        candidates.drop()
        parts, index = distinct(fetched["bin"].astype(np.intp), candidates.count)
        stats, sharpened = self.statistics(fetched, index, len(parts)), Histograms()
        low, high = np.full(len(parts), -np.inf), np.full(len(parts), np.inf)
        if has_ties:
            # A part that holds one value needs no further look.
            least, greatest = _bounds(fetched, index, len(parts))
            low, high = (np.where(least == greatest, least, bound) for bound in (low, high))
        for feature, own in wanted.items():
            histogram, bases = histograms[feature], candidates.bases[feature]
            ends = np.searchsorted(parts, np.append(bases, bases[-1] + own.parts[-1]))
            histogram = replace(histogram, size=own.arcs.size, code=histogram.code << histogram.each(own.more))
            entries = np.flatnonzero(histogram.is_undivided & histogram.each(own.more > 0))
            finer, new = histogram.divided(entries, np.diff(ends))
            finer.code[new] += parts[ends[0] : ends[-1]] - np.repeat(bases, np.diff(ends))
            assert finer.low is not None and finer.high is not None
            for into, found in zip((*finer.stats, finer.low, finer.high), (*stats, low, high), strict=True):
                into[new] = found[ends[0] : ends[-1]]
            sharpened[feature] = finer
        return sharpened

    def _divided(self, candidates: Candidates, rows: Sql, histograms: Histograms, wanted: Entries) -> Histograms:
        """With each wanted entry cut into ranges whose least and greatest values are known."""
        session, dialect = self.placed.data.session, self.placed.data.dialect
        columns = stacked([self._ranges(candidates, f, histograms[f].select(at)) for f, at in wanted.items()])
        ranges = session.upload(columns | {"base": np.arange(len(columns["bin"])) << _PART_BITS})
        scaled = dialect.greatest(Sql("(c.v - z.origin) / z.width * (z.top + 1)"), dialect.double_literal(0))
        query = render(
            "train/zoom",
            dialect,
            candidates=rows,
            ranges=ranges,
            bounded="low" in columns,
            part=dialect.floor_to_integer(dialect.least(scaled, Sql("z.top"))),
            keys=candidates.keys,
            sums=summed(self.placed.terms),
        )
        fetched = session.arrays(query)
        session.drop(ranges)
        parts, index = np.unique(fetched["part"].astype(np.int64), return_inverse=True)
        stats = self.statistics(fetched, index, len(parts))
        low, high = _bounds(fetched, index, len(parts))
        owner, divided, first = parts >> _PART_BITS, {}, 0
        for feature, found in wanted.items():
            mine = slice(*np.searchsorted(owner, [first, first + len(found)]))
            finer, new = histograms[feature].divided(found, np.bincount(owner[mine] - first, minlength=len(found)))
            assert finer.low is not None and finer.high is not None
            finer.stats[:, new], finer.low[new], finer.high[new] = stats[:, mine], low[mine], high[mine]
            divided[feature], first = finer, first + len(found)
        return divided

    def _ranges(self, candidates: Candidates, feature: int, wanted: Histogram) -> Arrays:
        """How to cut each entry into parts: whole bins at first, and after that ranges of values."""
        grid, (bins, arcs, _) = self._grid(feature), candidates.wanted[feature]
        width = wanted.each(1 << arcs.coarse)
        low, high, rows = wanted.low, wanted.high, wanted.stats[0]
        assert low is not None and high is not None
        bounded = bool(np.isfinite(low[0]))
        start, end = (low, high) if bounded else (grid.edge((wanted.code + step) * width) for step in (0, 1))
        # An outer bin has a long thin tail, and its rows crowd into a few of its parts.
        density = 4 if bounded else np.clip((end - start) / grid.reach, 0.5, 8)
        parts = np.where(rows <= (4 if bounded else 1) * _FEW_ROWS, np.inf, np.ceil(density * np.sqrt(rows)) + 4)
        parts = np.minimum(parts, 1 << _PART_BITS)
        within = np.searchsorted(bins.node * arcs.size + bins.code, wanted.node * arcs.size + wanted.code)
        # The least and greatest value of a range fall in its first and last part, so each round makes progress.
        return {
            "bin": candidates.bases[feature][within],
            "origin": start,
            "width": np.where(end > start, end - start, 1),
            "top": parts - 1.0,
        } | ({"low": low, "high": high} if bounded else {})


def _bounds(fetched: Arrays, index: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value of each of so many parts."""
    low, high = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(low, index, fetched["low"])
    np.maximum.at(high, index, fetched["high"])
    return low, high


def _crowded(histogram: Histogram, entries: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """Of these entries, those of the nodes that finer bins would spare many rows."""
    entries = entries if histogram.low is None else entries[histogram.is_undivided[entries]]
    bins = histogram.select(entries)
    least = np.maximum(_CROWDED_SHARE * histogram.totals[0], CROWDED_BIN * bins.counts)
    return entries[bins.each((bins.totals[0] > least) & (coarse > 0))]


def _whole(histogram: Histogram, entries: np.ndarray, coarse: np.ndarray) -> Wanted:
    arcs = Arcs.holding(histogram, entries, 1 << GRID_BITS, coarse)
    return Wanted(histogram.select(entries), arcs, np.zeros_like(coarse))


def _undivided(histograms: Histograms, entries: Entries) -> Entries:
    return {feature: found[histograms[feature].is_undivided[found]] for feature, found in entries.items()}
