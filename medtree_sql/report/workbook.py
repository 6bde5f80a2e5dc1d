"""The Excel workbook of a study."""

import math
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import xlsxwriter
from rich.cells import cell_len

from medtree_sql.config import Language
from medtree_sql.payments import tables
from medtree_sql.payments.words import disease_name, study_notes
from medtree_sql.report.columns import Kind, heading, is_blank, kind
from medtree_sql.report.summary import headline_figures, ledger_rows, screening_rows
from medtree_sql.report.words import definitions, origin_line, say
from medtree_sql.tree.forest import Forest
from medtree_sql.tree.rules import Wording

_NAVY, _PALE, _LINE = "#173F6B", "#EAF2FB", "#C5CFD9"
_NUMBER_FORMATS: dict[Kind, str] = {
    "text": "@",
    "id": "0",
    "count": "#,##0",
    "amount": "#,##0.00",
    "price": "#,##0.00",
    "percent": "0.0%",
    "ratio": "0.000",
    "p": '[<0.001]"< 0.001";0.000',
}
_SUMMARY_WIDTH = 110
_WIDTHS = {"rule": 52, "flags": 24, "reason": 44, "group_name": 22, "factor": 20, "level": 24, "feature": 24}
_STYLES: dict[str, dict[str, Any]] = {
    "rule": {"text_wrap": True},
    "flags": {"text_wrap": True, "font_color": "#A8431B", "align": "left", "indent": 1},
    "group_name": {"text_wrap": True},
    "leaf": {"align": "center"},
    "standard": {"bold": True, "bg_color": _PALE},
    "limit": {"bold": True, "bg_color": _PALE},
}
# The columns after the remarks are left off the printed page, to keep it legible.
_STANDARDS = (
    *("leaf", "rule", "n", "share", "standard", "limit", "cv", "weight", "n_over", "excess", "flags", "share_over"),
    *("mean", "median", "mean_within_limit", "p25", "p75", "sd", "mean_log", "sd_log"),
)
_CELL_LENGTH, _SHEET_ROWS, _ROW_HEIGHT = 32_767, 1_048_575, 409


def workbook(forest: Forest, language: Language, standards: list[dict[Any, Any]]) -> bytes:
    """`standards` are the rows of `standards_table`."""
    study, wording = tables.study_of(forest), Wording(forest, language)
    renamed = any(disease_name(wording, disease.group) != disease.group for disease in study.diseases)
    names = ["group", "group_name"] if forest.by and renamed else ["group_name"]
    diseases = tables.diseases_table(forest, language)
    importance = [
        {"group": tree.group, "group_name": disease_name(wording, tree.group), "feature": wording.column(name)}
        | {"importance": total / (max(totals.values()) or 1)}
        for tree in forest.trees
        for totals in [tree.importance()]
        for name, total in sorted(totals.items(), key=lambda item: -item[1])
    ]
    sheets = {
        "diseases": ([*names, *diseases.columns[2:]], diseases.to_dict("records")),
        "standards": ([*names, *_STANDARDS], standards),
        "exclusions": (
            ["reason", "rows", "amount"],
            ledger_rows(forest, tables.exclusions_table(forest, language), language),
        ),
        "factors": (
            [*names, "factor", "level", "n", "share", "money_share", "mean"],
            tables.factors_table(forest, language).to_dict("records"),
        ),
        "importance": ([*names, "feature", "importance"], importance),
        "screening": (["feature", "importance", "decision"], screening_rows(forest, language)),
    }
    file = BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}) as book:
        book.set_properties({"title": say("standards title", language)})
        _summary(book, forest, language)
        for title, (columns, rows) in sheets.items():
            if rows:
                _table(book, say(title, language), columns, rows, language)
    return file.getvalue()


