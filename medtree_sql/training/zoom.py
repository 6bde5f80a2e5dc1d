"""Exact cuts of fine-grained predictors: looking into just those bins that could hold a better cut."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.moves import choice, code_of
from medtree_sql.training.placement import Placed
from medtree_sql.training.queries import LARGEST, names, summed
from medtree_sql.tree.codings import Grid
from medtree_sql.tree.search.histogram import Histogram

_PART_BITS = 16
_FEW_BINS = 0.6
_FEW_ROWS = 24  # a range with no more is cut so finely that its values come apart at once; later rounds allow more

Histograms = dict[int, Histogram]
# Gives each entry of each predictor's histogram a flag: whether it could hold or border the best cut.
Promising = Callable[[Histograms], dict[int, np.ndarray]]
# Adds up fetched sums by an index into so many entries.
Statistics = Callable[[Arrays, np.ndarray, int], np.ndarray]


@dataclass(frozen=True)
class Whereabouts:
    """The positions at which the histograms' nodes have rows, with a tag that the statistics may use."""

    position: np.ndarray
    node: np.ndarray
    side: np.ndarray


def refined(
    placed: Placed, where: Whereabouts, histograms: Histograms, promising: Promising, statistics: Statistics
) -> Histograms:
    """The histograms, with every promising entry divided until it holds one value."""
    session = placed.data.session
    histograms = {
        f: replace(h, low=np.full(len(h), np.nan), high=np.full(len(h), np.nan)) for f, h in histograms.items()
    }
    candidates, scratch = None, list[Sql]()
    while True:
        flags = promising(histograms)
        # What is promising only narrows, so later rounds need no bin that the first one passed over.
        entries = {
            f: np.flatnonzero(flags[f] & (np.less(h.low, h.high) if candidates else ~h.is_null))  # type: ignore[arg-type]
            for f, h in histograms.items()
        }
        entries = {feature: found for feature, found in entries.items() if len(found)}
        if not entries:
            session.drop(*scratch)
            return histograms
        if not candidates:
            candidates, *scratch = _candidates(placed, where, histograms, entries)
            scratch.append(candidates)
        histograms |= _divided(placed, candidates, histograms, entries, statistics)


def _bins(grid: Grid, place: int, histogram: Histogram, node: np.ndarray) -> np.ndarray:
    """Where the bins of these nodes start, in one numbering of all predictors' and nodes' bins."""
    return (place * histogram.nodes + node) * (grid.bins + 1)


def _candidates(
    placed: Placed, where: Whereabouts, histograms: Histograms, entries: dict[int, np.ndarray]
) -> list[Sql]:
    data = placed.data
    parts: list[Arrays] = []
    for place, grid in enumerate(data.grids):
        if grid.index not in entries:
            continue
        histogram, field, found = histograms[grid.index], data.fields[grid.index], entries[grid.index]
        nodes, row = np.unique(histogram.node[found], return_inverse=True)
        chosen = np.zeros((len(nodes), grid.size), np.uint8)
        chosen[row, histogram.code[found]] = 1
        at = np.flatnonzero(np.isin(where.node, nodes))
        constants = {"feature": grid.index, "word": field.word, "shift": field.shift, "mask": field.mask}
        parts.append(
            {"p": where.position[at].astype(np.int32), "side": where.side[at].astype(np.int32)}
            | {name: np.full(len(at), value, np.int32) for name, value in constants.items()}
            | {"base": _bins(grid, place, histogram, where.node[at])}
            | {"chosen": chosen.view(f"V{grid.size}").ravel()[np.searchsorted(nodes, where.node[at])].astype(object)}
        )
    columns = _stacked(parts)
    wanted = data.session.upload({**columns, "chosen": columns["chosen"].tolist()})
    code = code_of(data, [data.fields[feature].word for feature in entries], "z.")
    carried = [*placed.measures, *names("c") * bool(data.classes)]
    with placed.rows_at(columns["p"], [*data.words, *names(*(f"x{f}" for f in entries)), *carried]) as scanned:
        select = render(
            "train/candidates",
            data.dialect,
            scanned=scanned,
            wanted=wanted,
            code=code,
            value=choice("z.feature", {feature: f"w.x{feature}" for feature in entries}),
            chosen=data.dialect.byte_at(Sql("z.chosen"), code, 1),
            likely=_in_likely_bins(data, {f: histograms[f].code[found] for f, found in entries.items()}),
            carried=carried,
        )
        return [data.session.store(select), wanted]


