"""Rendering the templates. Only text marked as `Sql` can reach a statement."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from numbers import Integral
from threading import Thread
from time import sleep
from typing import Any

import jinja2

lazy from medtree_sql.sql.dialect import Dialect


class Sql(str):
    """Text that is SQL already: written by us, or a name or value that a dialect has quoted."""

    __slots__ = ()


def joined(parts: Iterable[Sql], separator: str = ", ") -> Sql:
    return Sql(separator.join(parts))


def _only_sql(value: Any) -> Any:
    if isinstance(value, Sql | Integral) and not isinstance(value, bool):
        return value
    raise TypeError(f"a template was given {type(value).__name__}; quote names with ident and values with literal")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(str(files("medtree_sql.sql_templates"))),
        undefined=jinja2.StrictUndefined,
        finalize=_only_sql,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals["sql"] = Sql
    environment.filters["commas"] = joined
    return environment


@cache
def _template(name: str, engine: str) -> jinja2.Template:
    return _environment().select_template([f"engines/{engine}/{name}.sql.j2", f"{name}.sql.j2"])


@cache
def compile_ahead(folder: str) -> None:
    """On another core, while this thread waits for a database to open and give its first answers."""
    environment = _environment()

    def compile_all() -> None:
        for name in environment.list_templates(filter_func=lambda name: name.startswith(f"{folder}/")):
            environment.get_template(name)
            sleep(1e-4)  # or else the other thread waits 5 ms for its turn after each statement

    Thread(target=compile_all).start()


def render(template: str, dialect: Dialect, /, **values: Any) -> Sql:
    """Render sql_templates/<template>.sql.j2, or the engine's own version of it. The dialect is `d` there."""
    return Sql(_template(template, dialect.name).render(d=dialect, **values).strip())
