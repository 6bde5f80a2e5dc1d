"""Display names for columns and codes."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from medtree_sql.columns import ColumnHints, match_name
from medtree_sql.config import SourceOptions
from medtree_sql.db.session import Table
from medtree_sql.db.source import open_source
from medtree_sql.errors import MedtreeError
from medtree_sql.payments.options import StandardsOptions
from medtree_sql.sql.render import Sql, joined
from medtree_sql.tree.forest import Forest

_HEADERS = ("column", "code", "label")


@dataclass(frozen=True)
class Labels:
    columns: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)


def read_labels(options: StandardsOptions, table: Table) -> Labels:
    """The file's names, then the options'. A file may also name columns of other tables."""
    labels = Labels()
    known = [column.name for column in table.columns]
    for name, code, label in _file_rows(options.labels) if options.labels else ():
        if label and (column := match_name(name or "", known)):
            if code:
                labels.values.setdefault(column, {})[code] = label
            else:
                labels.columns[column] = label
    labels.columns.update({table.column(name).name: label for name, label in options.column_labels.items()})
    for name, codes in options.value_labels.items():
        labels.values.setdefault(table.column(name).name, {}).update(codes)
    return labels


def _file_rows(path: Path) -> list[tuple[str | None, ...]]:
    with open_source(path, None, SourceOptions.build({}), ColumnHints(codes=frozenset(_HEADERS))) as file:
        dialect = file.session.dialect
        try:
            cells = [dialect.text(dialect.ident(file.table.column(name).name)) for name in _HEADERS]
        except MedtreeError:
            raise MedtreeError(
                f"{path} needs the headers column, code and label. A row with no code names the column itself."
            ) from None
        return file.session.rows(Sql(f"SELECT {joined(cells)} FROM {file.table.sql}"))


def labelled(forest: Forest, labels: Labels) -> Forest:
    """Only the names of columns that the model mentions are kept: a dictionary may list people."""
    assert forest.study
    mentioned = {forest.target.name, *(column.name for column in forest.scoring_columns())}
    mentioned |= {feature.name for feature in forest.features}
    mentioned |= {name for disease in forest.study.diseases for name in disease.factors}
    names = mentioned & {*forest.value_labels, *labels.values}
    values = {name: forest.value_labels.get(name, {}) | labels.values.get(name, {}) for name in sorted(names)}
    return replace(forest, column_labels=forest.column_labels | labels.columns, value_labels=values)
