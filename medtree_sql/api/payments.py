"""Setting payment standards, and auditing claims against them."""

import os
from pathlib import Path
from typing import Any

from medtree_sql.api.model import Model, as_model
from medtree_sql.config import SourceOptions
from medtree_sql.db.source import open_source, write_rows
from medtree_sql.output import refuse_overwriting
from medtree_sql.payments.audit import Audit, audit_forest, audit_hints, flagged_claims
from medtree_sql.payments.options import AuditOptions, StandardsOptions
from medtree_sql.payments.study import run_study, study_hints
from medtree_sql.payments.tables import study_of
from medtree_sql.report.results import RESULT_FILES, refuse_replacing, write_results
from medtree_sql.training.progress import Progress, unwatched
from medtree_sql.tree.bulk import collector_paused


@collector_paused()
def standards(
    source: Any,
    table: str | None = None,
    *,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = unwatched,
    **options: Any,
) -> Model:
    """Clean the claims, grow a tree for each disease, and give each group its standard and limit.

    With `output`, write the model, the CSV files, the workbook, the view and the report into that folder.
    The options are those of `medtree standards --help`, with underscores.
    """
    source_options = SourceOptions.take(options)
    study_options = StandardsOptions.build(options)
    if output is not None:
        files = [Path(output, name) for name in RESULT_FILES]
        for file in files:
            refuse_overwriting(source, file)
        refuse_replacing(files, overwrite)
    with open_source(source, table, source_options, study_hints(study_options)) as opened:
        forest = run_study(opened, study_options, progress)
    if output is not None:
        progress("Writing the results", 1.0)
        write_results(forest, output, overwrite)
    return Model(forest)


def audit(
    model: Model | str | os.PathLike[str],
    source: Any,
    table: str | None = None,
    *,
    flagged: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Audit:
    """Claims over their limit, excess money, case-mix index and observed over expected, by `group_by`.

    Only with `flagged`, a CSV, XLSX or Parquet file, are the claims over their limit themselves written out.
    """
    source_options = SourceOptions.take(options)
    audit_options, forest = AuditOptions.build(options), as_model(model).forest
    study_of(forest)
    if flagged is not None:
        refuse_overwriting(source, flagged)
        refuse_overwriting(model, flagged)
        refuse_replacing([flagged], overwrite)
    hints = audit_hints(forest, audit_options, every_column=flagged is not None)
    with open_source(source, table, source_options, hints, scratch=False) as opened:
        result = audit_forest(forest, opened, audit_options)
        if flagged is not None:
            write_rows(opened, *flagged_claims(forest, opened, audit_options), Path(flagged), source_options)
    return result
