"""Turning a file's bytes into text."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

lazy from charset_normalizer import from_bytes

from medtree_sql import limits
from medtree_sql.errors import MedtreeError, UsageError

BLOCK = 1 << 18
# Words with a byte outside ASCII, since English all around them makes GBK pass for cp1252; or just a UTF-16 mark.
_TELLING = re.compile(rb"(?s)\A(\xff\xfe|\xfe\xff).*|([0-9A-Za-z]{0,20}[\x80-\xff][0-~\x80-\xff]*)")
_REMEDY = "Name its encoding with --encoding, such as gb18030 or big5, or save it as CSV UTF-8."


def blocks(path: Path) -> Iterator[bytes]:
    """The file in pieces that end at a line end."""
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            yield block + file.readline(limits.MAX_LINE_BYTES)


def encoding_of(path: Path, stated: str | None) -> str:
    """The codec's standard name."""
    if stated:
        try:
            "".encode(stated)
        except LookupError:
            raise UsageError(f"Unknown encoding {stated!r}. Give one such as utf-8, gb18030 or big5.") from None
        return codecs.lookup(stated).name
    # Only bytes outside ASCII tell encodings apart, and the first of them may come late.
    block = next((block for block in blocks(path) if not block.isascii()), None)
    if block is None:
        return "utf-8"
    sample = b" ".join(mark + word for mark, word in _TELLING.findall(block)[:2000])
    matches = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "gb18030", "cp1252"], threshold=math.inf)
    # Other text is hardly ever valid UTF-8, however odd a lone ¥ looks to the library.
    best = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if best is None:
        raise MedtreeError(f"{path.name} is not text in UTF-8, UTF-16, GB18030 or cp1252. {_REMEDY}")
    return codecs.lookup(best.encoding).name


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """With every line end as \\n, and no byte-order mark."""
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield file
    except UnicodeError:
        raise MedtreeError(f"{path.name} is not {encoding} text throughout. {_REMEDY}") from None
