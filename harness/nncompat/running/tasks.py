"""What a worker process does. Users' code runs here and nowhere else."""

import faulthandler
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nncompat import planning
from nncompat.cells import CellKey, Session, run_cell
from nncompat.errors import UsageError
from nncompat.results import Cell
from nncompat.settings import Waiver
from nncompat.subjects import PythonModel

_session = Session()


def prepare(log: Path, waivers: Sequence[Waiver]) -> int:
    """Send all output to `log`, where a crash also leaves its stack. Returns the process id."""
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    faulthandler.enable(all_threads=False)
    sys.argv[1:] = []  # A model's module may parse the command line, which is not meant for it.
    _session.waivers = waivers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return os.getpid()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def watched(timeout: float, function: Callable[..., Any], *args: Any) -> Any:
    """Call `function`, leaving a stack in the log just before the timeout ends this process."""
    faulthandler.dump_traceback_later(max(timeout * 0.9, timeout - 0.5))
    try:
        return function(*args)
    finally:
        faulthandler.cancel_dump_traceback_later()


def run(key: CellKey, earlier: dict[CellKey, Cell]) -> tuple[Cell, bool]:
    """The cell, and whether this worker can go on.

    `earlier` has the cells that this one depends on, which may have killed another worker.
    """
    _session.done.update(earlier)
    return run_cell(key, _session), _session.healthy


def list_entries(model: PythonModel) -> tuple[list[PythonModel], str]:
    """The subjects that a MODEL stands for, and the framework that its module imports."""
    try:
        entries = model.entries()
    except UsageError:
        raise
    except (Exception, SystemExit):
        entries = [model]  # Its cells will report why it cannot be imported.
    return entries, planning.likeliest_framework()
