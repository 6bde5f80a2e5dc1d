"""Choosing each predictor's coding, and the SQL that applies it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np

from medtree_sql import limits
from medtree_sql.db.session import Session, Upload
from medtree_sql.errors import MedtreeError, UsageError
from medtree_sql.sql.dialect import EPOCH
from medtree_sql.sql.render import Sql, render
from medtree_sql.training import bins
from medtree_sql.training.census import Census, Listing, distinct_values, infinite, spelt
from medtree_sql.training.extents import Extent, bulks
from medtree_sql.training.queries import LARGEST, names, summed
from medtree_sql.training.rows import Reader, Rows
from medtree_sql.tree.codings import GRID_BITS, Bands, Coding, Grid, Levels, Values, between
from medtree_sql.tree.forest import Feature

# A number with more distinct values than this is binned, and its bins are looked into only where a cut may win.
MOST_VALUES = 1024
CHAID_BANDS = 10
_GRID_REACH = 2.0  # mean absolute deviations from the mean, at which bins are four times as wide
_TIED_VALUES = 10_000  # among the first rows
_FEW_LEVELS = 4
_MOST_JOINS = 40
_MOST_MEMBERS = 500


@dataclass(frozen=True)
class Lookup:
    relation: Sql
    alias: Sql
    key: Sql
    optional: bool


@dataclass
class Coder:
    """Writes expressions that turn values into codes, and gathers the joins that they need."""

    session: Session
    reads_dictionaries: bool = False  # so that a function of a text is worked out once for each distinct one
    lookups: list[Lookup] = field(default_factory=list)

    def join(self, columns: Upload, key: Sql, optional: bool = False) -> Sql:
        alias = Sql(f"l{len(self.lookups)}")
        self.lookups.append(Lookup(self.session.upload(columns), alias, key, optional))
        return alias

    def listed(self, value: Sql, values: tuple[Any, ...], first: int, nullable: bool = False) -> Sql:
        """`first` for the first of the values, and so on; 0 for NULL."""
        dialect = self.session.dialect
        is_text, is_real = (isinstance(next(iter(values), 0), kind) for kind in (str, float))
        fits = is_text or is_real or all(abs(number) < 2**63 for number in values)
        if is_text and self.reads_dictionaries and len(values) <= _MOST_MEMBERS and "\0" not in "".join(values):
            return _null_as_zero(Sql(f"({dialect.place_among(value, values)} + {first})"), nullable=True)
        if len(values) <= _FEW_LEVELS or len(self.lookups) >= _MOST_JOINS or not fits:
            literal = dialect.text_literal if is_text else dialect.double_literal if is_real else int
            whens = " ".join(f"WHEN {literal(item)} THEN {code}" for code, item in enumerate(values, first))
            return Sql(f"CASE {value} {whens} ELSE 0 END" if values else "0")
        keys = list(values) if is_text else np.array(values, np.float64 if is_real else np.int64)
        alias = self.join({"v": keys, "code": np.arange(first, first + len(values), dtype=np.int32)}, value, nullable)
        return Sql(f"COALESCE({alias}.code, 0)" if nullable else f"{alias}.code")


class Profiler:
    def __init__(self, reader: Reader, rows: Rows, census: Census, coder: Coder, group: Sql) -> None:
        self.session, self.dialect, self.roles = reader.source.session, reader.dialect, reader.roles
        self.reader, self.rows, self.census, self.coder, self.group = reader, rows, census, coder, group

    def codings(self, extents: list[Extent]) -> list[tuple[Coding, Sql]]:
        """Each predictor's coding, and its code as an expression over the rows `r`."""
        features = self.roles.features
        coded = [self._unbinned(index, feature, extents[index]) for index, feature in enumerate(features)]
        binned = bulks(self.reader, self.rows, {i: extents[i] for i, found in enumerate(coded) if not found})
        return [found or self._grid(i, features[i], extents[i], *binned[i]) for i, found in enumerate(coded)]

    def _unbinned(self, index: int, feature: Feature, extent: Extent) -> tuple[Coding, Sql] | None:
        """None for a number with too many values."""
        nullable, low, high = extent.nulls > 0, extent.low, extent.high
        column, first, options = Sql(f"r.x{index}"), int(nullable), self.roles.options
        if low is not None and max(abs(low), abs(high)) > LARGEST:
            raise infinite(feature.name)
        if not feature.categorical and (feature.name in options.cuts or options.family == "chaid"):
            return self._bands(Bands(index, feature, nullable, self._edges(index, feature)))
        if feature.type in ("integer", "boolean") and low is not None and high - low < MOST_VALUES and abs(low) < 2**30:
            whole = range(int(low), int(high) + 1)
            # Levels stand in the order of their spelling, which decides ties.
            if not feature.categorical or (low >= 0 and high < 10):
                code = Sql(f"({self.dialect.integer(column)} - ({whole[0] - first}))")
                levels = tuple(spelt(value, feature.column) for value in whole) if feature.categorical else ()
                coding = (
                    Levels(index, feature, nullable, levels)
                    if levels
                    else Values(index, feature, nullable, np.array(whole, float))
                )
                return coding, _null_as_zero(code, nullable)
        if feature.categorical:
            listing = self._listing(index, feature)
            return Levels(index, feature, nullable, listing.levels), self.coder.listed(
                column, listing.values, first, nullable
            )
        number = self.dialect.double(column)
        if self.rows.values_seen.get(Sql(f"x{index}"), 0) <= MOST_VALUES:
            relation, (own,) = self.reader.values_of(self.rows, [index])
            values = tuple(sorted(distinct_values(self.session, relation, self.dialect.double(own), MOST_VALUES)))
            if len(values) <= MOST_VALUES:
                return Values(index, feature, nullable, np.array(values)), self.coder.listed(
                    number, values, first, nullable
                )
        return None

    def _listing(self, index: int, feature: Feature) -> Listing:
        relation, (own,) = self.reader.values_of(self.rows, [index])
        values = distinct_values(self.session, relation, own, limits.MAX_LEVELS)
        if len(values) > limits.MAX_LEVELS:
            raise MedtreeError(
                f"The predictor {feature.name!r} has more than {limits.MAX_LEVELS:,} codes, which is the limit. "
                "Leave it out, or pool its codes in a view."
            )
        return Listing.of(values, feature.column)

    def _grid(self, index: int, feature: Feature, extent: Extent, mean: float, deviation: float) -> tuple[Coding, Sql]:
        """Where the bins lie changes the work, never the result."""
        dialect, nullable, bounds = self.dialect, extent.nulls > 0, (float(extent.low), float(extent.high))
        number, literal = dialect.double(Sql(f"r.x{index}")), dialect.double_literal
        reach = max(_GRID_REACH * deviation, 1e-200)
        low, high = ((bound - mean) / (reach + abs(bound - mean)) for bound in bounds)
        # NULL's code has to stay apart when the lowest bits are dropped.
        first, last = nullable << (GRID_BITS - bins.FEWEST_BITS), (1 << GRID_BITS) - 1
        factor = (last - first) / max(high - low, 1e-6)
        # Whole numbers are not counted among the first rows, and are taken to repeat.
        has_ties = self.rows.values_seen.get(Sql(f"x{index}"), 0) < _TIED_VALUES
        grid = Grid(index, feature, nullable, mean, reach, first + 0.5 - factor * low, factor, *bounds, has_ties)
        # In this form each step keeps the order of the values, however it is rounded. The bounds lie in the middle of
        # the first and last codes, so no value leaves the field.
        ahead, top = f"({number} - {literal(mean)})", factor * reach
        away = f"({literal(top / reach)} - {literal(top)} / ({literal(reach)} + ABS{ahead}))"
        code = dialect.floor_to_integer(Sql(f"{literal(grid.offset)} + SIGN{ahead} * {away}"))
        return grid, Sql(f"CASE WHEN {number} IS NULL THEN 0 ELSE {code} END" if nullable else code)

    def _edges(self, index: int, feature: Feature) -> np.ndarray:
        if feature.name in self.roles.options.cuts:
            return np.array([sorted({_cut_point(cut, feature) for cut in self.roles.options.cuts[feature.name]})])
        groups = self.census.groups
        query = render(
            "train/deciles",
            self.dialect,
            rows=self.rows.relation,
            group=names("g") if groups else [],
            value=self.dialect.double(Sql(f"x{index}")),
            count=summed(self.rows.terms)[Sql("n")],
            bands=CHAID_BANDS,
        )
        number = {(value,): group for group, value in enumerate(groups.values)} if groups else {(): 0}
        bands = np.array(sorted((number[tuple(row[:-2])], *row[-2:]) for row in self.session.rows(query)), float)
        group, low, high = bands.reshape(-1, 3).T
        inner = np.flatnonzero(group[1:] == group[:-1])
        place = inner - np.searchsorted(group, group[inner])
        edges = np.full((len(number), place.max(initial=-1) + 1), np.inf)
        edges[group[inner].astype(int), place] = between(high[inner], low[inner + 1], feature.type == "date")
        return edges

    def _bands(self, bands: Bands) -> tuple[Coding, Sql]:
        edges = np.minimum(bands.edges, 10 * LARGEST)
        if len(edges) == 1:
            cuts = list(map(self.dialect.double_literal, edges[0].tolist()))
        else:
            columns = {f"e{i}": np.ascontiguousarray(column) for i, column in enumerate(edges.T)}
            alias = self.coder.join({"v": np.arange(len(edges), dtype=np.int32), **columns}, self.group)
            cuts = [Sql(f"{alias}.{name}") for name in columns]
        number = self.dialect.double(Sql(f"r.x{bands.index}"))
        whens = " ".join(f"WHEN {number} < {cut} THEN {code}" for code, cut in enumerate(cuts, bands.nullable))
        return bands, Sql(f"CASE WHEN {number} IS NULL THEN 0 {whens} ELSE {bands.size - 1} END")


def _null_as_zero(code: Sql, nullable: bool) -> Sql:
    return Sql(f"COALESCE({code}, 0)") if nullable else code


def _cut_point(cut: float | str, feature: Feature) -> float:
    try:
        point = (datetime.fromisoformat(str(cut)) - EPOCH).total_seconds() if feature.type == "date" else float(cut)
    except ValueError, TypeError:
        point = np.nan
    if not abs(point) <= LARGEST:
        kind = "a date such as 2024-01-31" if feature.type == "date" else "a number"
        raise UsageError(f"The cut point {cut!r} for {feature.name!r} is not {kind}. Correct it.")
    return point
