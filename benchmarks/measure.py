"""Making tables, and timing a piece of work in a process of its own."""

import multiprocessing
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb

from benchmarks.claims import NOT_PREDICTORS, write_claims


@dataclass
class Tables:
    folder: Path
    seed: int
    shrink: float
    only: list[str]

    def wants(self, job):
        return any(part in job for part in self.only)

    def path(self, rows, shape="narrow", missing=0.0, diseases=0):
        rows = max(int(rows / self.shrink), min(rows, 1000))
        path = self.folder / f"{shape}-{rows}-{missing}-{diseases}-{self.seed}.duckdb"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            write_claims(path.with_suffix(".part"), rows, shape, self.seed, missing, diseases).rename(path)
        return str(path)


def columns_of(path):
    """The predictors, and the column of diseases if there is one."""
    with duckdb.connect(path, read_only=True) as connection:
        names = connection.table("claims").columns
    return [name for name in names if name not in NOT_PREDICTORS], "disease" if "disease" in names else None


class Clock:
    """Times the block that it guards, and notes the peak memory so far, children's included."""

    def __enter__(self):
        self.started = time.perf_counter()
        return self

    def __exit__(self, *failure):
        import resource

        self.seconds = time.perf_counter() - self.started
        own = next(line for line in Path("/proc/self/status").read_text("ascii").splitlines() if "VmHWM" in line)
        self.megabytes = max(int(own.split()[1]), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) // 1024

    @property
    def figures(self):
        return {"seconds": self.seconds, "MB": self.megabytes}


def _serve(pipe, work, arguments):
    os.setpgrp()
    pipe.send(work(*arguments))


def isolated(work, *arguments, patience=None):
    """What `work` returns in a fresh process, or None if it is not done in time."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, work, arguments))
    process.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(patience) else os.killpg(process.pid, signal.SIGKILL)
    finally:
        process.join()
