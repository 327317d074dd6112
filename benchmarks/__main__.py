"""python -m benchmarks [ROW ...] [--pairs N] [--large N]"""

import argparse
import os
import platform

from benchmarks import console, reading, rows
from benchmarks.stage import new_stage

# These share one large sync, and run in this order.
_AFTER_LARGE = {
    "large": rows.stored_size,
    "commit": rows.one_line_commit,
    "poll": rows.idle_polls,
    "console": console.pages,
    "restart": rows.restart,
}
# These start from nothing, at the size that the named option gives.
_ON_THEIR_OWN = {
    "sync": (rows.sync, "pairs"),
    "replay": (rows.replayed_writes, "pairs"),
    "diff": (rows.diff, "pairs"),
    "validate": (reading.validate, "large"),
    "limit": (reading.over_the_limit, "large"),
    "sources": (reading.idle_sources, "large"),
    "async": (rows.asynchronous, "pairs"),
    "secrets": (rows.unrelated_secrets, "large"),
    "pods": (rows.unrelated_pods, "large"),
    "fairness": (rows.fairness, "pairs"),
}


def main():
    known = [*_ON_THEIR_OWN, *_AFTER_LARGE]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"{', '.join(known)}; by default all"
    )
    parser.add_argument("--pairs", type=int, default=1000, help="the size of the smaller rows")
    parser.add_argument("--large", type=int, default=10_000, help="the size of the larger rows")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(known):
        parser.error(f"there is no row {min(unknown)!r}: choose from {', '.join(known)}")
    if min(options.pairs, options.large) < 10:
        parser.error("a size must be at least 10")
    chosen = options.rows or known

    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name, (row, size) in _ON_THEIR_OWN.items():
        if name in chosen:
            _show(name, getattr(options, size), row(getattr(options, size)))
    if sharing := [name for name in _AFTER_LARGE if name in chosen]:
        with new_stage(options.large) as stage:
            _show("large sync", options.large, rows.large_sync(stage, options.large, options.pairs))
            for name in sharing:
                _show(name, options.large, _AFTER_LARGE[name](stage))


def _show(name, size, figures):
    print(f"\n{name}, at {size:,} (load average before: {os.getloadavg()[0]:.1f})", flush=True)
    for figure, value in figures:
        print(f"  {figure:<46}{value}", flush=True)


main()
