"""Growing each algorithm's trees on the same samples, and summing up how they did on the test rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from medtree_sql.comparison.options import CompareOptions
from medtree_sql.comparison.samples import Samples, draw_samples
from medtree_sql.config import FitOptions
from medtree_sql.db.source import Source
from medtree_sql.errors import MedtreeError
from medtree_sql.training.dataset import Dataset
from medtree_sql.training.fit import Batch, grow_groups
from medtree_sql.training.progress import Progress, unwatched
from medtree_sql.training.risks import ERROR, RIGHT, WEIGHT
from medtree_sql.training.roles import Roles, resolve_roles


@dataclass(frozen=True)
class Trials:
    metric: str  # accuracy, or mse on the fitted scale
    runs: pd.DataFrame  # size, run, algorithm, value
    left_out: dict[str, int]
    notes: tuple[str, ...]


def run_trials(source: Source, options: CompareOptions, fits: dict[str, FitOptions], progress: Progress) -> Trials:
    progress("Drawing the samples", 0.0)
    # One algorithm's demand for classes, such as ID3's, settles the task for all.
    task = next(filter(None, (fit.stated_task for fit in fits.values())), None)
    fits = {name: FitOptions.build(fit.given() | {"task": task}) for name, fit in fits.items()}
    roles = resolve_roles(source, next(iter(fits.values())))
    samples = draw_samples(source, roles, options)
    named = {"features": [feature.name for feature in roles.features]}
    rows = []
    for number, (algorithm, fit) in enumerate(fits.items()):
        progress(f"Growing {algorithm}", (number + 0.5) / (len(fits) + 0.5))
        own = replace(roles, options=resolve_roles(source, FitOptions.build(fit.given() | named)).options)
        rows += [(size, run, algorithm, value) for size, run, value in _measured(samples, samples.roles(own))]
    runs = pd.DataFrame(rows, columns=["size", "run", "algorithm", "value"])
    if runs["value"].isna().any() or len(runs) < len(fits) * len(samples.sizes) * options.runs:
        raise MedtreeError("Some samples hold too few keys to part into training and test rows. Give larger sizes.")
    runs = runs.sort_values(["size", "run"], kind="stable", ignore_index=True)
    return Trials(
        "mse" if roles.task == "regression" else "accuracy", runs, samples.left_out, source.notes + roles.notes
    )


def _measured(samples: Samples, roles: Roles) -> list[tuple[int, int, float]]:
    data = Dataset(samples.source, roles)

    def measure(batch: Batch) -> Iterator[tuple[int, int, float]]:
        assert data.census.groups
        for group, verdict in zip(batch.grown.groups, batch.verdicts, strict=True):
            run, place = divmod(int(data.census.groups.values[group]), len(samples.sizes))
            errors = verdict.test_errors
            value = errors[RIGHT if data.classes else ERROR] / errors[WEIGHT] if errors[WEIGHT] else np.nan
            yield samples.sizes[place], run + 1, float(value)

    return grow_groups(data, lambda batch: list(measure(batch)), unwatched)


def curve(runs: pd.DataFrame) -> pd.DataFrame:
    """Each algorithm's mean at each size, with its 95% interval."""
    return _summary(runs, ["size", "algorithm"]).drop(columns="p_value")


def differences(runs: pd.DataFrame) -> pd.DataFrame:
    """Each other algorithm less the first, paired by sample."""
    first = runs["algorithm"].iloc[0]
    baseline = runs.groupby(["size", "run"], sort=False)["value"].transform("first")
    paired = runs.assign(baseline=first, value=runs["value"] - baseline)[runs["algorithm"] != first]
    return _summary(paired, ["size", "algorithm", "baseline"])


def over_all_sizes(runs: pd.DataFrame) -> pd.DataFrame:
    """One value for each run: its samples overlap, so they count as one observation."""
    return runs.groupby(["run", "algorithm"], sort=False, as_index=False)["value"].mean().assign(size="all")


def _summary(runs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    found = runs.groupby(keys, sort=False)["value"].agg(runs="size", mean="mean", error="sem").reset_index()
    error, degrees = found.pop("error"), found["runs"] - 1
    margin = special.stdtrit(degrees, 0.975) * error
    p_value = (2 * special.stdtr(degrees, -(found["mean"] / error).abs())).fillna(1.0)
    return found.assign(ci_low=found["mean"] - margin, ci_high=found["mean"] + margin, p_value=p_value)
