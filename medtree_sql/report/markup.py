"""HTML in which all text from the data stays text."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import jinja2
from markupsafe import Markup, escape

from medtree_sql.config import Language
from medtree_sql.report.columns import heading, kind, spelt
from medtree_sql.report.words import say

_CLASSES = {"rule": "rule", "standard": "key", "limit": "key", "flags": "flags", "leaf": "id"}


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("medtree_sql.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def fill(template: str, language: Language, **values: Any) -> Markup:
    words = {"say": partial(say, language=language), "heading": partial(heading, language=language), "spelt": spelt}
    return Markup(_environment().get_template(f"{template}.html.j2").render(language=language, **words, **values))


def table(names: Sequence[str], rows: Iterable[Mapping[str, Any]], language: Language) -> Markup:
    """These columns of the rows, each under its heading and in its own format."""
    classes = [_CLASSES.get(name, "text" if kind(name) == "text" else "") for name in names]
    marks = [f' class="{style}"' if style else "" for style in classes]
    head = "".join(f"<th{mark}>{escape(heading(name, language))}" for name, mark in zip(names, marks, strict=True))
    body = "".join(
        "<tr>" + "".join(f"<td{mark}>{escape(spelt(name, row[name]))}" for name, mark in zip(names, marks, strict=True))
        for row in rows
    )
    return Markup(f'<div class="scroll"><table><thead><tr>{head}<tbody>{body}</table></div>')


def bar(share: float) -> Markup:
    """A share of 0 to 1, drawn and written."""
    return Markup(f'<span class="bar"><i style="width:{100 * share:.0f}%"></i></span>{share:.1%}')
