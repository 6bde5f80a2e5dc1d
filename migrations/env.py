"""Alembic's entry point. `medtree_sql.registry.schema` supplies the connection, and holds the lock and transaction."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
