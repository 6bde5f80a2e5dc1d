"""Exact cuts of fine-grained predictors: looking into just those bins that could hold a better cut."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.candidates import Candidates, Whereabouts
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import names, stacked, summed, sums_query
from medtree_sql.tree.codings import GRID_BITS, Grid
from medtree_sql.tree.search.arcs import Arcs
from medtree_sql.tree.search.histogram import Histogram, distinct

# With this many rows to look into, and this share of the table, a predictor first gets finer bins from another scan.
ROWS_WORTH_SHARPENING = 50_000
_SHARE_WORTH_SHARPENING = 0.12
_PART_BITS = 16
_FEW_ROWS = 24  # a range with no more is cut so finely that its values come apart at once; later rounds allow more

Histograms = dict[int, Histogram]
Entries = dict[int, np.ndarray]


@dataclass(frozen=True)
class Zoom:
    placed: Placed
    where: Whereabouts
    # Gives, for each of some predictors' histograms, the entries that could hold or border the best cut.
    promising: Callable[[Histograms], Entries]
    # Adds up fetched sums by an index into so many entries.
    statistics: Callable[[Arrays, np.ndarray, int], np.ndarray]

    def refine(self, histograms: Histograms, sizes: np.ndarray) -> None:
        """Divide every promising entry until it holds one value. `promising` is shown each histogram that changes.

        `sizes` has the number of bins of each node.
        """
        # What is promising only narrows, so a round needs no bin that an earlier one passed over.
        wanted = self.promising(histograms)
        coarse = dict.fromkeys(histograms, GRID_BITS - np.log2(sizes).astype(np.intp))

        def holding(feature: int) -> Arcs:
            return Arcs.holding(histograms[feature], wanted[feature], 1 << GRID_BITS, coarse[feature])

        worth = max(ROWS_WORTH_SHARPENING, _SHARE_WORTH_SHARPENING * self.placed.data.census.stored.sum())
        if crowded := {f: holding(f) for f, at in wanted.items() if histograms[f].stats[0, at].sum() > worth}:
            finer = {
                feature: _finer(arcs, histograms[feature].select(wanted[feature])) for feature, arcs in crowded.items()
            }
            histograms = histograms | self._sharpened(histograms, crowded, finer)
            coarse |= {feature: arcs.coarse for feature, arcs in finer.items()}
            wanted |= _undivided(histograms, self.promising({feature: histograms[feature] for feature in crowded}))
        histograms = {feature: histograms[feature].around(at) for feature, at in wanted.items() if len(at)}
        wanted = {feature: histogram.undivided for feature, histogram in histograms.items()}
        if not wanted:
            return
        candidates = Candidates(self.placed, self.where, {f: holding(f) for f in wanted}, read_often=True)
        while wanted:
            histograms = self._divided(candidates, histograms, wanted)
            wanted = {f: at for f, at in _undivided(histograms, self.promising(histograms)).items() if len(at)}
        candidates.drop()

    @property
    def _keys(self) -> list[Sql]:
        return names(*["side"] * (self.where.side is not None), *["c"] * bool(self.placed.data.classes))

    def _sharpened(self, histograms: Histograms, arcs: dict[int, Arcs], finer_arcs: dict[int, Arcs]) -> Histograms:
        """With finer bins on these arcs."""
        session = self.placed.data.session
        candidates = Candidates(self.placed, self.where, finer_arcs, read_often=False)
        keys, sums = [*names("bin"), *self._keys], summed(self.placed.terms)
        fetched = session.arrays(sums_query(session, candidates.relation, keys, sums))
        candidates.drop()
        bins, index = distinct(fetched["bin"].astype(np.intp), candidates.bins)
        stats, sharpened = self.statistics(fetched, index, len(bins)), Histograms()
        for feature, own in finer_arcs.items():
            histogram = histograms[feature].around(arcs[feature].covered(histograms[feature]))
            bases, more = candidates.bases[feature], arcs[feature].coarse - own.coarse
            ends = np.searchsorted(bins, np.append(bases, bases[-1] + own.bins[-1]))
            node = np.repeat(np.arange(histogram.nodes), np.diff(ends))
            code = bins[ends[0] : ends[-1]] + ((own.first >> own.coarse) - bases)[node]
            code &= ((own.size >> own.coarse) - 1)[node]
            order = np.argsort(node * own.size + code, kind="stable")
            within = (code >> more[node])[order]
            order, within = order[within >= histogram.nullable], within[within >= histogram.nullable]
            owner = np.cumsum(np.diff(node[order] * own.size + within, prepend=-1) > 0) - 1
            histogram = replace(histogram, size=own.size, code=histogram.code << histogram.each(more))
            finer, new = histogram.divided(histogram.undivided, owner)
            finer.code[new] = code[order]
            for into, found in zip(finer.stats, stats, strict=True):
                into[new] = found[ends[0] + order]
            sharpened[feature] = finer
        return sharpened

    def _divided(self, candidates: Candidates, histograms: Histograms, wanted: Entries) -> Histograms:
        """With each wanted entry cut into ranges whose least and greatest values are known."""
        session, dialect = self.placed.data.session, self.placed.data.dialect
        columns = stacked([self._ranges(candidates, f, histograms[f].select(at)) for f, at in wanted.items()])
        ranges = session.upload(columns | {"base": np.arange(len(columns["bin"])) << _PART_BITS})
        scaled = dialect.greatest(Sql("(c.v - z.origin) * z.factor"), dialect.double_literal(0))
        query = render(
            "train/zoom",
            dialect,
            candidates=candidates.relation,
            ranges=ranges,
            bounded="low" in columns,
            part=dialect.floor_to_integer(dialect.least(scaled, Sql("z.top"))),
            keys=self._keys,
            sums=summed(self.placed.terms),
        )
        fetched = session.arrays(query)
        session.drop(ranges)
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

    def _ranges(self, candidates: Candidates, feature: int, wanted: Histogram) -> Arrays:
        """How to cut each entry into parts: whole bins at first, and after that ranges of values."""
        grid, arcs = cast(Grid, self.placed.data.codings[feature]), candidates.arcs[feature]
        coarse = wanted.each(arcs.coarse)
        low, high, rows = wanted.low, wanted.high, wanted.stats[0]
        assert low is not None and high is not None
        bounded = bool(np.isfinite(low[0]))
        start, end = (low, high) if bounded else grid.extent(wanted.code, coarse)
        # An outer bin has a long thin tail, and its rows crowd into a few of its parts.
        density = 4 if bounded else np.clip((end - start) * grid.bins_per_unit(coarse) / 64, 0.5, 8)
        parts = np.where(rows <= (4 if bounded else 1) * _FEW_ROWS, np.inf, np.ceil(density * np.sqrt(rows)) + 4)
        parts = np.minimum(parts, 1 << _PART_BITS)
        # The least and greatest value of a range fall in its first and last part, so each round makes progress.
        return {
            "bin": candidates.bases[feature][wanted.node] + arcs.along(wanted),
            "origin": start,
            "factor": np.minimum(parts / np.maximum(end - start, 0), np.finfo(float).max),
            "top": parts - 1.0,
        } | ({"low": low, "high": high} if bounded else {})


def _finer(arcs: Arcs, wanted: Histogram) -> Arcs:
    """With each bin cut into about as many parts as those will have rows."""
    rows = wanted.totals[0] / np.maximum(wanted.counts, 1)
    more = np.maximum(np.rint(np.log2(np.maximum(rows, 1)) / 2).astype(np.intp), 2)
    return replace(arcs, coarse=np.maximum(arcs.coarse - more, 0))


def _undivided(histograms: Histograms, entries: Entries) -> Entries:
    return {feature: found[histograms[feature].is_undivided[found]] for feature, found in entries.items()}
