"""What a worker process does. Users' code runs here and nowhere else."""

import faulthandler
import gc
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nncompat.errors import UsageError
from nncompat.execution import Execution, execute
from nncompat.keys import CellKey
from nncompat.results import TargetInfo
from nncompat.subjects import PythonModel, Subject
from nncompat.targets import Target, inspect_target, open_target

_subjects: dict[Subject, Subject] = {}  # Kept alive, and so is what trials learn about them.
_dump_due = 0.0
_modules_frozen = 0
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def prepare(log: Path) -> int:
    """Send all output to `log`, where a crash also leaves its stack. Returns the process id."""
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    # OpenMP's idle threads spin, which makes two workers on two cores ten times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    faulthandler.enable(all_threads=False)
    sys.argv[1:] = []  # A model's module may parse the command line, which is not meant for it.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return os.getpid()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def watched(timeout: float, function: Callable[..., Any], *args: Any) -> Any:
    """Call `function`, leaving a stack in the log just before the timeout ends this process."""
    global _dump_due
    delay = max(timeout * 0.9, timeout - 0.5)
    if abs(time.monotonic() + delay - _dump_due) > 0.05:  # Setting it starts a thread.
        faulthandler.dump_traceback_later(delay)
        _dump_due = time.monotonic() + delay
    return function(*args)


def serve(target: Target) -> TargetInfo:
    info = inspect_target(target)
    if info.available:
        open_target(target).take_process()
    return info


def imports(model: PythonModel) -> bool:
    try:
        model.factory()
    except UsageError:
        raise
    except (Exception, SystemExit):
        return False
    return True


def _collect_garbage() -> None:
    """Free a cell's models. What has been imported is set aside: one look at it takes 0.25 s."""
    global _modules_frozen
    gc.collect()
    if len(sys.modules) != _modules_frozen:
        _modules_frozen = len(sys.modules)
        gc.freeze()


def run(key: CellKey, cores: int) -> Execution:
    open_target(key.target).limit_threads(cores)
    if key.subject is not None:
        key = key._replace(subject=_subjects.setdefault(key.subject, key.subject))
    execution = execute(key)
    if execution.error is not None:  # A user's exception may not survive pickling.
        execution = execution._replace(error=None)
    if key.subject is not None:
        _collect_garbage()
    return execution
