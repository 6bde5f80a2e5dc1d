"""HTML in which all text from the data stays text."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import jinja2
from markupsafe import Markup, escape

from medtree_sql.config import Language
from medtree_sql.report.columns import BLANK, heading, is_blank, kind, speller, spelt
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


def table(names: Sequence[str], rows: Iterable[Mapping[str, Any]], language: Language, above: str = "") -> Markup:
    """These columns of the rows, each under its heading and in its own format. `above` gets a line to itself."""
    names = [name for name in names if name != above]
    classes = [_CLASSES.get(name, "text" if kind(name) == "text" else "") for name in names]
    marks = [f' class="{style}"' if style else "" for style in classes]
    head = "".join(f"<th{mark}>{escape(heading(name, language))}" for name, mark in zip(names, marks, strict=True))
    records = list(rows)
    columns = [_cells(f"<td{mark}>", name, records) for name, mark in zip(names, marks, strict=True)]
    if above:
        lines = _cells(f'<td class="{above} above" colspan="{len(names) - 1}">', above, records)
        firsts = (cell.replace("<td", '<td rowspan="2"', 1) for cell in columns[0])
        columns[0] = [f"{first}{line}<tr>" for first, line in zip(firsts, lines, strict=True)]
    body = "".join("<tr>" + "".join(cells) for cells in zip(*columns, strict=True))
    return Markup(f'<div class="scroll"><table><thead><tr>{head}<tbody>{body}</table></div>')


def _cells(tag: str, name: str, rows: Sequence[Mapping[str, Any]]) -> list[str]:
    spell, values = speller(name), (row[name] for row in rows)
    return [tag + (str(escape(v)) if isinstance(v, str) else BLANK if is_blank(v) else spell(v)) for v in values]


def bar(share: float) -> Markup:
    """A share of 0 to 1, drawn and written."""
    return Markup(f'<span class="bar"><i style="width:{100 * share:.0f}%"></i></span>{share:.1%}')
