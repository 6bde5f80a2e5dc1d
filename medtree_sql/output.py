"""Writing a file so that a failure never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from medtree_sql.errors import MedtreeError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path beside `path`, which takes its place only if the block ends well."""
    final = Path(path)
    draft = final.parent / f".{uuid4().hex[:12]}{final.suffix}"
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise MedtreeError(
            f"Cannot write {final}: {error.strerror or error}. Check the folder, its free space, "
            "and that no other program has the file open."
        ) from None


def write_text(path: str | os.PathLike[str], text: str, encoding: str = "utf-8") -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding=encoding, newline="")


def spreadsheet_text(text: str) -> str:
    """Text for a CSV cell, with an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def refuse_overwriting(source: object, output: str | os.PathLike[str] | None) -> None:
    """An output must never take the place of the data it was made from."""
    if output and isinstance(source, str | os.PathLike) and os.path.realpath(source) == os.path.realpath(output):
        raise MedtreeError(f"The output {output} is also an input, and would be lost. Choose another name.")
