"""Which splits of the fold trees meet a held-out row that they cannot place. Only those need surrogates."""

from dataclasses import replace

import numpy as np

from medtree_sql.training.choosing import Division
from medtree_sql.training.descent import Standing
from medtree_sql.training.moves import Move
from medtree_sql.training.queries import names, sums_query
from medtree_sql.tree.search.histogram import ranks
from medtree_sql.tree.search.rule import UNPLACED

# Seeking a node's surrogates in one pack of predictors takes about as long as looking for strays in so many rows.
ROWS_PER_SEARCH = 2000
_SETTING_OUT = 200_000  # rows


def without_strays(standing: Standing, division: Division, suspect: np.ndarray) -> np.ndarray:
    """Which of the division's `suspect` nodes are found to have none. Where asking would not pay, none is."""
    placed, session = standing.placed, standing.placed.data.session
    saving = suspect.sum() * len(placed.data.packs) * ROWS_PER_SEARCH
    if placed.lanes == 1 or not placed.last_terms or saving <= placed.rows + _SETTING_OUT:
        return np.zeros_like(suspect)
    number = ranks(suspect)
    where = standing.renumbered(number).whereabouts
    lanes = placed.in_lanes(only=where.position)
    splits = [batch.renumbered(number) for batch in division.splits]
    tests = [replace(batch, table=(batch.table == UNPLACED).astype(np.intp)) for batch in splits]
    move = Move(placed.data, where.position, 2 * where.node, where.node, [tests], np.zeros(suspect.sum(), np.intp))
    moved = lanes.in_one_tree(held=True).moved(move)
    found = session.arrays(sums_query(session, moved.relation, names("p0"), {}))["p0"]
    session.drop(*moved.scratch, *set(lanes.scratch) - set(placed.scratch))
    return suspect & ~np.isin(2 * number + 1, found)
