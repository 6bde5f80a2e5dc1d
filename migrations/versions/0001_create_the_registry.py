"""Create the registry.

MariaDB and MySQL commit each DDL statement alone, so every step is safe to repeat.
There are no foreign keys, which DuckDB cannot maintain, and no downgrade, which would erase the history.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

NAME = sa.String(200)
WORD = sa.String(64)
TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql", "mariadb")
MOMENT = sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql", "mariadb")


def upgrade() -> None:
    _create(
        "medtree_models",
        {"name": NAME, "version": sa.Integer},
        created_at=MOMENT,
        created_by=NAME,
        kind=WORD,
        algorithm=WORD,
        target=TEXT,
        group_column=TEXT,
        source=TEXT,
        source_table=TEXT,
        options=TEXT,
        rows_used=sa.BigInteger,
        rows_left_out=sa.BigInteger,
        n_trees=sa.Integer,
        n_groups=sa.Integer,
        metrics=TEXT,
        digest=WORD,
    )
    _create("medtree_model_parts", {"name": NAME, "version": sa.Integer, "part": sa.Integer}, body=TEXT)
    _create(
        "medtree_groups",
        {"name": NAME, "version": sa.Integer, "tree": sa.Integer, "leaf": sa.Integer},
        group_value=TEXT,
        rule=TEXT,
        n=sa.BigInteger,
        prediction=sa.Double,
        predicted_class=TEXT,
        probability=sa.Double,
        standard=sa.Double,
        upper_limit=sa.Double,
        weight=sa.Double,
    )
    _create(
        "medtree_publications",
        {"name": NAME, "number": sa.Integer},
        version=sa.Integer,
        action=WORD,
        state=WORD,
        published_at=MOMENT,
        published_by=NAME,
        engine=WORD,
        source_table=TEXT,
        view_columns=TEXT,
        mark=WORD,
    )
    _create(
        "medtree_runs",
        {"id": WORD},
        name=NAME,
        kind=WORD,
        started_at=MOMENT,
        finished_at=MOMENT,
        outcome=WORD,
        version=sa.Integer,
        rows_scored=sa.BigInteger,
        message=TEXT,
        figures=TEXT,
    )
    _create("medtree_scored_tables", {"scored_table": NAME}, name=NAME, source_table=TEXT, key_columns=TEXT)


def _create(table: str, key: dict[str, Any], **others: Any) -> None:
    dialect = op.get_context().dialect
    # Names and codes that differ only in case or padding must stay apart.
    collation = "utf8mb4_nopad_bin" if getattr(dialect, "is_mariadb", False) else "utf8mb4_0900_bin"
    settings: dict[str, Any] = {f"{dialect.name}_engine": "InnoDB", f"{dialect.name}_collate": collation}
    op.create_table(
        table,
        *(sa.Column(name, type, primary_key=True, autoincrement=False) for name, type in key.items()),
        *(sa.Column(name, type) for name, type in others.items()),
        if_not_exists=True,
        **(settings if dialect.name in ("mysql", "mariadb") else {}),
    )
