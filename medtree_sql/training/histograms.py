"""The GROUP BY that gives every predictor's sums by node and code."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import numpy as np

from medtree_sql.db.session import Arrays, Session
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.packing import Pack
from medtree_sql.training.queries import by_tree, summed
from medtree_sql.tree.search.histogram import Histogram, sums_at

_PACKS_PER_QUERY = 24
# On a large table, Python works on one query's sums while the database answers another. A pair has up to so many.
_PACKS_PER_PAIR = 9
_FEW_PACKS = 3


class Tally(NamedTuple):
    rows: Sql  # selects slot0, slot1, ..., with words, measures and class. A later slot is negative to skip the row.
    slots: list[int]  # how many there are of each
    reads: float = 1  # so many cost no more than a copy
    trees: int = 0  # if each of so many has its own measures, the histograms have all the slots for each in turn


def histograms(
    data: Dataset, tally: Tally, terms: dict[Sql, Sql], measures: list[Sql], take: Callable[..., None]
) -> None:
    """Call `take` with each predictor and its histograms by each kind of slot, in any order and on any thread."""
    dialect, packs, kinds = data.dialect, data.packs, range(len(tally.slots))
    named_once = not (data.session.can_store and dialect.shares_ctes)
    bits = max(pack.field.bits for pack in packs)
    sums = summed({column: column for column in measures} if tally.trees else terms)
    is_narrow = max(tally.slots) * max(data.classes, 1) << bits < 2**31
    values = {"tallies": len(kinds), "classes": data.classes, "bits": bits, "carried": [*data.summed_words, *measures]}
    select = render(
        "train/based", dialect, rows=tally.rows, cast=dialect.integer if is_narrow else dialect.bigint, **values
    )
    most_reads = _PACKS_PER_QUERY if named_once else tally.reads
    based = data.session.store(select) if len(packs) * len(kinds) > most_reads else Sql(f"({select})")
    overlaps = data.can_update and data.is_large and len(packs) > _FEW_PACKS
    queries = 2 * ceil(len(packs) / _PACKS_PER_PAIR) if overlaps else ceil(len(packs) / _PACKS_PER_QUERY)

    def of_packs(session: Session, number: int) -> None:
        some = packs[number * len(packs) // queries : (number + 1) * len(packs) // queries]
        parts = iter(_fetch(data.on(session), based, list(product(some, kinds)), sums, named_once, tally.trees))
        for pack in some:
            margins = [_margins(data, pack, bits, next(parts), slots, tally.trees) for slots in tally.slots]
            for feature in pack.features:
                take(feature, *(margin[feature] for margin in margins))

    data.session.overlapped(of_packs, queries)
    data.session.drop(based)


def _fetch(
    data: Dataset, based: Sql, branches: list[tuple[Pack, int]], sums: dict[Sql, Sql], named_once: bool, trees: int
) -> list[Arrays]:
    dialect, session = data.dialect, data.session
    numbers = session.upload({"t": np.arange(len(branches), dtype=np.int32)}) if named_once else None
    needed = [list(sums) if trees else data.sums_of(*pack.features) for pack, _ in branches]
    every = max(needed, key=len)
    described = [
        {
            "tally": kind,
            "codes": Sql(f"(({data.words[pack.field.word]} >> {pack.field.shift}) & {pack.field.mask})"),
            "sums": {
                alias: sums[alias] if named_once or alias in own else dialect.double_literal(0) for alias in every
            },
        }
        for (pack, kind), own in zip(branches, needed, strict=True)
    ]
    based = session.for_branches(based, len(branches))
    fetched = session.arrays(render("train/histograms", dialect, based=based, branches=described, numbers=numbers))
    session.drop(*filter(None, [numbers]))
    branch = fetched.pop("branch")
    if (branch[1:] < branch[:-1]).any():
        order = np.argsort(branch.astype(np.uint8), kind="stable")
        branch, fetched = branch[order], {name: column[order] for name, column in fetched.items()}
    ends = np.searchsorted(branch, np.arange(len(branches) + 1, dtype=branch.dtype))
    return [{name: column[start:end] for name, column in fetched.items()} for start, end in pairwise(ends)]


def _margins(data: Dataset, pack: Pack, bits: int, fetched: Arrays, slots: int, trees: int) -> dict[int, Histogram]:
    cell = fetched.pop("cell").astype(np.intp)
    if trees:
        cell = (cell + np.arange(trees)[:, None] * (slots * max(data.classes, 1) << bits)).ravel()
        fetched = {own: np.concatenate([fetched[at] for at in by_tree([own], trees)]) for own in data.growth_sums}
        slots *= trees
    fetched = {name: column.astype(float, copy=False) for name, column in fetched.items()}
    slot, found = cell >> bits, {}
    if data.classes:
        slot, fetched["c"] = np.divmod(slot, data.classes)
    for feature in pack.features:
        field, coding = data.fields[feature], data.codings[feature]
        key = (slot << field.bits) + ((cell >> (field.shift - pack.field.shift)) & field.mask)
        keys, stats = sums_at(key, slots << field.bits, partial(data.statistics, data.sums_of(feature), fetched))
        found[feature] = Histogram.keyed(coding.size, coding.nullable, np.arange(slots + 1) << field.bits, keys, stats)
    return found
