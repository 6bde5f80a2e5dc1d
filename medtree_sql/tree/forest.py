"""Everything that a model file holds."""

from dataclasses import dataclass, field
from typing import Any, Literal

from medtree_sql.columns import Column, ColumnType
from medtree_sql.config import FitOptions, Task
from medtree_sql.tree.nodes import Node, Tree

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Feature:
    name: str
    type: ColumnType
    categorical: bool

    @property
    def column(self) -> Column:
        return Column(self.name, self.type)


@dataclass(frozen=True)
class Origin:
    engine: str
    source: str  # a file's name, or a URL with no user, password or parameters
    table: str
    fitted_at: str
    version: str


@dataclass(frozen=True)
class Forest:
    """One tree, or one for each value of `by`."""

    options: dict[str, Any]  # those that the user gave, with column names as the source spells them
    origin: Origin
    task: Task
    target: Column
    features: tuple[Feature, ...]
    trees: tuple[Tree, ...]
    by: Column | None = None
    classes: tuple[str, ...] = ()
    left_out: dict[str, int] = field(default_factory=dict)  # rows by reason
    notes: tuple[str, ...] = ()
    # Display names: {column: name}, and {column: {code: name}}.
    column_labels: dict[str, str] = field(default_factory=dict)
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    format: Literal["medtree-sql model"] = "medtree-sql model"
    format_version: int = FORMAT_VERSION

    @property
    def fit_options(self) -> FitOptions:
        return FitOptions.build(self.options)

    @property
    def rows_used(self) -> int:
        return sum(tree.root.n for tree in self.trees)

    def feature(self, name: str) -> Feature:
        return next(feature for feature in self.features if feature.name == name)

    def prediction(self, node: Node) -> float | str:
        """A class, or an amount in the target's own units."""
        if self.classes:
            return self.classes[int(node.value)]
        return node.value if node.mean is None else node.mean

    def scoring_columns(self) -> list[Column]:
        """The columns that the trees in use read."""
        used = {name for tree in self.trees for name in tree.importance()}
        return ([self.by] if self.by else []) + [feature.column for feature in self.features if feature.name in used]
