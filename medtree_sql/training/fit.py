"""A fit from end to end: source, statistics, trees."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from medtree_sql.config import FitOptions
from medtree_sql.db.session import Session
from medtree_sql.db.source import Source
from medtree_sql.errors import listed
from medtree_sql.notes import note
from medtree_sql.training.assembly import Assembly
from medtree_sql.training.batches import in_batches
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.grower import Grower
from medtree_sql.training.grown import Grown
from medtree_sql.training.outcomes import outcomes
from medtree_sql.training.progress import Progress, unwatched
from medtree_sql.training.risks import Risks, assess
from medtree_sql.training.roles import resolve_roles
from medtree_sql.training.validation import Validation, Verdict
from medtree_sql.tree.bulk import collector_paused, keep_freed_arrays
from medtree_sql.tree.forest import Forest, Origin
from medtree_sql.tree.losses import Losses
from medtree_sql.tree.nodes import Tree

_READING = 0.25  # of the progress bar


@dataclass(frozen=True)
class Batch:
    grown: Grown
    risks: Risks
    alpha: np.ndarray
    verdicts: list[Verdict]


@collector_paused()
def fit_forest(source: Source, options: FitOptions, progress: Progress = unwatched) -> Forest:
    if not source.session.can_be_watched:
        return _fitted(source, options, progress)
    steps = deque[tuple[str, float]]()

    def report() -> None:
        while steps:
            progress(*steps.popleft())

    return source.session.watched(lambda: _fitted(source, options, lambda *step: steps.append(step)), report)


def _fitted(source: Source, options: FitOptions, progress: Progress) -> Forest:
    progress("Reading the table", 0.0)
    roles = resolve_roles(source, options)
    data = Dataset(source, roles)

    def assemble(batch: Batch) -> list[Tree]:
        assembly = Assembly(data, batch.grown, batch.risks, batch.alpha)
        return [assembly.tree(place, verdict) for place, verdict in enumerate(batch.verdicts)]

    trees = grow_groups(data, assemble, progress)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    named = {column.name for column in (roles.target, roles.by, *roles.features) if column}
    return Forest(
        options=roles.options.model_dump(mode="json", exclude_unset=True),
        origin=Origin(data.dialect.name, source.description, source.table.name, now, version("medtree-sql")),
        task=roles.task,
        target=roles.target,
        features=roles.features,
        trees=tuple(trees),
        by=roles.by,
        classes=data.census.classes.levels if data.census.classes else (),
        left_out=data.census.left_out,
        notes=(*source.notes, *roles.notes, *_notes(trees, roles.options, bool(data.classes))),
        value_labels={name: labels for name, labels in source.value_labels.items() if name in named},
    )


def grow_groups[Result](data: Dataset, finish: Callable[[Batch], list[Result]], progress: Progress) -> list[Result]:
    """What `finish` makes of each group's grown, measured and pruned trees. It frees the data's scratch tables."""
    options, classes = data.roles.options, data.census.classes
    losses = Losses.of(options, classes.levels) if classes else None
    batches = in_batches(data)
    done = np.zeros(len(batches))
    if data.is_large:
        keep_freed_arrays()

    def grow(session: Session, number: int) -> list[Result]:
        def reached(depth: int) -> None:
            done[number] = depth / min(options.depth, depth + 7)
            progress(f"Growing level {depth + 1}", _READING + (1 - _READING) * done.mean())

        # Empty sides divide by zero throughout the searches, and are masked afterwards.
        with np.errstate(all="ignore"):
            growth = Grower(data.on(session), batches[number], losses).grow(reached)
            grown = growth.grown
            risks = assess(data, grown, outcomes(data.on(session), growth), losses)
            validation = Validation(grown, risks, options, data.trees)
            verdicts = list(validation.verdicts())
            done[number] = 1
            return finish(Batch(grown, risks, validation.alpha, verdicts))

    results = data.session.overlapped(grow, len(batches), lasting=data.is_large)
    data.drop()
    by_group = [result for batch in results for result in batch]
    return [by_group[at] for at in np.argsort(np.concatenate(batches)).tolist()]


def _notes(trees: list[Tree], options: FitOptions, has_classes: bool) -> Iterator[str]:
    def of(chosen: list[Tree]) -> str:
        return note("of", names=listed(str(tree.group) for tree in chosen)) if options.by else ""

    if unvalidated := [
        tree for tree in trees if options.cv and tree.root.children and tree.subtrees[0].cv_risk is None
    ]:
        yield note("one fold", of=of(unvalidated))
    pruned = [tree for tree in trees if 1 in tree.stops and tree not in unvalidated and options.max_leaves != 1]
    if pruned:
        yield note("only root, classes" if has_classes else "only root", of=of(pruned))
    if options.first_split and options.depth:
        free = [tree for tree in trees if not tree.root.split or tree.root.split.feature != options.first_split]
        if free:
            yield note("no first split", name=options.first_split, of=of(free))
