"""What replacing one model by another does to a table's claims, counted in the database."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from medtree_sql.columns import ColumnHints, match_name
from medtree_sql.db.source import Source
from medtree_sql.errors import MedtreeError
from medtree_sql.registry.changes import End, price, rule_keys
from medtree_sql.registry.engines import statement
from medtree_sql.registry.priced import PricedGroup, group_value, priced_groups
from medtree_sql.scoring.numbering import hints_with_target, read_column
from medtree_sql.scoring.predictions import scored
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.rules import natural_order
from medtree_sql.tree.study import FEWEST_IN_A_SUM


class _Side(NamedTuple):
    """What one model says of some claims."""

    end: End | None  # None: no tree
    group: PricedGroup | None  # None: no tree, or excluded
    over: bool


@dataclass(frozen=True)
class Impact:
    total: dict[str, Any]
    by_group: pd.DataFrame | None


def impact_hints(old: Forest, new: Forest, where: str | None) -> ColumnHints:
    first, second = hints_with_target(old, where), hints_with_target(new, where)
    needed = first.needed and second.needed and first.needed | second.needed
    return replace(second, needed=needed, codes=first.codes | second.codes, types={**first.types, **second.types})


def measure_impact(old: Forest, new: Forest, source: Source) -> Impact:
    target = match_name(new.target.name, (column.name for column in source.table.columns))
    flags = bool(target and (old.study or new.study))
    moves = _moves(old, new, source, flags)
    if not moves:
        raise MedtreeError(f"There are no rows to compare on in {source.table.name}. Check the table, and any where.")
    old_rules, new_rules = rule_keys(old), rule_keys(new)
    partners = _partners(moves)
    sums: dict[str | None, dict[str, float]] = {}
    for before, after, n, paid in moves:
        found: dict[str, float] = {
            "claims": n,
            "changed_group": n * (partners.get(before.end, False) != after.end),
            "changed_rule": n * ((before.end and old_rules[before.end]) != (after.end and new_rules[after.end])),
        }
        if old.classes or new.classes:
            answers = [side.group and price(side.group) for side in (before, after)]
            found["changed_class"] = n * (answers[0] != answers[1])
        for name, side in (("old", before), ("new", after)):
            amount = price(side.group) if side.group else None
            found[f"{name}_priced"] = n * (amount is not None)
            if not (old.classes or new.classes):
                found[f"{name}_money"] = n * float(amount or 0)
            if flags:
                limit = side.group.upper_limit if side.group else None
                found[f"{name}_over"] = n * side.over
                found[f"{name}_excess"] = paid - n * limit if side.over and limit is not None else 0.0
        if flags:
            found["newly_over"] = n * (after.over and not before.over)
            found["no_longer_over"] = n * (before.over and not after.over)
        into = sums.setdefault((after.end or before.end or (None,))[0], dict.fromkeys(found, 0))
        for name, value in found.items():
            into[name] += value
    table = pd.DataFrame(
        [{"group": group} | sums[group] for group in sorted(sums, key=lambda g: natural_order(g or ""))]
    )
    total: dict[str, Any] = {name: table[name].sum().item() for name in table.columns[1:]}
    if "old_money" in total:
        table["money_change"] = table["new_money"] - table["old_money"]
        total["money_change"] = total["new_money"] - total["old_money"]
        total["money_change_share"] = total["money_change"] / abs(total["old_money"]) if total["old_money"] else None
    for name in ("old", "new") if flags else ():
        del table[f"{name}_excess"]  # within one disease it could be a single patient's bill
        if 0 < total[f"{name}_over"] < FEWEST_IN_A_SUM:
            total[f"{name}_excess"] = None
    return Impact(total, table if old.by or new.by else None)


def _moves(old: Forest, new: Forest, source: Source, flags: bool) -> list[tuple[_Side, _Side, int, float]]:
    dialect = source.session.dialect

    def outputs(forest: Forest) -> list[str]:
        return ["medtree_leaf", "medtree_status", *(["medtree_limit"] if forest.study else [])]

    needed = source.table.needed(impact_hints(old, new, None))
    once = statement(
        "renamed",
        dialect,
        scored=scored(old, source, outputs(old)),
        columns=[dialect.ident(column.name) for column in needed],
        group=group_value(old, source),
        has_limit=bool(old.study),
    )
    again = replace(source, table=replace(source.table, sql=once, columns=needed, row_number=None))
    query = statement(
        "moves",
        dialect,
        scored=scored(new, again, outputs(new)),
        group=group_value(new, source),
        payment=read_column(source, new.target.name) if flags else None,
        old_limit=flags and bool(old.study),
        new_limit=flags and bool(new.study),
    )
    olds, news = ({(each.group_value, each.leaf): each for each in priced_groups(forest)} for forest in (old, new))

    def side(groups: dict[End, PricedGroup], group: str | None, leaf: int | None, excluded: int, over: int) -> _Side:
        end = None if leaf is None else (group, int(leaf))
        return _Side(end, groups[end] if end and not excluded else None, bool(over and not excluded))

    rows = source.session.rows(query)
    return [(side(olds, *row[:4]), side(news, *row[4:8]), int(row[8]), float(row[9] or 0)) for row in rows]


def _partners(moves: list[tuple[_Side, _Side, int, float]]) -> dict[End | None, End | None]:
    """Pair old groups with new ones, those that share most claims first. A moved cut point leaves a pair standing."""
    shared: Counter[tuple[End, End]] = Counter()
    for before, after, n, _ in moves:
        if before.end and after.end:
            shared[before.end, after.end] += n
    partners: dict[End | None, End | None] = {None: None}
    taken = set()
    for old, new in sorted(shared, key=lambda pair: (-shared[pair], str(pair))):
        if old not in partners and new not in taken:
            partners[old] = new
            taken.add(new)
    return partners
