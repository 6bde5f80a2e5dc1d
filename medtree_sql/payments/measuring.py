"""Every figure of a study, from one scoring of the kept rows."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from medtree_sql.db.session import Session
from medtree_sql.db.source import Source
from medtree_sql.payments import figures
from medtree_sql.payments.factors import Factor, break_down
from medtree_sql.payments.figures import Sample
from medtree_sql.payments.options import StandardsOptions
from medtree_sql.payments.percentiles import STRIDE, percentiles, upload_places
from medtree_sql.scoring.moments import Moments, pooled
from medtree_sql.scoring.numbering import GROUP, ends, numbered, read_column
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.progress import Progress
from medtree_sql.tree.bulk import collector_paused
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.study import Disease, Totals

_NORMAL = NormalDist()
_PLOTTED_SHARES = [_NORMAL.cdf(step / 4) for step in range(-10, 11)]


@dataclass(frozen=True)
class Measured:
    totals: Totals
    diseases: tuple[Disease, ...]
    samples: list[list[Sample]]  # by tree
    amount: float


@collector_paused()
def measure(
    forest: Forest, kept: Source, factors: Sequence[Factor], options: StandardsOptions, progress: Progress
) -> Measured:
    session, leaves = kept.session, ends(forest)
    numbers = {tree.group: index for index, tree in enumerate(forest.trees)}
    trees = [numbers[tree.group] for tree, _ in leaves]
    members: list[list[int]] = [[] for _ in forest.trees]
    for g, tree in enumerate(trees):
        members[tree].append(g)

    progress("Placing the cases", 0.0)
    centres = [(node.mean or 0.0, node.value) for _, node in leaves]
    groups, cases = _store_cases(forest, kept, factors, trees, centres)
    progress("Finding percentiles", 0.3)
    percents = {10.0, 25.0, 50.0, 75.0, 90.0} | ({options.k} if options.limit_rule == "percentile" else set())
    sums = _moments(session, cases, groups)
    sizes = [sum(sums[g][0] for g in member) for member in members]

    def of_groups(session: Session) -> tuple[Any, ...]:
        samples = _samples(session, cases, sums, [node.id for _, node in leaves], centres, percents)
        wholes = [pooled(samples[g].money for g in member) for member in members]
        overall = pooled(wholes)
        limits = [figures.upper_limit(sample, sizes[trees[g]], options) for g, sample in enumerate(samples)]
        over = _over_limit(session, cases, [cap for cap, _ in limits])
        rows = [figures.group_figures(*each, overall.mean, options) for each in zip(samples, limits, over, strict=True)]
        progress("Breaking payment down", 0.7)
        return samples, overall, over, rows, break_down(session, cases, factors, wholes, options.fewest_in_a_cell)

    def of_ranks(session: Session) -> tuple[Any, ...]:
        ranks, quantiles = _ranks(session, cases, sizes)
        of_trees = ([(sums[g][0], ranks[g][0], ranks[g][1]) for g in member] for member in members)
        return list(map(figures.kruskal_wallis, of_trees)), quantiles

    (samples, overall, over, rows, breakdowns), (tests, quantiles) = session.side_by_side(of_groups, of_ranks)
    session.drop(cases, groups)

    fewest = options.fewest_in_a_sum

    def totals(member: Sequence[int], shown: Iterable[float | None], untold: int) -> Totals:
        whole = figures.totals([samples[g] for g in member], [rows[g] for g in member], fewest)
        return figures.with_excess(whole, math.fsum(over[g][1] for g in member), shown, untold, fewest)

    diseases = tuple(
        Disease(
            tree.group,
            totals(member, (rows[g].excess for g in member), sum(over[g][0] for g in member if not rows[g].excess)),
            tuple(rows[g] for g in member),
            breakdowns[index],
            tests[index][0],
            tests[index][1],
            quantiles=tuple(quantiles[index]),
        )
        for index, (tree, member) in enumerate(zip(forest.trees, members, strict=True))
    )
    parts = [disease.totals for disease in diseases]
    grand = totals(range(len(leaves)), (part.excess for part in parts), sum(part.excess_omits for part in parts))
    return Measured(grand, diseases, [[samples[g] for g in member] for member in members], overall.total)


def _store_cases(
    forest: Forest, kept: Source, factors: Sequence[Factor], trees: list[int], centres: list[tuple[float, float]]
) -> tuple[Sql, Sql]:
    session = kept.session
    centre, log_centre = np.array(centres).T.copy()
    numbers = {"g": np.arange(len(trees), dtype=np.int32), "tree": np.array(trees, dtype=np.int32)}
    groups = session.upload(numbers | {"centre": centre, "log_centre": log_centre})
    query = render(
        "payments/cases",
        session.dialect,
        scored=numbered(forest, kept, []),
        group=GROUP,
        groups=groups,
        payment=read_column(kept, forest.target.name),
        factors=[factor.cell for factor in factors],
    )
    return groups, session.store(query)


def _moments(session: Session, cases: Sql, groups: Sql) -> dict[int, tuple[Any, ...]]:
    dialect = session.dialect
    query = render("payments/moments", dialect, cases=cases, groups=groups, log_x=dialect.ln(Sql("c.x")))
    return {int(g): (int(n), *map(float, rest)) for g, n, *rest in session.rows(query)}


def _samples(
    session: Session,
    cases: Sql,
    sums: dict[int, tuple[Any, ...]],
    leaves: list[int],
    centres: list[tuple[float, float]],
    percents: set[float],
) -> list[Sample]:
    in_logs = [Moments.about(centres[g][1], sums[g][0], *sums[g][3:5]) for g in range(len(leaves))]
    found = percentiles(session, cases, in_logs, percents)

    def sample(g: int) -> Sample:
        n, e, ee, *_, flat = sums[g]
        if flat:
            # A mean off by one bit would put every case of a fixed-price group over its limit.
            return Sample(leaves[g], Moments(n, found[g][50], 0.0), in_logs[g]._replace(squares=0.0), found[g])
        return Sample(leaves[g], Moments.about(centres[g][0], n, e, ee), in_logs[g], found[g])

    return [sample(g) for g in range(len(leaves))]


def _over_limit(session: Session, cases: Sql, caps: list[float | None]) -> list[tuple[int, float]]:
    limits = session.upload({"g": np.arange(len(caps), dtype=np.int32), "cap": np.array(caps, dtype=float)})
    rows = session.rows(render("payments/over_limit", session.dialect, cases=cases, limits=limits))
    session.drop(limits)
    found = {int(g): (int(n), float(excess)) for g, n, excess in rows}
    return [found.get(g, (0, 0.0)) for g in range(len(caps))]


def _ranks(
    session: Session, cases: Sql, sizes: list[int]
) -> tuple[dict[int, list[float]], dict[int, list[tuple[float, float]]]]:
    """Each group's sums of ranks and of their squares, and each disease's points of a Q-Q plot, from one sort."""
    places = (
        tree * STRIDE + min(max(round((n + 1) * share), 3), n - 2)
        for tree, n in enumerate(sizes)
        if n >= figures.FEWEST_TO_PLOT
        for share in _PLOTTED_SHARES
    )
    wanted = upload_places(session, places)
    # The first of some tied rows is at RANK, and the last at the running COUNT.
    twice_rank = Sql("RANK() OVER ordered + COUNT(*) OVER ordered")
    names = {"tree": Sql("tree"), "twice_rank": twice_rank}
    rows = session.rows(render("payments/ranks", session.dialect, cases=cases, wanted=wanted, stride=STRIDE, **names))
    session.drop(wanted)
    ranks: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])
    quantiles = defaultdict(list)
    for g, place, total, squares, x in sorted(rows, key=lambda row: row[1] or 0):
        ranks[int(g)][0] += float(total) / 2
        ranks[int(g)][1] += float(squares) / 4
        if place is not None:
            tree, at = divmod(int(place), STRIDE)
            quantiles[tree].append((round(_NORMAL.inv_cdf(at / (sizes[tree] + 1)), 3), figures.blurred(float(x))))
    return ranks, quantiles
