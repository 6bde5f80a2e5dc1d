"""Synthetic tables, and ways to open them, for the contract tests."""

from medtree_sql.columns import ColumnHints
from medtree_sql.config import SourceOptions
from medtree_sql.db.source import open_source

LEVELS = ["Crohn's", "Crohns", "A\\B", "ward :east", "copay 20%", "${x}", "内科", "Mg", "mg", "mg "]
LEVELS += ["𠮷", "𡃁", "mǵ", '"{a,b}"', "-- {{ x }} /*", "a\nb", "NULL", "?", "%s", "a\\"]


def opened(source, table=None, **options):
    return open_source(source, table, SourceOptions.build(options), ColumnHints())