def _in_likely_bins(data: Dataset, codes: dict[int, np.ndarray]) -> Sql | None:
    """A cheap test that rules most rows out, if the nodes all want the same few bins, such as the outer two."""
    tests, share = [], 0.0
    for feature, wanted in codes.items():
        field, bins = data.fields[feature], np.unique(wanted)
        # The shortest run of codes that holds them all, going round from the last code to the first.
        gaps = np.diff(bins, append=bins[0] + field.mask + 1)
        first, length = bins[(gaps.argmax() + 1) % len(bins)], field.mask + 2 - gaps.max()
        code = f"(w.{data.words[field.word]} >> {field.shift})"
        tests.append(f"(({code} + {field.mask + 1 - first}) & {field.mask}) < {length}")
        share += length / (field.mask + 1)
    return Sql(" OR ".join(tests)) if share < _FEW_BINS else None


def _divided(
    placed: Placed, candidates: Sql, histograms: Histograms, entries: dict[int, np.ndarray], statistics: Statistics
) -> Histograms:
    data, dialect = placed.data, placed.data.dialect
    grids = [(place, grid) for place, grid in enumerate(data.grids) if grid.index in entries]
    columns = _stacked([_ranges(grid, place, histograms[grid.index], entries[grid.index]) for place, grid in grids])
    ranges = data.session.upload(columns | {"base": np.arange(len(columns["bin"])) << _PART_BITS})
    scaled = dialect.greatest(Sql("(c.v - z.origin) * z.factor"), dialect.double_literal(0))
    query = render(
        "train/zoom",
        dialect,
        candidates=candidates,
        ranges=ranges,
        part=dialect.floor_to_integer(dialect.least(scaled, Sql("z.top"))),
        keys=names("side", *["c"] * bool(data.classes)),
        sums=summed(placed.terms),
    )
    fetched = data.session.arrays(query)
    data.session.drop(ranges)
    parts, index = np.unique(fetched["part"].astype(np.int64), return_inverse=True)
    stats, low, high = statistics(fetched, index, len(parts)), np.full(len(parts), np.inf), np.full(len(parts), -np.inf)
    np.minimum.at(low, index, fetched["low"])
    np.maximum.at(high, index, fetched["high"])
    owner, divided, first = parts >> _PART_BITS, {}, 0
    for _, grid in grids:
        histogram, found = histograms[grid.index], entries[grid.index]
        mine = slice(*np.searchsorted(owner, [first, first + len(found)]))
        copies = np.ones(len(histogram), np.intp)
        copies[found] = np.bincount(owner[mine] - first, minlength=len(found))
        origin = np.repeat(np.arange(len(histogram)), copies)
        finer, is_new = histogram.select(origin), np.zeros(len(histogram), bool)
        is_new[found] = True
        new = np.flatnonzero(is_new[origin])
        assert finer.low is not None and finer.high is not None
        finer.stats[:, new], finer.low[new], finer.high[new] = stats[:, mine], low[mine], high[mine]
        divided[grid.index], first = finer, first + len(found)
    return divided


def _ranges(grid: Grid, place: int, histogram: Histogram, entries: np.ndarray) -> Arrays:
    assert histogram.low is not None and histogram.high is not None
    low, high, code, rows = (
        histogram.low[entries],
        histogram.high[entries],
        histogram.code[entries],
        histogram.stats[0, entries],
    )
    known = ~np.isnan(low)
    # The least and greatest value of a known range fall in its first and last part, so each round makes progress.
    parts = np.where(
        rows <= np.where(known, 4 * _FEW_ROWS, _FEW_ROWS),
        1 << _PART_BITS,
        np.minimum(np.ceil(np.where(known, 4, 0.5) * np.sqrt(rows)) + 4, 1 << _PART_BITS),
    )
    return {
        "bin": _bins(grid, place, histogram, histogram.node[entries]) + code,
        "low": np.where(known, low, -2 * LARGEST),
        "high": np.where(known, high, 2 * LARGEST),
        "origin": np.where(known, low, grid.origin + (code - grid.nullable) / grid.factor),
        "factor": np.minimum(parts * np.where(known, 1 / (high - low), grid.factor), np.finfo(float).max),
        "top": parts - 1.0,
    }


def _stacked(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
