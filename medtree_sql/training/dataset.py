"""The training rows as the grower reads them: predictors coded as small integers and packed into words."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace

import numpy as np

from medtree_sql.db.session import Arrays, Session
from medtree_sql.db.source import Source
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.census import Census, take_census
from medtree_sql.training.extents import extents
from medtree_sql.training.packing import Field, Pack, packed
from medtree_sql.training.profile import Coder, Profiler
from medtree_sql.training.queries import names
from medtree_sql.training.repeats import Spans
from medtree_sql.training.roles import Roles
from medtree_sql.training.rows import Reader, Rows
from medtree_sql.tree.codings import Coding, Grid
from medtree_sql.tree.search.histogram import sum_by

# With so many rows times packs of predictors, a second thread saves more than it costs.
_LARGE = 300_000


class Dataset:
    """`coded` has g (group), fold, k0, k1, ... (words), c (class), x<i> (values of binned predictors) and the sums."""

    def __init__(self, source: Source, roles: Roles) -> None:
        self.session: Session = source.session
        self.dialect, self.roles = source.session.dialect, roles
        self._reader = Reader(source, roles)
        self.rows = self._reader.gathered()
        found = extents(self._reader, self.rows)
        if any(extent.nulls == 0 for extent in found):  # so no row lacks them all
            self._reader.take_predictors_as_present()
        # A census has no use for the folds, so it is spared their hash.
        counted = self.rows if self._reader.is_stored(self.rows) else self._reader.rows(self.rows.centre, folded=False)
        self.census: Census = take_census(self._reader, counted)
        self.classes = len(self.census.classes.values) if self.census.classes else 0
        self._coder = Coder(self.session, source.table.in_dictionaries and not self.rows.compressed)
        groups, ready = self.census.groups, self.census.ready_folds
        group = self._coder.listed(Sql("r.g"), groups.values, 0) if groups else Sql("0")
        fold = self._coder.listed(Sql("r.ready"), ready.values, 1) if ready else Sql("r.fold")
        coded = Profiler(self._reader, self.rows, self.census, self._coder, group).codings(found)
        self.codings: list[Coding] = [coding for coding, _ in coded]
        self.packs, self.fields = packed([coding.size for coding in self.codings])
        self.stored_fields = self.fields  # `coarsened` narrows `fields` to the bits in use
        self.words = names(*(f"k{word}" for word in range(max(field.word for field in self.fields) + 1)))
        keys = {name: self._word(word, [code for _, code in coded]) for word, name in enumerate(self.words)}
        keys |= {Sql(f"x{grid.index}"): self.dialect.double(Sql(f"r.x{grid.index}")) for grid in self.grids}
        if self.census.classes:
            keys[Sql("c")] = self._coder.listed(Sql("r.c"), self.census.classes.values, 0)
        self.keys = list(keys)
        self._columns = {Sql("g"): group, Sql("fold"): fold} | keys
        # A test row's position is never summed.
        start = self.dialect.bigint(Sql(f"CASE WHEN r.fold > 0 THEN 2 * {group} + 1 ELSE -2 END"))
        # In order of their groups, the rows meet rules and sums that are still in the processor's cache.
        in_order = self.can_update and not self.has_positions
        self.coded = self.session.store(
            self._coded(self.rows, {Sql("p0"): start} if self.has_positions else {}, in_order)
        )
        self.session.drop(self.rows.relation)
        self._spans: dict[int, Spans] = {}

    def _word(self, word: int, codes: list[Sql]) -> Sql:
        held = [(code, field) for code, field in zip(codes, self.fields, strict=True) if field.word == word]
        # DuckDB knows the bounds of these codes, so a product beats what `Dialect.raised` writes.
        raised = (f"({self.dialect.integer(code)} * {1 << field.shift})" for code, field in held)
        return self.dialect.integer(Sql(" | ".join(raised)))

    def _coded(self, rows: Rows, extra: dict[Sql, Sql], in_order: bool = False) -> Sql:
        columns = self._columns | {column: Sql(f"r.{column}") for column in rows.columns} | extra
        values = {"columns": columns, "lookups": self._coder.lookups, "in_order": in_order}
        return render("train/coded", self.dialect, rows=rows.relation, **values)

    def on(self, session: Session) -> Dataset:
        """The same data, read through a companion session."""
        twin = copy(self)
        twin.session = session
        return twin

    def coarsened(self, most_bits: Callable[[Grid], int]) -> Dataset:
        """The same data, with no more than so many of each binned predictor's highest bits in use."""
        twin = copy(self)
        twin.codings, twin.fields = list(self.codings), list(self.fields)
        for grid in self.grids:
            field, bits = self.fields[grid.index], min(grid.bits, most_bits(grid))
            twin.codings[grid.index] = replace(grid, bits=bits)
            twin.fields[grid.index] = Field(field.word, field.shift + field.bits - bits, bits)
        twin.packs = [
            pack if pack.features[1:] else Pack(twin.fields[pack.features[0]], pack.features) for pack in self.packs
        ]
        return twin

    def summing(self, binned: bool) -> Dataset:
        """The same data, whose histograms are only of the binned predictors, or only of the others."""
        twin = copy(self)
        twin.packs = [pack for pack in self.packs if isinstance(self.codings[pack.features[0]], Grid) == binned]
        return twin

    def counting(self) -> Dataset:
        """The same data without its target: only rows and weights are summed."""
        twin, terms = copy(self), {alias: term for alias, term in self.rows.terms.items() if alias in ("n", "w")}
        twin.rows, twin.classes = replace(self.rows, terms=terms), 0
        return twin

    def uncompressed(self) -> tuple[Dataset, Rows]:
        """The coded rows one by one, with the target as it is, and the data on the session that sees the source."""
        rows = self._reader.rows(0.0)
        return self.on(self._reader.source.session), Rows(Sql(f"({self._coded(rows, {})})"), rows.terms, rows.columns)

    def spans(self, feature: int) -> Spans:
        """Of a binned predictor. They are read once."""
        if feature not in self._spans:
            field = self.stored_fields[feature]
            code = self.dialect.bits(self.words[field.word], field.shift, field.mask)
            self._spans[feature] = Spans.read(self.session, self.coded, code, Sql(f"x{feature}"))
        return self._spans[feature]

    @property
    def grids(self) -> list[Grid]:
        return [coding for coding in self.codings if isinstance(coding, Grid)]

    @property
    def summed_words(self) -> list[Sql]:
        return [self.words[word] for word in sorted({pack.field.word for pack in self.packs})]

    @property
    def is_large(self) -> bool:
        return bool(self.census.stored.sum() * len(self.packs) > _LARGE)

    @property
    def can_update(self) -> bool:
        return self.dialect.updates_columns and self.session.can_store

    @property
    def has_positions(self) -> bool:
        """Whether the coded rows can be moved where they are. Those of large groups are copied, a batch at a time."""
        return self.can_update and not (self.is_large and len(self.census.rows) > 1)

    @property
    def trees(self) -> int:
        """In each group: the main tree, then one for each fold."""
        return self.census.folds + 1

    def sums_of(self, *features: int) -> list[Sql]:
        """What is summed for these predictors, or with none for a node. Squares serve F tests and bins' ceilings."""
        squares = self.roles.options.family == "chaid" or any(isinstance(self.codings[f], Grid) for f in features)
        return [alias for alias in names("n", "w", "y1", *["y2"] * squares) if alias in self.rows.terms]

    @property
    def growth_sums(self) -> list[Sql]:
        return self.sums_of(*range(len(self.codings)))

    def statistics(self, sums: list[Sql], fetched: Arrays, index: np.ndarray, size: int) -> np.ndarray:
        """Fetched sums added up by `index`, as a criterion takes them. With classes, `c` gives each row's."""
        if not self.classes:
            return sum_by(index, [fetched[alias] for alias in sums], size)
        cell = fetched["c"].astype(np.intp) * size + index
        weights = np.bincount(cell, fetched["w" if self.roles.weight else "n"], self.classes * size)
        return np.vstack([np.bincount(index, fetched["n"], size), weights.reshape(self.classes, size)])

    def drop(self) -> None:
        self.session.drop(self.coded, *(lookup.relation for lookup in self._coder.lookups))
