"""The rows that a fit reads: their folds, their centred target, and the reasons to leave some out."""

from dataclasses import dataclass, field

from medtree_sql import limits
from medtree_sql.columns import Column
from medtree_sql.db.source import Source
from medtree_sql.errors import MedtreeError
from medtree_sql.notes import note
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.folds import row_hash
from medtree_sql.training.queries import LARGEST, column_of, compressed, figures, names, source_rows
from medtree_sql.training.roles import Roles

_SAMPLE = 20_000
# This share of repeats among the first rows means that a large table has far fewer combinations than rows.
_REPEATS_WORTH_COMPRESSING = 0.015
# Other rows with a row's combination and fold, on average.
_TWINS_WORTH_COMPRESSING = 3


@dataclass(frozen=True)
class Reason:
    condition: str
    text: str
    fatal: bool = False


@dataclass(frozen=True)
class Rows:
    """A relation with x0, x1, ... (predictors), `fold`, and as needed `g` (group), `c` (class) and `ready` (fold)."""

    relation: Sql
    terms: dict[Sql, Sql]  # what a row adds to n, w, y1 to y4 (weighted powers of the target) and amount
    columns: list[Sql]  # that the terms read
    centre: float = 0.0  # subtracted from the target, so that its squares keep their precision
    compressed: bool = False
    values_seen: dict[Sql, int] = field(default_factory=dict)  # distinct values among the first rows
    alike: float = 0.0  # about the chance that two rows share their group, combination and fold


