"""Making very many objects and arrays quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Nodes and cells form no cycles, yet searching them for some takes longer than making them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def keep_freed_arrays() -> None:
    """Stop the C library from handing back, and then asking again for, the memory of each short-lived array.

    It keeps up to twice the largest block that it has seen freed, if that was under 32 MB. This one is never touched.
    """
    bytes(31 << 20)
