"""Drawing every run's samples, in the database."""

from dataclasses import dataclass, replace

import numpy as np

from medtree_sql import limits
from medtree_sql.columns import Column
from medtree_sql.comparison.options import CompareOptions
from medtree_sql.db.session import Table
from medtree_sql.db.source import Source
from medtree_sql.errors import MedtreeError
from medtree_sql.sql.render import Sql, render
from medtree_sql.training.census import take_census
from medtree_sql.training.folds import HASH_RANGE, scrambled
from medtree_sql.training.queries import column_of, figures, names, sums_query
from medtree_sql.training.roles import Roles
from medtree_sql.training.rows import Reader

# The sample sizes of the dental study that compared ID3 with improved ID3.
STUDY_SIZES = range(235, 1136, 100)
_FEWEST_ROWS = 12


@dataclass(frozen=True)
class Samples:
    """A table of all samples. Sample `run * len(sizes) + i` is that run's sample of the i-th size."""

    source: Source
    sizes: list[int]
    left_out: dict[str, int]

    def roles(self, roles: Roles) -> Roles:
        options = roles.options.model_copy(update={"where": None})
        by, key = Column("medtree_sample", "integer"), Column("medtree_key", "integer")
        return replace(roles, options=options, by=by, key=(key,), test=Sql("t.medtree_test = 1"))


def draw_samples(source: Source, roles: Roles, options: CompareOptions) -> Samples:
    session, dialect, reader = source.session, source.session.dialect, Reader(source, roles)
    census = take_census(reader, reader.rows(0.0, folded=False))
    total = int(census.rows.sum())
    sizes = _sizes(options, total)
    columns = [*filter(None, [roles.target, roles.weight]), *(feature.column for feature in roles.features)]
    columns = list(dict.fromkeys(columns))
    read = {Sql(f"u{i}"): column_of(source, column) for i, column in enumerate(columns)}
    usable = reader.rows(0.0, folded=False, extra=read | {Sql("h"): reader.row_hash()}).relation
    # Hashes make rows with one key come and go together, so more room is left the more rows a key has.
    by_key = Sql(f"({sums_query(session, usable, names('h'), {Sql('n'): Sql('COUNT(*)')}, 'fold > 0')})")
    clump = float(figures(session, by_key, [["MAX(n)"]])[0][0]) if roles.key else 1.0
    wanted = max(sizes) + 12 * np.sqrt(max(sizes) * clump) + 40 * clump
    share = min(options.runs * wanted / total, 1.0)
    listed = ", ".join([*read, "h"])
    first_draw = scrambled(dialect, Sql(f"(h + {options.seed})"))
    pool = session.store(
        Sql(f"SELECT {listed} FROM {usable} r WHERE fold > 0 AND {first_draw} < {int(share * HASH_RANGE)}")
    )
    salts = np.random.default_rng(options.seed).integers(1, HASH_RANGE // 2, options.runs)
    select = render(
        "compare/samples",
        dialect,
        pool=pool,
        columns=[dialect.ident(column.name) for column in columns],
        runs=session.upload({"run": np.arange(options.runs, dtype=np.int32), "salt": salts}),
        sizes=session.upload({"place": np.arange(len(sizes), dtype=np.int32), "size": np.array(sizes, np.int32)}),
        count=len(sizes),
        drawn=scrambled(dialect, Sql("(pool.h * runs.salt + runs.run)")),
        bar=int(min(wanted / (total * share), 1.0) * HASH_RANGE),
        share=dialect.double_literal(options.test_share),
    )
    table = Table(source.table.name, session.store(select), tuple(columns))
    return Samples(replace(source, table=table), sizes, census.left_out)


def _sizes(options: CompareOptions, total: int) -> list[int]:
    if total < _FEWEST_ROWS:
        raise MedtreeError(f"There are {total} usable rows, too few to sample. A comparison needs {_FEWEST_ROWS}.")
    scale = min(total / STUDY_SIZES[-1], 1)
    sizes = sorted(set(options.sizes or (max(round(size * scale), 6) for size in STUDY_SIZES)))
    if sizes[-1] > total:
        raise MedtreeError(f"A sample of {sizes[-1]:,} needs more than the {total:,} usable rows. Give smaller sizes.")
    if sizes[0] * options.test_share < 1:
        raise MedtreeError(f"A sample of {sizes[0]} would have no test row. Give larger sizes, or a larger test_share.")
    if sum(sizes) * options.runs > limits.MAX_SAMPLED_ROWS or len(sizes) * options.runs > limits.MAX_GROUPS:
        raise MedtreeError(
            f"A comparison is limited to {limits.MAX_GROUPS:,} samples and {limits.MAX_SAMPLED_ROWS:,} rows in all. "
            "Ask for fewer runs or smaller sizes."
        )
    return sizes