class Reader:
    def __init__(self, source: Source, roles: Roles) -> None:
        self.source, self.roles, self.dialect = source, roles, source.session.dialect
        self._read: list[Sql] = []
        self.keys = {Sql(f"x{i}"): self._column(feature.column) for i, feature in enumerate(roles.features)}
        all_missing = " AND ".join(f"{value} IS NULL" for value in self.keys.values())
        target = roles.target
        self._target = self._add(self.dialect.number(column_of(source, target))) if self._regression else None
        for alias, column in (("c", None if self._regression else target), ("g", roles.by), ("ready", roles.fold)):
            self.keys |= {Sql(alias): self._column(column)} if column else {}
        self._weight = self._add(self.dialect.number(column_of(source, roles.weight))) if roles.weight else None
        self.reasons = [*self._reasons(), Reason(all_missing, note("no predictor"))]

    @property
    def _regression(self) -> bool:
        return self.roles.task == "regression"

    def _add(self, value: Sql) -> Sql:
        self._read.append(value)
        return Sql(f"c{len(self._read) - 1}")

    def _column(self, column: Column) -> Sql:
        value = column_of(self.source, column)
        coded = column.type in ("text", "boolean")
        return self._add(self.dialect.code(value, column.type) if coded else self.dialect.measure(value, column.type))

    def _reasons(self) -> list[Reason]:
        roles, largest = self.roles, self.dialect.double_literal(LARGEST)
        target, name = self._target or self.keys[Sql("c")], roles.target.name
        reasons = [Reason(f"{target} IS NULL", note("null", name=name))]
        if roles.options.log:
            reasons.append(Reason(f"{target} <= 0", note("no logarithm", name=name)))
        if self._target:
            reasons.append(Reason(f"ABS({target}) > {largest}", f"the target {name!r} is infinite", fatal=True))
        if roles.weight:
            weight, name = self._weight, roles.weight.name
            reasons += [
                Reason(f"{weight} IS NULL OR {weight} = 0", note("no weight", name=name)),
                Reason(f"{weight} < 0", f"the weight {name!r} is negative", fatal=True),
                Reason(f"{weight} > {largest}", f"the weight {name!r} is infinite", fatal=True),
            ]
        for alias, column in (("g", roles.by), ("ready", roles.fold)):
            reasons += [Reason(f"{self.keys[Sql(alias)]} IS NULL", note("null", name=column.name))] if column else []
        return reasons

    def take_predictors_as_present(self) -> None:
        """Stop looking for rows that have none, which reads every predictor."""
        self.reasons = self._reasons()

    def values_of(self, rows: Rows, indexes: list[int]) -> tuple[Sql, list[Sql]]:
        """A relation with the values that these predictors have in the rows, and their columns there."""
        if self.is_stored(rows):
            return rows.relation, [Sql(f"x{index}") for index in indexes]
        # The rows are a subquery of every column, which takes longer to plan than a few columns take to read.
        relation = source_rows(self.source, self.roles.options.where, [self._read[index] for index in indexes])
        return relation, [Sql(f"c{at}") for at in range(len(indexes))]

    def is_stored(self, rows: Rows) -> bool:
        return rows.compressed or not self.dialect.columnar

    def row_hash(self) -> Sql:
        return row_hash(self.source, self.roles.key, self._read)

    def rows(self, centre: float, folded: bool = True, extra: dict[Sql, Sql] | None = None) -> Rows:
        """One for each source row. `extra` adds columns, as expressions over the source `t`."""
        options, read, fold = self.roles.options, [*self._read, *(extra or {}).values()], Sql("1")
        also = {alias: Sql(f"c{at}") for at, alias in enumerate(extra or {}, len(self._read))}
        if folded and options.cv and not self.roles.fold:
            fold = self.dialect.integer(Sql(f"c{len(read)} % {options.cv} + 1"))
            read.append(self.row_hash())
        if self.roles.test:
            fold = Sql(f"CASE WHEN c{len(read)} = 1 THEN 0 ELSE {fold} END")
            read.append(Sql(f"CASE WHEN {self.roles.test} THEN 1 ELSE 0 END"))
        measures, terms = self._measures(centre)
        select = render(
            "train/rows",
            self.dialect,
            source=source_rows(self.source, options.where, read),
            kept=self.keys | measures | also,
            reasons=[Sql(reason.condition) for reason in self.reasons],
            fold=fold,
        )
        return Rows(Sql(f"({select})"), terms, list(measures), centre)

    def _measures(self, centre: float) -> tuple[dict[Sql, Sql], dict[Sql, Sql]]:
        largest = self.dialect.double_literal(LARGEST)
        measures, terms, times = {}, {"n": "1"}, ""
        if self._weight:
            measures["w"] = f"CASE WHEN ABS({self._weight}) <= {largest} THEN {self._weight} END"
            terms["w"], times = "w", "w * "
        if self._target:
            target, log = self._target, self.roles.options.log
            usable = f"{target} > 0" if log else f"ABS({target}) <= {largest}"
            fitted = self.dialect.ln(target) if log else target
            measures["y"] = f"CASE WHEN {usable} THEN {fitted} - {self.dialect.double_literal(centre)} END"
            terms |= {f"y{power}": times + " * ".join("y" * power) for power in range(1, 5)}
            if log:
                measures["paid"], terms["amount"] = target, f"{times}paid"
        return tuple({Sql(alias): Sql(value) for alias, value in part.items()} for part in (measures, terms))  # type: ignore[return-value]

    def gathered(self) -> Rows:
        """The rows in the form that is cheapest to read again: summed by combination of predictors, if that pays."""
        session, columns = self.source.session, [key for key in self.keys if key != "ready"]
        counted = [Sql(f"x{i}") for i, feature in enumerate(self.roles.features) if feature.type in ("real", "date")]
        counted = [*counted, *(key for key in columns if key == "c")]
        values = {"size": _SAMPLE, "columns": columns, "counted": counted, "centred": self._regression}
        sample = render("train/sample", self.dialect, rows=self.rows(0.0, folded=False).relation, **values)
        size, combinations, pairs, mean, *seen = session.rows(sample)[0]
        values_seen = dict(zip(counted, seen, strict=True))
        if values_seen.get(Sql("c"), 0) > 2 * limits.MAX_CLASSES and not self.roles.weight:
            raise too_many_classes(self.roles.target.name)
        rows = self.rows(float(mean) if mean and abs(mean) <= LARGEST else 0.0)
        repeats = combinations <= _SAMPLE * (1 - _REPEATS_WORTH_COMPRESSING)
        alike = float(pairs or 0) / _SAMPLE**2 / max(self.roles.options.cv, 1) * repeats
        if (size or 0) < _SAMPLE or (repeats and not self._is_cheaper_as_it_is(alike)):
            select = compressed(session, rows.relation, [*self.keys, *names("fold")], rows.terms)
            relation = session.store_summed(select)
            return Rows(
                relation, {alias: alias for alias in rows.terms}, list(rows.terms), rows.centre, True, values_seen
            )
        relation = rows.relation if self.dialect.columnar else session.store(Sql(f"SELECT * FROM {rows.relation} r"))
        return Rows(relation, rows.terms, rows.columns, rows.centre, False, values_seen, alike)

    def _is_cheaper_as_it_is(self, alike: float) -> bool:
        """A table that DuckDB stores is read again for next to nothing, so summing it has to shrink it a lot."""
        if not self.dialect.columnar or self.source.table.row_number != "rowid":
            return False
        rows = source_rows(self.source, self.roles.options.where, names("1"))
        return figures(self.source.session, rows, [["COUNT(*)"]])[0][0] * alike < _TWINS_WORTH_COMPRESSING


def too_many_classes(target: str) -> MedtreeError:
    return MedtreeError(
        f"The target {target!r} has more than {limits.MAX_CLASSES} classes, which is the limit. "
        "It may be an identifier or an amount. Choose another target, or pool its codes in a view."
    )
