"""The folder of files that a study leaves: all of them, or none."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from medtree_sql.errors import MedtreeError, listed
from medtree_sql.output import spreadsheet_text
from medtree_sql.payments.tables import exclusions_table, standards_table, study_of
from medtree_sql.report.page import report_page
from medtree_sql.report.workbook import workbook
from medtree_sql.scoring.view import scoring_select
from medtree_sql.sql.dialects import DIALECTS, dialect_named
from medtree_sql.sql.names import split_table_name
from medtree_sql.tree.bulk import collector_paused
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.model_file import to_json

RESULT_FILES = ("model.json", "standards.csv", "standards.xlsx", "exclusions.csv", "view.sql", "report.html")


def refuse_replacing(paths: Iterable[str | os.PathLike[str]], overwrite: bool) -> None:
    """Called before the work, so that a refusal costs no wait."""
    files = list(map(Path, paths))
    for file in files:
        blocker = file if file.is_dir() else next((parent for parent in file.parents if parent.is_file()), None)
        if blocker:
            kind = "folder, not a file" if blocker.is_dir() else "file, not a folder"
            raise MedtreeError(f"Cannot write {file}: {blocker} is a {kind}. Choose another name.")
    if not overwrite and (existing := [str(file) for file in files if file.exists()]):
        raise MedtreeError(f"Already there: {listed(existing, 3)}. Choose another name, or give --overwrite.")


@collector_paused()
def write_results(forest: Forest, folder: str | os.PathLike[str], overwrite: bool = False) -> list[Path]:
    language, paths = study_of(forest).language, [Path(folder, name) for name in RESULT_FILES]
    standards = standards_table(forest, language)
    rows = standards.to_dict("records")
    contents = (
        to_json(forest).encode(),
        csv_bytes(standards),
        workbook(forest, language, rows),
        csv_bytes(exclusions_table(forest, language)),
        _view(forest).encode(),
        report_page(forest, language, standards=rows).encode(),
    )
    refuse_replacing(paths, overwrite)
    try:
        _write_together(Path(folder), dict(zip(RESULT_FILES, contents, strict=True)))
    except OSError as error:
        raise MedtreeError(
            f"Cannot write the results in {folder}: {error.strerror or error}. Nothing was changed. Check the folder, "
            "its free space, and that none of its files is open in Excel."
        ) from None
    return paths


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """With the byte order mark by which Excel knows UTF-8, and no cell that it would run."""
    texts = [name for name in frame if frame[name].dtype.kind == "O"]
    safe = frame.assign(**{str(name): frame[name].map(spreadsheet_text, na_action="ignore") for name in texts})
    return safe.rename(columns=spreadsheet_text).to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")


def _view(forest: Forest) -> str:
    origin = forest.origin
    # Rows copied from a server were fitted in DuckDB, but the view belongs on the server.
    server = origin.source.partition("://")[0].partition("+")[0] if origin.engine == "duckdb" else origin.engine
    dialect = dialect_named(server if server in DIALECTS else origin.engine)
    # A file or a DataFrame has no table name of its own.
    is_file = origin.table == origin.source or origin.source == "DataFrame"
    *schema, table = split_table_name("claims" if is_file else origin.table)
    select = scoring_select(forest, dialect, dialect.path((*schema, table)))
    header = f"-- For {dialect.name}. `medtree export` writes it for another engine, table or view name.\n"
    return f"{header}{dialect.create_view(dialect.path((*schema, f'{table}_scored')), select)};\n"


def _write_together(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Old files step aside before any new one arrives, and come back on a failure, so the two sets never mix."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".medtree-", dir=folder) as scratch:
        # Drafts are made in the folder itself, because on Windows a file keeps the private rights of a temporary one.
        drafts = {name: folder / f"{Path(scratch).name}-{name}" for name in contents}
        moves = [(folder / name, Path(scratch, name)) for name in contents if (folder / name).exists()]
        moves += [(draft, folder / name) for name, draft in drafts.items()]
        started = 0
        try:
            for name, draft in drafts.items():
                draft.write_bytes(contents[name])
            for started, (old, new) in enumerate(moves, 1):  # noqa: B007
                old.replace(new)
        except BaseException:
            for old, new in reversed(moves[:started]):
                if not old.exists():
                    new.replace(old)
            raise
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
