"""How far a period's claims have moved from those that a model was fitted on."""

from collections import Counter
from typing import Any

from medtree_sql.columns import Column, match_name
from medtree_sql.db.source import Source
from medtree_sql.registry.engines import statement
from medtree_sql.registry.priced import group_value, priced_groups
from medtree_sql.scoring.numbering import read_column
from medtree_sql.scoring.predictions import scored
from medtree_sql.sql.conditions import Conditions
from medtree_sql.sql.render import Sql
from medtree_sql.tree.forest import Forest

_CODES_NAMED = 10


def measure_drift(forest: Forest, source: Source) -> dict[str, Any]:
    """Shares are of the claims that the cleaning rules keep, and None where there is nothing to divide by."""
    dialect = source.session.dialect
    has_limits = forest.study and match_name(forest.target.name, (column.name for column in source.table.columns))
    outputs = ["medtree_leaf", "medtree_status", *(["medtree_limit"] if has_limits else [])]
    query = statement(
        "drift",
        dialect,
        scored=scored(forest, source, outputs),
        group=group_value(forest, source),
        payment=read_column(source, forest.target.name) if has_limits else None,
    )
    statuses: Counter[str] = Counter()
    placed: Counter[tuple[str | None, int]] = Counter()
    limited = over = 0
    for group, leaf, status, n, n_limited, n_over in source.session.rows(query):
        statuses[status] += n
        if status in ("ok", "fallback"):
            placed[group, leaf] += n
            limited, over = limited + n_limited, over + int(n_over or 0)
    kept = statuses.total() - statuses["excluded"]
    unseen, codes = _unseen(forest, source) if statuses["fallback"] or statuses["no_tree"] else (0, {})
    totals = forest.study.totals if forest.study else None
    return {
        "claims": statuses.total(),
        "group_shift": _shift(forest, placed),
        "over_limit": _share(over, limited),
        "over_limit_in_fit": _share(totals.n_over, totals.n_limited) if totals else None,
        "unseen": _share(unseen, kept),
        "fallback": _share(statuses["fallback"], kept),
        "no_tree": _share(statuses["no_tree"], kept),
        "unseen_codes": codes,
    }


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _shift(forest: Forest, placed: Counter[tuple[str | None, int]]) -> float | None:
    """Half the sum of the differences in group shares: the share of claims that would have to move to undo them."""
    fitted = Counter({(group.group_value, group.leaf): group.n for group in priced_groups(forest)})
    then, now = fitted.total(), placed.total()
    return sum(abs(fitted[end] / then - placed[end] / now) for end in fitted | placed) / 2 if now and then else None


def _unseen(forest: Forest, source: Source) -> tuple[int, dict[str, list[str]]]:
    """Claims that no split could place and that have a code which no split names; and the commonest such codes."""
    dialect = source.session.dialect
    known: dict[Column, set[str]] = {forest.by: {str(tree.group) for tree in forest.trees}} if forest.by else {}
    columns = {feature.name: feature.column for feature in forest.features if feature.categorical}
    splits = [node.split for tree in forest.trees for node in tree.inner_nodes() if node.split and node.split.levels]
    for split in splits:
        known.setdefault(columns[split.feature], set()).update(*split.levels)
    if not known:
        return 0, {}

    def raw(name: str) -> Sql:
        return Sql(f"t.{dialect.ident(source.table.column(name).name)}")

    def unknown(column: Column) -> Sql:
        is_known = Conditions(dialect, {}, raw).among(column, sorted(known[column]))
        return Sql(f"CASE WHEN {is_known} THEN NULL ELSE {dialect.text(raw(column.name))} END")

    query = statement(
        "unseen", dialect, scored=scored(forest, source, ["medtree_status"]), codes=list(map(unknown, known))
    )
    total, counts = 0, {column.name: Counter[str]() for column in known}
    for *codes, n in source.session.rows(query):
        total += n * any(code is not None for code in codes)
        for name, code in zip(counts, codes, strict=True):
            if code is not None:
                counts[name][code] += n
    ranked = {name: sorted(found, key=lambda code: (-found[code], code)) for name, found in counts.items() if found}
    return total, {name: codes[:_CODES_NAMED] for name, codes in ranked.items()}
