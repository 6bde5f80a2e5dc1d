"""Results go to stdout; notes and progress go to stderr."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click
import pandas as pd
lazy from rich import progress
lazy from rich.cells import cell_len
lazy from rich.console import Console

from medtree_sql.cli.flags import as_flags
from medtree_sql.config import Language
from medtree_sql.notes import left_out_notes, translated
from medtree_sql.output import spreadsheet_text
from medtree_sql.report.columns import printed_heading
from medtree_sql.training.progress import Progress, unwatched

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def say(text: str, *, err: bool = False) -> None:
    """Print text from the data without letting it steer the terminal."""
    click.echo(_CONTROL.sub(lambda found: repr(found[0])[1:-1], text), err=err)


def say_notes(notes: Iterable[str], language: Language = "en") -> None:
    for text in notes:
        say(("注意：" if language == "zh" else "Note: ") + as_flags(translated(text, language)), err=True)


def say_left_out(left_out: Mapping[str, int], language: Language = "en") -> None:
    say_notes(left_out_notes(left_out), language)


def print_table(frame: pd.DataFrame, format: str = "table", language: Language = "en") -> None:
    if format == "json":
        click.echo(json.dumps(_records(frame), ensure_ascii=False, indent=1, default=str))
    elif format == "csv":
        safe = frame.map(lambda cell: spreadsheet_text(cell) if isinstance(cell, str) else cell)
        click.echo(safe.rename(columns=spreadsheet_text).to_csv(index=False, lineterminator="\n"), nl=False)
    else:
        say(_laid_out(frame, language))


def print_tables(frames: Mapping[str, pd.DataFrame], format: str = "table", language: Language = "en") -> None:
    """Several titled tables. JSON keys them by title; CSV holds only the first."""
    if format == "json":
        click.echo(json.dumps({k: _records(v) for k, v in frames.items()}, ensure_ascii=False, indent=1, default=str))
    elif format == "csv":
        print_table(next(iter(frames.values())), format)
    else:
        say("\n\n".join(f"{title}\n{_laid_out(frame, language)}" for title, frame in frames.items() if len(frame)))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield unwatched
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Opening the source", total=1)
        yield lambda step, done: bar.update(task, description=step, completed=done)


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _laid_out(frame: pd.DataFrame, language: Language) -> str:
    """Aligned columns. The widest text column goes last, where its length pushes nothing aside."""
    columns = [
        ([printed_heading(str(name), language), *map(_spelt(cells), cells)], cells.dtype.kind in "iuf")
        for name, cells in frame.items()
    ]
    widths = [max(map(cell_len, cells)) for cells, _ in columns]
    order = list(range(len(columns)))
    if max(widths) > 40:
        order.append(order.pop(widths.index(max(widths))))
    lines = []
    for row in range(len(frame) + 1):
        padded = []
        for index in order:
            cell, is_number = columns[index][0][row], columns[index][1]
            gap = " " * (widths[index] - cell_len(cell))
            padded.append(gap + cell if is_number else cell + gap)
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def _spelt(column: pd.Series) -> Any:
    """One format for a whole column: two decimals for amounts, four for ratios, seven for scores near 1."""
    if column.dtype.kind == "b":
        return lambda cell: "" if pd.isna(cell) or not cell else "yes"
    pattern = "{}"
    if column.dtype.kind == "f":
        largest = column.abs().max()
        precise = column.name in ("score", "gain", "entropy", "node_entropy", "alpha")
        pattern = "{:,.2f}" if largest >= 100 else "{:.7f}" if precise else "{:.3g}" if 0 < largest < 1e-3 else "{:.4f}"
    return lambda cell: "" if pd.isna(cell) else pattern.format(cell).replace("\n", " ")
