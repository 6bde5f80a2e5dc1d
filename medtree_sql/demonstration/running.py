"""Making the demo's folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from medtree_sql.api.fitting import fit
from medtree_sql.api.model import Model, load
from medtree_sql.api.payments import standards
from medtree_sql.config import Language
from medtree_sql.db.connecting import writable_engine
from medtree_sql.db.failures import explain
from medtree_sql.demonstration import claims, dental
from medtree_sql.jobs.example import example_job
from medtree_sql.output import replacing, write_text
from medtree_sql.report.results import RESULT_FILES, refuse_replacing
from medtree_sql.training.progress import Progress, unwatched

_STUDY: dict[str, Any] = {
    "payment": "payment",
    "by": "disease",
    "stay": "los_days",
    "features": ["surgery", "los_days", "hospital_level", "age", "marital"],
    "key": "claim_id",
}


def demo(
    folder: str | os.PathLike[str] = "medtree-demo",
    *,
    lang: Language = "en",
    overwrite: bool = False,
    progress: Progress = unwatched,
) -> Model:
    """Write warehouse.duckdb with a scoring view, the study's files under results/, dental.json and job.toml.

    A finished demo in this language is left as it is, with whatever was published in it, and its model is returned.
    """
    names = ("warehouse.duckdb", "results", "job.toml", "dental.json", "SYNTHETIC.txt")
    warehouse, results, job, classifier, notice = (Path(folder, name) for name in names)
    files = [warehouse, job, classifier, notice, *(results / name for name in RESULT_FILES)]
    if not overwrite and all(file.is_file() for file in files):
        earlier = load(results / "model.json")
        if earlier.forest.language == lang:
            return earlier
    refuse_replacing(files, overwrite)
    _write_warehouse(warehouse)
    labels = claims.LABELS.get(lang, {})
    model = standards(
        warehouse, "claims", output=results, overwrite=True, progress=progress, lang=lang, **_STUDY, **labels
    )
    with _writing(warehouse) as connection:
        connection.exec_driver_sql(model.to_sql("duckdb", "claims", view="claims_scored"))
    recent = "discharged >= DATE '2024-07-01'"
    write_text(job, example_job(warehouse.name, "claims", _STUDY, key="claim_id", recent=recent))
    fit(warehouse, "dental", target="disease", algorithm="id3").save(classifier)
    write_text(notice, "`medtree demo` made this folder. Its data is synthetic, and describes no real patient.\n")
    return model


def _write_warehouse(path: Path) -> None:
    tables = {"claims": claims.claims(), "dental": dental.training_patients(), "dental_test": dental.test_patients()}
    with replacing(path) as draft:
        try:
            with _writing(draft) as connection:
                driver: Any = connection.connection.driver_connection
                for name, frame in tables.items():
                    driver.register("frame", frame)
                    dates = " REPLACE (CAST(discharged AS DATE) AS discharged)" if "discharged" in frame else ""
                    connection.exec_driver_sql(f"CREATE TABLE {name} AS SELECT *{dates} FROM frame")
            with _writing(draft) as connection:
                connection.exec_driver_sql("CHECKPOINT")  # closing would hide a failure to write the log's rows
        finally:
            _log_of(draft).unlink(missing_ok=True)
        _log_of(path).unlink(missing_ok=True)  # an earlier warehouse's would be replayed into this one


def _log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}.wal")


@contextmanager
def _writing(path: Path) -> Iterator[Connection]:
    with writable_engine(path, create=True) as engine:
        try:
            with engine.begin() as connection:
                yield connection
        except DBAPIError as error:
            raise explain(error, engine) from None
