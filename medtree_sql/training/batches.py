"""Which groups are grown together."""

from operator import itemgetter

import numpy as np

from medtree_sql.training.bins import bin_bits
from medtree_sql.training.dataset import Dataset

# A batch's histograms hold about this many numbers at most, however many groups there are.
# More would save a little time on 300 diseases, but can take `standards` on 3M rows near 1 GB.
BATCH_NUMBERS = 35_000_000
# A row in one pack of predictors takes about as long as so many numbers.
_NUMBERS_PER_TALLY = 7
# While rows with NULLs wait for surrogates, a level holds so many times the numbers.
_HELD_WHILE_WAITING = 1.75
_UNEVEN = 0.65


def in_batches(data: Dataset) -> list[np.ndarray]:
    """Groups of like size, which suit one layout. Two batches run at once, so the work is cut in half first."""
    order = np.argsort(-data.census.rows, kind="stable")
    numbers = _numbers(data)[order]
    own = numbers + _NUMBERS_PER_TALLY * len(data.packs) * data.census.stored[order]
    work = np.cumsum(own)
    middle = np.abs(work - work[-1] / 2).argmin()
    is_halved = data.is_large and work[middle] < _UNEVEN * work[-1]
    parts = list[tuple[float, np.ndarray]]()
    for half in np.split(np.arange(len(order)), [middle + 1] if is_halved else []):
        before, total = np.cumsum(numbers[half]) - numbers[half], numbers[half].sum()
        part = before * np.ceil(total / BATCH_NUMBERS) // max(total, 1)
        runs = np.split(half, np.flatnonzero(np.diff(part)) + 1)
        parts += ((own[half[0] : run[0]].sum(), order[run]) for run in runs)
    # In the order in which they are due to start, so that each half stays with one thread.
    return [np.sort(batch) for _, batch in sorted(parts, key=itemgetter(0))]


def _numbers(data: Dataset) -> np.ndarray:
    """By group, about how many its widest level's histograms hold."""
    options, rows = data.roles.options, data.census.rows
    widest = 2.0**options.depth if options.family == "cart" else np.inf
    nodes = np.maximum(np.minimum(widest / 2, rows / max(options.split_rows, 2 * options.leaf_rows)), 1)
    codings = data.coarsened(lambda _: bin_bits(rows.mean() / nodes.mean())).codings
    entries = sum(np.minimum(rows, nodes * coding.size) for coding in codings)
    held = _HELD_WHILE_WAITING if any(coding.nullable for coding in codings) else 1
    return np.asarray(entries * held * data.trees * (len(data.growth_sums) + data.classes + 2))
