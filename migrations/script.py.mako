"""${message}

MariaDB and MySQL commit each DDL statement alone, so every step must be safe to repeat.
A revision must also work offline, for `--dry-run`. Add its number to `registry.schema.REVISIONS`.
"""

import sqlalchemy as sa
from alembic import op

revision = ${repr(up_revision)}
down_revision = ${repr(down_revision)}


def upgrade() -> None:
    ${upgrades if upgrades else "pass"}
