"""How long work reports on itself."""

from collections.abc import Callable

# Called with what is being done, and the share of the whole that is finished.
Progress = Callable[[str, float], None]


def unwatched(step: str, done: float) -> None:
    """The default: nobody is told."""
