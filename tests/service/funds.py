"""A small synthetic fund, and job files for it."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import medtree_sql
from tests.servers import on

REGISTRIES = ("duckdb", "sqlite", "postgresql", "mariadb", "mysql")
with_registry = on(*REGISTRIES)
# Each engine too, but only SQLite in the default run.
ONE_QUICK = [pytest.param(name, marks=[pytest.mark.slow] * (name != "sqlite")) for name in REGISTRIES]
with_registry_slowly = pytest.mark.parametrize("database", ONE_QUICK, indirect=True)
HOSTILE = [
    "it's",
    'say "x"',
    "a`b",
    "back\\",
    "100%",
    "%s :b ?",
    "--",
    "/* x",
    "{{ 7*7 }}",
    "${x}",
    "$$;",
    "𠮷",
    "a\nb",
]
STUDY = {"payment": "payment", "by": "disease", "features": ["surgery", "ward", "age"], "key": "id", "cv": 3}


def claims(n=600, first_id=1, seed=0, prices=1.0, old_age=65):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(first_id, first_id + n),
            "disease": random.choice(["heart", "肺炎"], n),
            "surgery": random.choice(["no", "yes"], n),
            "ward": random.choice(["A", "B", "C"], n),
            "age": random.integers(30, 95, n),
            "note": "none",
        }
    )
    logs = 7 + (frame.surgery == "yes") * 1.5 + (frame.age >= old_age) * 0.9 + (frame.disease == "heart") * 0.4
    return frame.assign(payment=(prices * np.exp(logs + random.normal(0, 0.25, n))).round(2))


@cache
def standards(version):
    """Models whose limits, and whose cut in age, differ from one version to the next."""
    frame = claims(seed=version, prices=1 + (version - 1) / 5, old_age=60 + 5 * version)
    return medtree_sql.standards(frame, **STUDY)


def published(database, *versions, name="limits"):
    """Fill the database, and publish these versions in turn."""
    source = database.put(claims())
    for version in versions:
        medtree_sql.publish(standards(version), source, "claims", name)
    return source


def live_version(database, view="limits"):
    """The view's version, once every row is seen to have that version's own limit."""
    rows = database.query(f"SELECT * FROM {view}")
    (version,) = set(rows.medtree_version)
    expected = medtree_sql.load_registered(f"limits@{version}", database.source).score(rows[claims(1).columns])
    np.testing.assert_allclose(rows.medtree_limit.astype(float), expected.medtree_limit, rtol=1e-12)
    return version


def statuses(source, name="limits"):
    return list(medtree_sql.models(source, name).status)


def job_file(folder, source, name="limits", file="job.toml", **sections):
    top = {"name": name, "db": str(source), "table": "claims"} | {
        k: v for k, v in sections.items() if not isinstance(v, dict)
    }
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in top.items()]
    for section, values in sections.items():
        if isinstance(values, dict):
            lines += [f"[{section}]", *(f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in values.items())]
    path = folder / file
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def hostile_fund(database):
    """A table, a name and a model in which every name and level could be mistaken for SQL."""
    column, table, name = "wa'rd -- %s {{x}}`", "cl'aims %; --", "li'mits /* 50% $$ 限`"
    frame = pd.DataFrame({"i'd": range(260), column: HOSTILE * 20, "disease": [*HOSTILE[:4]] * 65})
    frame["payment"] = frame[column].map({level: 100.0 * 2**at for at, level in enumerate(HOSTILE)})
    database.put(frame, "plain")
    database.run(f"ALTER TABLE plain RENAME TO {database.ident(table)}")
    model = medtree_sql.fit(
        frame,
        target="payment",
        by="disease",
        features=[column],
        cv=0,
        min_samples_leaf=1,
        min_samples_split=2,
        max_depth=14,
    )
    return table, name, model
