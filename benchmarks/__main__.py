"""Time medtree-sql on synthetic claims. docs/speed.md explains the suites and holds the current figures."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import commands, race
from benchmarks.measure import Tables

SUITES = {"race": race.run, "commands": commands.run, "awkward": commands.awkward, "scale": commands.scale}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; default: race")
    parser.add_argument("--only", default="", help="run just the jobs whose name holds one of these, comma-separated")
    parser.add_argument("--peers", default="xgboost,lightgbm,sklearn,rpart,weka")
    parser.add_argument("--patience", type=float, default=600, help="seconds after which a peer is stopped")
    parser.add_argument("--repeat", type=int, default=1, help="runs of medtree and the fastest peer; the best counts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shrink", type=float, default=1, help="divide the rows of the large tables by this")
    parser.add_argument("--folder", type=Path, help="keep the tables here, and use them again")
    options = parser.parse_args()
    if unknown := set(options.suites) - SUITES.keys():
        parser.error(f"unknown suite {unknown.pop()}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, seed {options.seed}")
    with tempfile.TemporaryDirectory() as scratch:
        tables = Tables(options.folder or Path(scratch), options.seed, options.shrink, options.only.split(","))
        for suite in options.suites or ["race"]:
            SUITES[suite](tables, options)


if __name__ == "__main__":
    main()
