"""The threads of a session: overlapping Python's work with the database's, and stopping all of it on a failure."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event, get_ident
from typing import Any, Self

_is_helper = ContextVar("is_helper", default=False)


class Threaded(ABC):
    can_store: bool
    tied_to_thread = False

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._worker = ThreadPoolExecutor(1, "medtree")
        self._helpers = ThreadPoolExecutor(2, "medtree-work")
        self._companions: dict[int, Self] = {}  # by thread
        self._abandoned = Event()
        self._unwatched = False  # statements run in the thread that sends them, and another watches for Ctrl-C

    def close(self) -> None:
        self._helpers.shutdown()
        self._worker.shutdown(wait=False)

    def overlapped[Result](
        self, work: Callable[[Self, int], Result], count: int, lasting: bool = False
    ) -> list[Result]:
        """work(session, 0), work(session, 1), ..., two at a time, so that neither Python nor the database sits idle.

        `lasting` work is long enough to repay setting the engine up for it.
        """
        if count < 2 or _is_helper.get() or self.tied_to_thread or not self.can_store:
            return [work(self, number) for number in range(count)]
        try:
            self._share_cores(lasting)
            with self._helped(work, count, lasting) as tasks:
                pass
        finally:
            self._share_cores(False)
        return [task.result() for task in tasks]

    @property
    def has_spare_hands(self) -> bool:
        """Whether another thread can send statements while this one does."""
        return self._has_companions and not _is_helper.get()

    def side_by_side[Result, Other](
        self, first: Callable[[Self], Result], second: Callable[[Self], Other]
    ) -> tuple[Result, Other]:
        """`first` may overlap steps of its own, and `second` fills the gaps that it leaves."""
        if not self.has_spare_hands:
            return first(self), second(self)
        with self._helped(lambda session, _: second(session), 1) as (task,):
            result = first(self)
        return result, task.result()

    @contextmanager
    def _helped[Result](
        self, work: Callable[[Self, int], Result], count: int, lasting: bool = False
    ) -> Iterator[list[Future[Result]]]:
        """Two other threads do the pieces of work. When the block ends they have finished, or been stopped."""
        failures: list[BaseException] = []

        def attempt(number: int) -> Result:
            _is_helper.set(True)
            try:
                if get_ident() not in self._companions:
                    self._companions[get_ident()] = self._companion()
                return work(self._companions[get_ident()], number)
            except BaseException as error:
                failures.append(error)
                raise

        tasks: list[Future[Result]] = []
        try:
            # The caller's context holds NumPy's error state.
            tasks += (self._helpers.submit(copy_context().run, attempt, number) for number in range(count))
            yield tasks
            # In short waits, since on Windows Ctrl-C cannot end a long one.
            while (running := [task for task in tasks if not task.done()]) and not failures:
                self._share_cores(lasting and len(running) > 1)
                wait(running, 0.1, FIRST_COMPLETED)
            if failures:
                raise failures[0]  # it may have caused the other thread's
        except BaseException:
            self._abandon(tasks)
            raise

    def watched[Result](self, work: Callable[[], Result], meanwhile: Callable[[], None]) -> Result:
        """Watch many statements as one, which spares each two hand-overs. This thread calls `meanwhile` often."""
        self._unwatched = True
        running = self._worker.submit(copy_context().run, work)
        try:
            while not wait([running], 0.1).done:
                meanwhile()
        except BaseException:
            self._abandon([running])
            raise
        finally:
            self._unwatched = False
        meanwhile()
        return running.result()

    @property
    def can_be_watched(self) -> bool:
        return self.has_spare_hands and not self._timeout

    def _abandon(self, tasks: Sequence[Future[Any]]) -> None:
        self._abandoned.set()
        running = [task for task in tasks if not task.cancel()]
        while wait(running, 0.02).not_done:
            sessions: list[Threaded] = [self, *list(self._companions.values())]
            for session in sessions:
                if session._unwatched:
                    session._cancel()
        self._abandoned.clear()

    @property
    def _has_companions(self) -> bool:
        return False

    def _share_cores(self, shared: bool) -> None:  # noqa: B027
        """Hear whether two threads are sending statements."""

    def _companion(self) -> Self:
        """A session for another thread that can read what this one has stored; by default this one, in turns."""
        return self

    @abstractmethod
    def _cancel(self) -> None:
        """Ask, from another thread, for the running statement to stop."""
