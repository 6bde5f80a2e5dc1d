"""The GROUP BY that gives every predictor's sums by node and code."""

import numpy as np

from medtree_sql.db.session import Arrays
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.dataset import Dataset, Pack
from medtree_sql.training.queries import summed
from medtree_sql.tree.search.histogram import Histogram, distinct

_PACKS_PER_QUERY = 24
_PACKS_WORTH_A_COPY = 4


def histograms(
    data: Dataset, rows: Sql, slots: int, terms: dict[Sql, Sql], measures: list[Sql], is_cheap: bool
) -> list[Histogram]:
    """`rows` selects a position `p`, whose slot is p // 2, with words, measures and class."""
    dialect, session, found = data.dialect, data.session, dict[int, Histogram]()
    named_once = not (session.can_store and dialect.shares_ctes)
    packs, bits = data.packs, max(pack.field.bits for pack in data.packs)
    values = {"slot": Sql("p >> 1"), "classes": data.classes, "bits": bits, "carried": [*data.words, *measures]}
    select = render("train/based", dialect, rows=rows, **values)
    is_stored = len(packs) > (_PACKS_PER_QUERY if named_once else _PACKS_WORTH_A_COPY if is_cheap else 1)
    based = session.store(select) if is_stored else Sql(f"({select})")
    for at in range(0, len(packs), _PACKS_PER_QUERY):
        some = packs[at : at + _PACKS_PER_QUERY]
        fetched = _fetch(data, based, some, summed(terms), named_once)
        for pack, part in zip(some, _by_pack(fetched, len(some)), strict=True):
            found |= _margins(data, pack, bits, part, slots)
    session.drop(based)
    return [found[feature] for feature in range(len(data.codings))]


def _fetch(data: Dataset, based: Sql, packs: list[Pack], sums: dict[Sql, Sql], named_once: bool) -> Arrays:
    dialect, session = data.dialect, data.session
    numbers = session.upload({"t": np.arange(len(packs), dtype=np.int32)}) if named_once else None
    unsquared = sums if named_once else sums | {alias: dialect.double_literal(0) for alias in sums if alias == "y2"}
    cells = [Sql(f"(base | (({data.words[f.word]} >> {f.shift}) & {f.mask}))") for f in (pack.field for pack in packs)]
    query = render(
        "train/histograms",
        dialect,
        based=based,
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
        keys, index = distinct(key, slots << field.bits)
        stats = data.statistics(fetched, index, len(keys))
        found[feature] = Histogram(slots, coding.size, coding.nullable, keys >> field.bits, keys & field.mask, stats)
    return found
