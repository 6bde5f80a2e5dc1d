"""Everything that a model file holds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from medtree_sql.columns import Column, ColumnType, match_name
from medtree_sql.config import FitOptions, Language, Task
from medtree_sql.notes import note
from medtree_sql.tree.cleaning_rules import CleaningRule
from medtree_sql.tree.nodes import Node, Tree
from medtree_sql.tree.study import Study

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
    cleaning: tuple[CleaningRule, ...] = ()
    study: Study | None = None
    withheld_below: int = 0  # the amounts of a node with fewer cases were erased
    format: Literal["medtree-sql model"] = "medtree-sql model"
    format_version: int = FORMAT_VERSION

    @property
    def fit_options(self) -> FitOptions:
        return FitOptions.build(self.options)

    @property
    def language(self) -> Language:
        return self.study.language if self.study else "en"

    @property
    def rows_used(self) -> int:
        return sum(tree.root.n for tree in self.trees)

    def feature(self, name: str) -> Feature:
        return next(feature for feature in self.features if feature.name == name)

    def prediction(self, node: Node) -> float | str:
        """A class, or an amount in the target's own units; NaN where that is withheld."""
        if node.n < self.withheld_below:
            return math.nan
        if self.classes:
            return self.classes[int(node.value)]
        return node.value if node.mean is None else node.mean

    def scoring_columns(self) -> list[Column]:
        """The columns that the view reads: those of the trees in use, then those of the cleaning rules."""
        columns = [*self.tree_columns(), *(column for rule in self.cleaning for column in rule.columns)]
        return list(dict.fromkeys(columns))

    def tree_columns(self) -> list[Column]:
        """The columns that settle a row's leaf."""
        used = {name for tree in self.trees for name in tree.importance()}
        return ([self.by] if self.by else []) + [feature.column for feature in self.features if feature.name in used]

    def for_columns(self, names: Iterable[str]) -> Forest:
        """Less the cleaning rules that read other columns than these, as for claims that have no payment yet."""
        known = list(names)
        usable = (rule for rule in self.cleaning if all(match_name(column.name, known) for column in rule.columns))
        return replace(self, cleaning=tuple(usable))

    def with_trees(self, trees: Iterable[Tree]) -> Forest:
        """With some of its trees, or with them cut otherwise. Standards go once any leaf is not what it was."""
        forest = replace(self, trees=tuple(trees))
        if self.study is None:
            return forest
        diseases = {disease.group: disease for disease in self.study.diseases}
        kept = tuple(diseases[tree.group] for tree in forest.trees)
        for tree, disease in zip(forest.trees, kept, strict=True):
            if [leaf.id for leaf in tree.leaves()] != [group.leaf for group in disease.groups]:
                return replace(forest, study=None, notes=(*self.notes, note("no standards")))
        return replace(forest, study=replace(self.study, diseases=kept))
