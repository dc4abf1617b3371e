"""`make bench`: run the measurements, and print them as a table."""

import argparse
import os
import resource
from pathlib import Path

from benchmarks.api import api_rows
from benchmarks.crowds import crowd_rows, growth_rows
from benchmarks.delivery import corpus_rows, folder_rows
from benchmarks.figures import table
from benchmarks.neighbours import neighbour_rows
from benchmarks.overload import overload_rows
from benchmarks.soak import soak_rows
from benchmarks.stack import Plan
from benchmarks.webhooks import webhook_rows

_USUAL = {
    "api": api_rows,
    "webhooks": webhook_rows,
    "folder": folder_rows,
    "corpus": corpus_rows,
    "crowd": crowd_rows,
}
_SLOW = {"overload": overload_rows, "neighbours": neighbour_rows, "growth": growth_rows, "soak": soak_rows}


def main() -> None:
    parts = _USUAL | _SLOW
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(parts)}. Default: {', '.join(_USUAL)}.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--size", type=float, default=1, help="Scales every count, for a quick look.")
    parser.add_argument("--soak-minutes", type=float, default=20)
    given = parser.parse_args()
    if unknown := set(given.parts) - parts.keys():
        parser.error(f"{', '.join(sorted(unknown))} is none of {', '.join(parts)}")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # each watcher holds a few
    corpus = Path(os.environ.get("FORESTAY_CORPUS") or "../shared/corpus").resolve()
    plan = Plan(given.rounds, given.size, corpus if corpus.is_dir() else None, given.soak_minutes)
    print(table([]))
    for part in given.parts or _USUAL:
        for row in parts[part](plan):
            print(table([row]).splitlines()[-1], flush=True)


main()
