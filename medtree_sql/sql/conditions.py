"""A node's splits as SQL conditions, NULLs and unseen codes included."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from medtree_sql.columns import Column
from medtree_sql.sql.cases import BREAK
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Feature
from medtree_sql.tree.nodes import Node, Split


@dataclass(frozen=True)
class Conditions:
    dialect: Dialect
    features: dict[str, Feature]
    column: Callable[[str], Sql]
    ready: dict[str, Sql] = field(default_factory=dict)  # columns that the query has cast already

    def code(self, column: Column) -> Sql:
        return self.ready.get(column.name) or self.dialect.code(self.column(column.name), column.type)

    def among(self, column: Column, levels: Sequence[str]) -> Sql:
        value = self.code(column)
        literals = [self.dialect.code_literal(level, column.type) for level in levels]
        if len(literals) == 1:
            return Sql(f"{value} = {literals[0]}")
        most = self.dialect.max_in_list
        return _any([f"{value} IN ({', '.join(literals[at : at + most])})" for at in range(0, len(literals), most)])

    def value(self, name: str) -> Sql:
        """A predictor as its splits compare it."""
        feature, column = self.features[name], self.column(name)
        if feature.categorical or name in self.ready:
            return self.code(feature.column)
        return self.dialect.moment(column) if feature.type == "date" else self.dialect.number(column)

    def sends(self, split: Split, branch: int) -> Sql:
        """True where the split itself names the row's value for this branch; otherwise false or NULL."""
        feature, value = self.features[split.feature], self.value(split.feature)
        if feature.categorical:
            terms: list[str] = [self.among(feature.column, split.levels[branch])] if split.levels[branch] else []
        else:
            is_date = feature.type == "date"
            cuts = list(map(self.dialect.moment_literal if is_date else self.dialect.double_literal, split.cuts))
            terms = [_band(value, cuts, band) for band, goes in enumerate(split.bands) if goes == branch]
        return _any([*terms, f"{value} IS NULL"] if split.null_branch == branch else terms)

    def takes(self, node: Node, branch: int) -> Sql:
        """True where a row takes a branch by the node's split, or else by the first surrogate that can place it."""
        assert node.split
        if not node.surrogates:
            return self.sends(node.split, branch)
        splits = [node.split, *(surrogate.split for surrogate in node.surrogates)]
        if not self.dialect.has_booleans:
            steps = (self._steps(split, branch, len(node.children), "1", "0") for split in splits)
            return Sql(f"CASE {f'{BREAK}    '.join(steps)} END = 1")
        # One comparison is NULL just where its split cannot place the row.
        verdicts = (
            self.sends(split, branch)
            if len(set(split.bands)) == len(split.bands) == 2 and branch in split.bands and split.null_branch is None
            else f"CASE {self._steps(split, branch, len(node.children), 'TRUE', 'FALSE')} END"
            for split in splits
        )
        return Sql(f"COALESCE({f',{BREAK}    '.join(verdicts)})")

    def _steps(self, split: Split, branch: int, branches: int, yes: str, no: str) -> str:
        return " ".join(f"WHEN {self.sends(split, at)} THEN {yes if at == branch else no}" for at in range(branches))


def _band(value: Sql, cuts: list[Sql], band: int) -> str:
    bounds = [f"{value} >= {cuts[band - 1]}"] if band else []
    bounds += [f"{value} < {cuts[band]}"] if band < len(cuts) else []
    return " AND ".join(bounds) or f"{value} IS NOT NULL"


def _any(terms: list[str]) -> Sql:
    return Sql(f"({' OR '.join(terms)})" if len(terms) > 1 else terms[0] if terms else "1 = 0")
