"""The SELECT that scores a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from medtree_sql.columns import Column
from medtree_sql.errors import MedtreeError
from medtree_sql.scoring.outputs import LeafValue, excluded, leaf_outputs
from medtree_sql.scoring.tree_cases import FALLBACK, NULL, OK, TreeCases, end_nodes
from medtree_sql.scoring.tree_tables import TreeTables, is_large
from medtree_sql.sql.cases import case, finished
from medtree_sql.sql.conditions import Conditions
from medtree_sql.sql.dialect import Dialect
from medtree_sql.sql.names import portable_names
from medtree_sql.sql.render import Sql, render
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.nodes import Node, Tree

LEAF, PREDICTION, STATUS = "medtree_leaf", "medtree_prediction", "medtree_status"
# Some engines copy the tree into each place that reads its leaf. Past this many places they are made not to.
_MOST_COPIES = 4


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
    if taken := [c.name for c in forest.scoring_columns() if c.name.lower() in (LEAF, *names)]:
        raise MedtreeError(f"The model reads a column {taken[0]}, which is also an output. Rename it, and fit again.")
    wanted = {column.name: column for column in forest.scoring_columns()}
    read = wanted | dict(found or {})

    def raw(name: str) -> Sql:
        return Sql(f"t.{dialect.ident(name)}")

    @cache
    def column(name: str) -> Sql:
        value = raw(read[name].name)
        return dialect.flag(value) if read[name].type == "boolean" != wanted[name].type else value

    conditions = Conditions(dialect, {feature.name: feature for feature in forest.features}, column)
    scoring = _Scoring(forest, conditions, names, by_leaf)
    template, parts = scoring.as_tables() if dialect.walks_arrays and is_large(forest) else scoring.as_cases()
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
        dialect, cases = self.conditions.dialect, TreeCases(self.forest, self.conditions)
        leaf = Sql(f"{dialect.leaf_relation}.{LEAF}")

        def output(name: str) -> Sql:
            if name == STATUS:
                return self._unless_excluded(cases.status(), leaf)
            value = cases.output(lambda tree, node: self._literal(name, tree, node), leaf)
            if all(self.by_leaf[name](tree, node) is None for tree in self.forest.trees for node in end_nodes(tree)):
                return dialect.double(NULL)
            return value if name == PREDICTION and self.forest.classes else dialect.double_result(value)

        return "score/select", {
            "leaf": finished(cases.leaf(), 4),
            "outputs": {name: finished(output(name), 2) for name in self.names},
            "fenced": len(self.names) * len(self.forest.trees) > _MOST_COPIES,
        }

    def as_tables(self) -> tuple[str, dict[str, Any]]:
        tables, dialect = TreeTables(self.forest, self.conditions), self.conditions.dialect

        def array(items: Any, type: str) -> Sql:
            """Text is parsed a hundred times faster than a list of literals. Only numbers come here."""
            return Sql(f"CAST('{list(items)}' AS {type}[])".replace("None", "NULL"))

        arrays = {name: array(getattr(tables, name), "INTEGER") for name in ("feature", "start", "surrogates")}
        arrays |= {"otherwise": array(tables.otherwise, "INTEGER"), "next": array(tables.next, "INTEGER")}
        arrays |= {"kind": array(kinds := tables.kinds(), "INTEGER"), "members": array(tables.members, "INTEGER[]")}
        arrays |= {f"cut_{at}": array(map(float, cuts), "DOUBLE") for at, cuts in enumerate(tables.cut_columns())}
        cuts = range(sum(name.startswith("cut_") for name in arrays))
        arrays["leaf_of"] = array((node.id for _, node in tables.ends), "INTEGER")
        outputs = {LEAF: Sql("medtree_leaf_of[-medtree_at]")}
        for at, name in enumerate(self.names):
            if name == STATUS:
                status = case([("medtree_at IS NULL", "'no_tree'"), ("medtree_fell_back", FALLBACK)], OK)
                outputs[name] = finished(self._unless_excluded(status, Sql("medtree_at")), 2)
                continue
            found, value = [self.by_leaf[name](*end) for end in tables.ends], Sql(f"medtree_value_{at}[-medtree_at]")
            if name == PREDICTION and self.forest.classes:
                numbers = {label: number for number, label in enumerate(self.forest.classes)}
                arrays[f"value_{at}"] = array((numbers.get(str(label)) for label in found), "INTEGER")
                labels = {number + 1: self._class_literal(label) for label, number in numbers.items()}
                value = finished(dialect.by_number(Sql(f"{value} + 1"), labels), 2)
            else:
                arrays[f"value_{at}"] = array((None if v is None else float(v) for v in found), "DOUBLE")
            outputs[name] = value
        return "engines/duckdb/walk", {
            "arrays": {Sql(f"medtree_{name}"): value for name, value in arrays.items()},
            "inputs": [finished(value, 4) for value in tables.inputs()],
            "root": finished(tables.root(), 4),
            "levels": [tables.surrogates_by_depth[depth] for depth in range(len(tables.surrogates_by_depth))],
            "cuts": cuts,
            "kinds": set(kinds),
            "outputs": outputs,
        }

    def _unless_excluded(self, status: Sql, leaf: Sql) -> Sql:
        """A disease with no tree comes before the cleaning rules, but a missing disease is for them to judge."""
        dialect, by = self.conditions.dialect, self.forest.by
        if (dropped := excluded(self.forest, dialect, self.conditions.column)) is None:
            return status
        if by:
            missing = f"{dialect.code(self.conditions.column(by.name), by.type)} IS NULL"
            blank = f" OR {self.conditions.among(by, [''])}" if by.type == "text" else ""
            dropped = Sql(f"{dropped} AND ({missing}{blank} OR {leaf} IS NOT NULL)")
        return case([(dropped, "'excluded'")], status)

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
