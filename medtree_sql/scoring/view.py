"""The SELECT that scores a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from medtree_sql.columns import Column
from medtree_sql.errors import MedtreeError
from medtree_sql.scoring.outputs import LeafValue, excluded, leaf_outputs
from medtree_sql.scoring.tree_cases import FALLBACK, NULL, OK, TreeCases
from medtree_sql.scoring.tree_tables import TreeTables, is_large
from medtree_sql.sql.cases import case, finished
from medtree_sql.sql.conditions import Conditions
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.names import portable_names
from medtree_sql.sql.render import Sql, render
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Tree

LEAF, PREDICTION, STATUS = "medtree_leaf", "medtree_prediction", "medtree_status"


def output_names(forest: Forest) -> list[str]:
    return [LEAF, PREDICTION, STATUS, *portable_names(leaf_outputs(forest))[1:]]


def scoring_select(
    forest: Forest,
    dialect: Dialect,
    relation: Sql,
    columns: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    values: Mapping[str, LeafValue] | None = None,
    found: Mapping[str, Column] | None = None,
) -> Sql:
    """The relation's columns, medtree_leaf, and then the other outputs.

    `columns` lists the relation's columns to keep, by default all. `outputs` picks among `output_names`, and `values`
    adds numbers that depend on the leaf. `found` gives the model's columns as the relation has them.
    """
    by_leaf = leaf_outputs(forest)
    by_leaf = dict(zip(portable_names(by_leaf), by_leaf.values(), strict=True)) | dict(values or {})
    names = [
        name for name in [*(output_names(forest) if outputs is None else outputs), *(values or ())] if name != LEAF
    ]
    wanted = {column.name: column for column in forest.scoring_columns()}
    if taken := [name for name in wanted if name.lower() in (LEAF, *names)]:
        raise MedtreeError(f"The model reads a column {taken[0]}, which is also an output. Rename it, and fit again.")
    read = wanted | dict(found or {})

    def raw(name: str) -> Sql:
        return Sql(f"t.{dialect.ident(name)}")

    @cache
    def column(name: str) -> Sql:
        value = raw(read[name].name)
        return dialect.flag(value) if read[name].type == "boolean" != wanted[name].type else value

    conditions = Conditions(dialect, {feature.name: feature for feature in forest.features}, column)
    scoring = _Scoring(forest, conditions, names, by_leaf)
    if dialect.walks_arrays and is_large(forest):
        template, parts = scoring.as_tables()
    else:
        template, parts = scoring.as_lateral_cases() if dialect.scores_laterally else scoring.as_cases()
    kept, carried = None, [dialect.columns_except([LEAF, *names])]
    if columns is not None:
        kept = [raw(name) for name in columns]
        carried = list(dict.fromkeys([*kept, *(raw(column.name) for column in read.values())]))
    return render(
        template, dialect, relation=relation, columns=kept, carried=carried, caveat=Sql(dialect.caveat), **parts
    )


@dataclass(frozen=True)
class _Scoring:
    forest: Forest
    conditions: Conditions
    names: list[str]
    by_leaf: dict[str, LeafValue]

    def as_cases(self) -> tuple[str, dict[str, Any]]:
        dialect = self.conditions.dialect
        ready = {}
        if dialect.casts_once:
            # A column that only surrogates read is needed for few rows.
            splits = (node.split for tree in self.forest.trees for node in tree.inner_nodes())
            ready = {split.feature: dialect.ident(f"medtree_input_{split.feature}") for split in splits if split}
        by_leaf = self._by_leaf(self.conditions, Sql(f"t.{LEAF}"))
        return "score/select", {
            "inputs": {alias: self.conditions.value(name) for name, alias in ready.items()},
            "leaf": finished(TreeCases(self.forest, replace(self.conditions, ready=ready)).leaf(), 4),
            "outputs": {name: finished(value, 2) for name, value in self._judged(by_leaf, Sql(f"t.{LEAF}")).items()},
            "fence": dialect.fence if len(self.names) * len(self.forest.trees) > dialect.most_leaf_reads else None,
        }

    def as_lateral_cases(self) -> tuple[str, dict[str, Any]]:
        dialect, by = self.conditions.dialect, self.forest.by
        inputs = {
            c.name: self.conditions.code(c) if c == by else self.conditions.value(c.name)
            for c in self.forest.tree_columns()
        }
        staged = replace(self.conditions, ready={name: Sql(f"x.{dialect.ident(name)}") for name in inputs})
        leaf, by_leaf = TreeCases(self.forest, staged).leaf(), self._by_leaf(staged, Sql(f"l.{LEAF}"))
        outputs = self._judged({name: Sql(f"s.{dialect.ident(name)}") for name in by_leaf}, Sql(f"s.{LEAF}"))
        return "engines/postgresql/score", {
            "inputs": inputs,
            "leaf": finished(leaf, 4),
            "by_leaf": {name: finished(value, 4) for name, value in by_leaf.items()},
            "outputs": {name: finished(value, 2) for name, value in outputs.items()},
        }

    def _by_leaf(self, conditions: Conditions, leaf: Sql) -> dict[str, Sql]:
        cases = TreeCases(self.forest, conditions)

        def output(name: str) -> Sql:
            if name == STATUS:
                return cases.status()
            value = cases.output(lambda tree, node: self._literal(name, tree, node), leaf)
            return value if name == PREDICTION and self.forest.classes else conditions.dialect.double_result(value)

        return {name: output(name) for name in self.names}

    def as_tables(self) -> tuple[str, dict[str, Any]]:
        tables, dialect = TreeTables(self.forest, self.conditions), self.conditions.dialect

        def array(items: Any, type: str) -> Sql:
            """Text is parsed a hundred times faster than a list of literals. Only numbers come here."""
            return Sql(f"CAST('{list(items)}' AS {type}[])".replace("None", "NULL"))

        # A subscript of another type than BIGINT would be cast at each step.
        arrays = {name: array(getattr(tables, name), "BIGINT") for name in ("feature", "start", "otherwise", "next")}
        arrays["surrogates"] = array(tables.surrogates, "INTEGER")
        arrays |= {"kind": array(kinds := tables.kinds(), "INTEGER"), "members": array(tables.members, "INTEGER[]")}
        arrays |= {f"cut_{at}": array(map(float, cuts), "DOUBLE") for at, cuts in enumerate(tables.cut_columns())}
        cuts = range(sum(name.startswith("cut_") for name in arrays))
        if sides := tables.sides():
            arrays["sides"] = array(sides, "BIGINT")
        arrays["leaf_of"] = array((node.id for _, node in tables.ends), "INTEGER")
        outputs = {LEAF: Sql("medtree_leaf_of[medtree_at]")}
        for at, name in enumerate(self.names):
            if name == STATUS:
                outputs[name] = case([("medtree_at IS NULL", "'no_tree'"), ("medtree_fell_back", FALLBACK)], OK)
                continue
            found, value = [self.by_leaf[name](*end) for end in tables.ends], Sql(f"medtree_value_{at}[medtree_at]")
            if name == PREDICTION and self.forest.classes:
                numbers = {label: number for number, label in enumerate(self.forest.classes)}
                arrays[f"value_{at}"] = array((numbers.get(str(label)) for label in found), "INTEGER")
                labels = {number + 1: self._class_literal(label) for label, number in numbers.items()}
                value = dialect.by_number(Sql(f"{value} + 1"), labels)
            else:
                arrays[f"value_{at}"] = array((None if v is None else float(v) for v in found), "DOUBLE")
            outputs[name] = value
        return "engines/duckdb/walk", {
            "arrays": {Sql(f"medtree_{name}"): value for name, value in arrays.items()},
            "inputs": [finished(value, 4) for value in tables.inputs()],
            "root": finished(tables.root(), 4),
            "levels": [tables.surrogates_by_depth[depth] for depth in range(len(tables.surrogates_by_depth))],
            "ends": len(tables.ends),
            "cuts": cuts,
            "kinds": set(kinds),
            "outputs": {name: finished(value, 2) for name, value in self._judged(outputs, Sql("medtree_at")).items()},
        }

    def _judged(self, outputs: dict[str, Sql], leaf: Sql) -> dict[str, Sql]:
        """With the cleaning rules in the status. They yield to a disease with no tree, but not to a missing one."""
        dialect, by = self.conditions.dialect, self.forest.by
        if (dropped := excluded(self.forest, dialect, self.conditions.column)) is None or STATUS not in outputs:
            return outputs
        if by:
            missing = f"{self.conditions.code(by)} IS NULL"
            blank = f" OR {self.conditions.among(by, [''])}" if by.type == "text" else ""
            dropped = Sql(f"{dropped} AND ({missing}{blank} OR {leaf} IS NOT NULL)")
        return outputs | {STATUS: case([(dropped, "'excluded'")], outputs[STATUS])}

    def _literal(self, name: str, tree: Tree, node: Node) -> Sql:
        value = self.by_leaf[name](tree, node)
        if isinstance(value, str):
            return self._class_literal(value)
        if value is None:
            return NULL if name == PREDICTION and self.forest.classes else self.conditions.dialect.double(NULL)
        return self.conditions.dialect.double_literal(float(value))

    def _class_literal(self, label: str) -> Sql:
        """In the target's own type."""
        dialect, type = self.conditions.dialect, self.forest.target.type
        if type == "boolean" and dialect.has_booleans:
            return Sql("TRUE" if label == "true" else "FALSE")
        return dialect.text_literal(label) if type == "text" else dialect.code_literal(label, type)
