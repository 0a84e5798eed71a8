"""A worker process's own side: it answers its parent's calls, one at a time."""

import faulthandler
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from multiprocessing import util
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from nncompat.errors import UsageError, describe
from nncompat.running import group

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_dump_due = 0.0


class Stopped(NamedTuple):
    """The answer to a call that raised. The exception itself may not survive pickling."""

    by: str


def listen(parent: Connection, log: Path, group_id: int | None) -> None:
    """All output goes to `log`, where a crash also leaves its stack."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides when to stop.
    group.join(group_id)
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    # OpenMP's idle threads spin, which makes two workers on two cores ten times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    faulthandler.enable(all_threads=False)
    sys.argv[1:] = []  # A model's module may parse the command line, which is not meant for it.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=parent.close)  # Only this process may answer.
    try:
        while True:
            parent.send_bytes(_answer(parent.recv_bytes()))
    except EOFError:
        util._exit_function()  # type: ignore[attr-defined]  # Multiprocessing's own tidying.
    finally:
        os._exit(1)  # Tearing a framework down is slow, and a thread may hold it up for good.


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _answer(call: bytes) -> bytes:
    answer: Any
    try:
        timeout, function, args = pickle.loads(call)  # The bytes are our own.
        _dump_stack_before(timeout)
        return pickle.dumps(function(*args))
    except UsageError as error:
        answer = UsageError(str(error))
    except BaseException as error:
        answer = Stopped(describe(error))
    return pickle.dumps(answer)


def _dump_stack_before(timeout: float) -> None:
    global _dump_due
    delay = max(timeout * 0.9, timeout - 0.5)
    if abs(time.monotonic() + delay - _dump_due) > 0.05:  # Setting it starts a thread.
        faulthandler.dump_traceback_later(delay)
        _dump_due = time.monotonic() + delay