def _summary(book: Any, forest: Forest, language: Language) -> None:
    sheet = _sheet(book, say("summary", language))
    sheet.set_column(0, 0, 24)
    sheet.set_column(1, 1, _SUMMARY_WIDTH)
    sheet.write_string(0, 0, say("standards title", language), book.add_format({"bold": 1, "size": 18, "color": _NAVY}))
    _write_text(sheet, 1, 0, origin_line(forest, language), book.add_format({"color": "#5D6B7A"}))
    name_style = book.add_format({"bold": True, "valign": "top"})
    text_style = book.add_format({"text_wrap": True, "valign": "top"})
    title_style = book.add_format({"bold": True, "color": "white", "bg_color": _NAVY})
    row = 3
    for name, column, value in headline_figures(forest, language):
        style = book.add_format({"num_format": _NUMBER_FORMATS[kind(column)], "align": "left"})
        sheet.write_string(row, 0, name, name_style)
        sheet.write_number(row, 1, value, style)
        row += 1
    notes = [(str(number), note) for number, note in enumerate(study_notes(forest, language), 1)]
    for title, lines in (("notes", notes), ("reading", definitions(forest, language))):
        if lines:
            sheet.write_row(row + 1, 0, (say(title, language), ""), title_style)
            row += 2
        for name, text in lines:
            sheet.write_string(row, 0, name, name_style)
            _write_text(sheet, row, 1, text, text_style)
            _fit_row(sheet, row, [(text, _SUMMARY_WIDTH)])
            row += 1


def _table(
    book: Any, title: str, columns: Sequence[str], rows: Sequence[Mapping[Any, Any]], language: Language
) -> None:
    sheet, rows = _sheet(book, title), rows[:_SHEET_ROWS]
    head = {"bold": True, "color": "white", "bg_color": _NAVY, "text_wrap": True, "valign": "top"}
    sheet.set_row(0, 46)
    # A line is ruled where a new disease or factor starts.
    blocks = [(row.get("group"), row.get("factor")) for row in rows]
    starts = [block != before for before, block in zip([None, *blocks], blocks, strict=False)]
    for index, name in enumerate(columns):
        is_text = kind(name) == "text"
        sheet.write_string(
            0,
            index,
            heading(name, language),
            book.add_format(head | {"align": "left" if is_text else "center" if name == "leaf" else "right"}),
        )
        sheet.set_column(
            index,
            index,
            _WIDTHS.get(name, 17 if name in ("excess", "amount") else 13 if kind(name) in ("amount", "price") else 11),
        )
        style = {"num_format": _NUMBER_FORMATS[kind(name)], "valign": "top"} | _STYLES.get(name, {})
        styles = book.add_format(style), book.add_format(style | {"top": 1, "top_color": _LINE})
        for line, (row, start) in enumerate(zip(rows, starts, strict=True), 1):
            value = row[name]
            if is_blank(value) or value == "":
                sheet.write_blank(line, index, None, styles[start])
            elif is_text:
                _write_text(sheet, line, index, value, styles[start])
            else:
                sheet.write_number(line, index, value, styles[start])
        if name in ("importance", "money_share"):
            scale = {"min_type": "num", "min_value": 0, "max_type": "num", "max_value": 1}
            sheet.conditional_format(
                1, index, len(rows), index, {"type": "data_bar", "bar_color": "#BCD7F2", "bar_solid": True, **scale}
            )
    wrapped = {name: _WIDTHS[name] for name in columns if "text_wrap" in _STYLES.get(name, {})}
    for line, row in enumerate(rows, 1):
        _fit_row(sheet, line, [(row[name], width) for name, width in wrapped.items()])
    sheet.freeze_panes(1, sum(name in ("group", "group_name", "leaf") for name in columns))
    sheet.repeat_rows(0)
    if "flags" in columns:
        sheet.print_area(0, 0, len(rows), columns.index("flags"))
    if "reason" in columns:
        total = {"type": "no_errors", "format": book.add_format({"bold": True, "bg_color": _PALE})}
        sheet.conditional_format(len(rows) - 1, 0, len(rows), len(columns) - 1, total)
    if "group_name" in columns:
        sheet.autofilter(0, 0, len(rows), len(columns) - 1)


def _fit_row(sheet: Any, row: int, texts: Sequence[tuple[str, int]]) -> None:
    """Make room for wrapped text of these column widths. Not every spreadsheet program does so itself."""
    lines = max((math.ceil(cell_len(text) / width) for text, width in texts), default=1)
    if lines > 1:
        sheet.set_row(row, min(15 * lines, _ROW_HEIGHT))


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for rich text's own XML, and pass it through unescaped.
        text += " "
    sheet.write_string(row, column, text if len(text) <= _CELL_LENGTH else text[: _CELL_LENGTH - 1] + "…", style)


def _sheet(book: Any, title: str) -> Any:
    sheet = book.add_worksheet(title)
    sheet.hide_gridlines(2)
    sheet.set_landscape()
    sheet.set_paper(9)  # A4
    sheet.set_margins(0.4, 0.4)
    sheet.fit_to_pages(1, 0)
    sheet.set_footer("&L&A&R&P / &N")
    return sheet
