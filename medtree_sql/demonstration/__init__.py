"""A synthetic warehouse, and the payment study run on it."""

from medtree_sql.demonstration.running import demo

__all__ = ["demo"]
