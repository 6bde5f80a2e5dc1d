"""A node's splits as SQL conditions, NULLs and unseen codes included."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from medtree_sql.columns import Column
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Feature
from medtree_sql.tree.nodes import Node, Split


@dataclass(frozen=True)
class Conditions:
    dialect: Dialect
    features: dict[str, Feature]
    column: Callable[[str], Sql]

    def among(self, column: Column, levels: Sequence[str]) -> Sql:
        value = self.dialect.code(self.column(column.name), column.type)
        literals = [self.dialect.code_literal(level, column.type) for level in levels]
        if len(literals) == 1:
            return Sql(f"{value} = {literals[0]}")
        most = self.dialect.max_in_list
        return _any([f"{value} IN ({', '.join(literals[at : at + most])})" for at in range(0, len(literals), most)])

    def sends(self, split: Split, branch: int) -> Sql:
        """True where the split itself names the row's value for this branch; otherwise false or NULL."""
        feature = self.features[split.feature]
        column = self.column(feature.name)
        if feature.categorical:
            value = self.dialect.code(column, feature.type)
            terms: list[str] = [self.among(feature.column, split.levels[branch])] if split.levels[branch] else []
        else:
            is_date = feature.type == "date"
            value = self.dialect.moment(column) if is_date else self.dialect.number(column)
            cuts = list(map(self.dialect.moment_literal if is_date else self.dialect.double_literal, split.cuts))
            terms = [_band(value, cuts, band) for band, goes in enumerate(split.bands) if goes == branch]
        return _any([*terms, f"{value} IS NULL"] if split.null_branch == branch else terms)

    def takes(self, node: Node, branch: int) -> Sql:
        """True where a row takes a branch other than the node's default, by its split or else by a surrogate."""
        assert node.split
        if not node.surrogates:
            return self.sends(node.split, branch)
        splits = [node.split, *(surrogate.split for surrogate in node.surrogates)]
        steps = [
            f"WHEN {self.sends(split, side)} THEN {int(side == branch)}"
            for split in splits
            for side in (branch, 1 - branch)
        ]
        return Sql(f"CASE {' '.join(steps[:-1])} ELSE 0 END = 1")


def _band(value: Sql, cuts: list[Sql], band: int) -> str:
    bounds = [f"{value} >= {cuts[band - 1]}"] if band else []
    bounds += [f"{value} < {cuts[band]}"] if band < len(cuts) else []
    return " AND ".join(bounds) or f"{value} IS NOT NULL"


def _any(terms: list[str]) -> Sql:
    return Sql(f"({' OR '.join(terms)})" if len(terms) > 1 else terms[0] if terms else "1 = 0")
