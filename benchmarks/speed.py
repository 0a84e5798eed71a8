"""Time each feature beside its peer, in one run: python benchmarks/speed.py [ROW]...

Needs Linux, and the `torch`, `opencl` and `dev` extras. The row `check` needs transformers too.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import _checking
import _commands
import _recording
from _timing import Row, best_times

COMMANDS = "start", "cells", "catalog", "check", "growth", "record"
ARRAYS = "compare", "flatten", "select_numpy", "select_opencl", "select_cupy", "lstm"


def show(rows: Iterable[Row]) -> None:
    for row in rows:
        ours, peer = best_times(row)
        times = f"{ours * 1e3:,.3f} ms, {row.peer_name} {peer * 1e3:,.3f} ms"
        goal = f" (goal: {row.goal}x)" if row.goal else ""
        print(f"{row.work}: {times}: {peer / ours:.2f}x{goal}", flush=True)


def main(names: list[str]) -> None:
    if unknown := set(names) - {*COMMANDS, *ARRAYS}:
        sys.exit(f"no row {unknown.pop()}; choose from {', '.join(COMMANDS + ARRAYS)}")
    for name in (name for name in COMMANDS if name in names):
        with TemporaryDirectory() as folder:
            module = {"record": _recording, "check": _checking}.get(name, _commands)
            show(getattr(module, name)(Path(folder)) or ())
    import _arrays  # Only now: a child's peak memory starts from its parent's.

    for name in (name for name in ARRAYS if name in names):
        for size in _arrays.SMALL, _arrays.LARGE:
            show(getattr(_arrays, name)(size))


if __name__ == "__main__":
    main(sys.argv[1:] or [*COMMANDS, *ARRAYS])
