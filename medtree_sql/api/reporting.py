"""Writing a model's report."""

import os

from medtree_sql.api.model import Model, as_model
from medtree_sql.config import Language
from medtree_sql.errors import UsageError
from medtree_sql.output import refuse_overwriting, write_text
from medtree_sql.report.page import report_page
from medtree_sql.report.results import refuse_replacing
from medtree_sql.scoring.evaluation import Evaluation


def write_report(
    model: Model | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    lang: Language | None = None,
    evaluation: Evaluation | None = None,
    overwrite: bool = False,
) -> None:
    """Write one self-contained HTML page, from the model alone. `lang` defaults to the study's own, or English."""
    if lang not in (None, "en", "zh"):
        raise UsageError(f"There is no report in {lang!r}. Use en or zh.")
    refuse_overwriting(model, output)
    refuse_replacing([output], overwrite)
    write_text(output, report_page(as_model(model).forest, lang, evaluation))
