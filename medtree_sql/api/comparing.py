"""Comparing algorithms."""

import os
from dataclasses import dataclass
from typing import Any

import pandas as pd

from medtree_sql.comparison import trials
from medtree_sql.comparison.options import CompareOptions
from medtree_sql.config import Language, SourceOptions
from medtree_sql.db.source import open_source
from medtree_sql.output import write_text
from medtree_sql.training.progress import Progress, unwatched
from medtree_sql.training.roles import training_hints
lazy from medtree_sql.report.comparison import comparison_page


@dataclass(frozen=True)
class Comparison(trials.Trials):
    """How each algorithm did on held-out rows. In its tables, the size "all" is the mean over the sizes."""

    @property
    def curve(self) -> pd.DataFrame:
        curve = pd.concat(map(trials.curve, self._with_overall), ignore_index=True)
        # With few runs, a t interval can pass what the measure allows.
        highest = 1 if self.metric == "accuracy" else None
        return curve.assign(ci_low=curve["ci_low"].clip(lower=0), ci_high=curve["ci_high"].clip(upper=highest))

    @property
    def differences(self) -> pd.DataFrame:
        return pd.concat(map(trials.differences, self._with_overall), ignore_index=True)

    @property
    def _with_overall(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self.runs, trials.over_all_sizes(self.runs)

    def write_report(self, path: str | os.PathLike[str], lang: Language = "en") -> None:
        """A self-contained page with the learning curves."""
        write_text(path, comparison_page(self.curve, self.differences, self.metric, lang))


def compare(source: Any, table: str | None = None, *, progress: Progress = unwatched, **options: Any) -> Comparison:
    """Grow each of `algorithms` on the same seeded samples of several `sizes`, and test it on rows held out of each.

    It also takes the options of `fit`, except `algorithm`, `by` and `fold`.
    """
    source_options, compare_options = SourceOptions.take(options), CompareOptions.take(options)
    fits = compare_options.for_each_algorithm(options)
    hints = training_hints(max(fits.values(), key=lambda fit: fit.stated_task is not None))
    with open_source(source, table, source_options, hints) as opened:
        return Comparison(**vars(trials.run_trials(opened, compare_options, fits, progress)))
