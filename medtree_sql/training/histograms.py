"""The GROUP BY that gives every predictor's sums by node and code."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from medtree_sql.db.session import Arrays, Session
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset, Pack
from medtree_sql.training.queries import summed
from medtree_sql.tree.search.histogram import Histogram, sums_at

_PACKS_PER_QUERY = 24
# On a large table, Python works on one query's sums while the database answers the next.
_PACKS_PER_OVERLAPPED_QUERY = 3
_PACKS_WORTH_A_COPY = 4


class Tally(NamedTuple):
    rows: Sql  # selects `slot`, with words, measures and class
    slots: int
    is_cheap: bool  # to read again


def histograms(
    data: Dataset,
    tallies: Sequence[Tally],
    terms: dict[Sql, Sql],
    measures: list[Sql],
    combine: Callable[..., Histogram],
) -> list[Histogram]:
    """For each predictor, what `combine` makes of its histogram from each tally."""
    dialect, packs = data.dialect, data.packs
    named_once = not (data.session.can_store and dialect.shares_ctes)
    bits = max(pack.field.bits for pack in packs)
    step = _PACKS_PER_OVERLAPPED_QUERY if dialect.columnar and data.is_large and not named_once else _PACKS_PER_QUERY

    def based(tally: Tally) -> Sql:
        values = {"classes": data.classes, "bits": bits, "carried": [*data.words, *measures]}
        select = render("train/based", dialect, rows=tally.rows, **values)
        is_stored = len(packs) > (_PACKS_PER_QUERY if named_once else _PACKS_WORTH_A_COPY if tally.is_cheap else 1)
        return data.session.store(select) if is_stored else Sql(f"({select})")

    def of_packs(session: Session, number: int) -> dict[int, Histogram]:
        some, parts = packs[number * step : (number + 1) * step], list[dict[int, Histogram]]()
        for relation, tally in zip(relations, tallies, strict=True):
            fetched = _by_pack(_fetch(data.on(session), relation, some, summed(terms), named_once), len(some))
            margins = (_margins(data, pack, bits, part, tally.slots) for pack, part in zip(some, fetched, strict=True))
            parts.append({feature: sums for found in margins for feature, sums in found.items()})
        return {feature: combine(*(part[feature] for part in parts)) for feature in parts[0]}

    relations = list(map(based, tallies))
    found = {f: sums for part in data.session.overlapped(of_packs, -(-len(packs) // step)) for f, sums in part.items()}
    data.session.drop(*relations)
    return [found[feature] for feature in range(len(data.codings))]


def _fetch(data: Dataset, based: Sql, packs: list[Pack], sums: dict[Sql, Sql], named_once: bool) -> Arrays:
    dialect, session = data.dialect, data.session
    numbers = session.upload({"t": np.arange(len(packs), dtype=np.int32)}) if named_once else None
    unsquared = sums if named_once else sums | {alias: dialect.double_literal(0) for alias in sums if alias == "y2"}
    cells = [Sql(f"(base | (({data.words[f.word]} >> {f.shift}) & {f.mask}))") for f in (pack.field for pack in packs)]
    query = render(
        "train/histograms",
        dialect,
        based=session.for_branches(based, len(packs)),
        cells=cells,
        sums=[sums if any(map(data.needs_squares, pack.features)) else unsquared for pack in packs],
        numbers=numbers,
    )
    fetched = session.arrays(query)
    session.drop(*filter(None, [numbers]))
    return fetched


def _by_pack(fetched: Arrays, packs: int) -> list[Arrays]:
    pack = fetched.pop("pack")
    if (pack[1:] < pack[:-1]).any():
        order = np.argsort(pack.astype(np.uint8), kind="stable")
        pack, fetched = pack[order], {name: column[order] for name, column in fetched.items()}
    ends = np.searchsorted(pack, np.arange(packs + 1, dtype=pack.dtype))
    return [{name: column[ends[i] : ends[i + 1]] for name, column in fetched.items()} for i in range(packs)]


def _margins(data: Dataset, pack: Pack, bits: int, fetched: Arrays, slots: int) -> dict[int, Histogram]:
    cell = fetched["cell"].astype(np.intp)
    slot, found = cell >> bits, {}
    if data.classes:
        slot, fetched["c"] = np.divmod(slot, data.classes)
    for feature in pack.features:
        field, coding = data.fields[feature], data.codings[feature]
        key = (slot << field.bits) + ((cell >> (field.shift - pack.field.shift)) & field.mask)
        keys, stats = sums_at(key, slots << field.bits, partial(data.statistics, fetched))
        found[feature] = Histogram(slots, coding.size, coding.nullable, keys >> field.bits, keys & field.mask, stats)
    return found
