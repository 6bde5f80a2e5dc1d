"""Making the demo's folder."""

import os
from pathlib import Path
from typing import Any

from medtree_sql.api.model import Model
from medtree_sql.api.payments import standards
from medtree_sql.config import Language
from medtree_sql.db.connecting import writable_engine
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
    """Write warehouse.duckdb with a scoring view, the study's files under results/, and job.toml."""
    warehouse, results, job = (Path(folder, name) for name in ("warehouse.duckdb", "results", "job.toml"))
    refuse_replacing([warehouse, job, *(results / name for name in RESULT_FILES)], overwrite)
    tables = {"claims": claims.claims(), "dental": dental.training_patients(), "dental_test": dental.test_patients()}
    with replacing(warehouse) as draft, writable_engine(draft, create=True) as engine, engine.begin() as connection:
        driver: Any = connection.connection.driver_connection
        for name, frame in tables.items():
            driver.register("frame", frame)
            dates = " REPLACE (CAST(discharged AS DATE) AS discharged)" if "discharged" in frame else ""
            driver.execute(f"CREATE TABLE {name} AS SELECT *{dates} FROM frame")
    labels = claims.LABELS.get(lang, {})
    model = standards(
        warehouse, "claims", output=results, overwrite=True, progress=progress, lang=lang, **_STUDY, **labels
    )
    with writable_engine(warehouse) as engine, engine.begin() as connection:
        connection.exec_driver_sql(model.to_sql("duckdb", "claims", view="claims_scored"))
    recent = "discharged >= DATE '2024-07-01'"
    write_text(job, example_job(warehouse.name, "claims", _STUDY, key="claim_id", recent=recent))
    return model
