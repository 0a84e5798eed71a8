"""One spawned worker process, as the parent sees it."""

import multiprocessing
import os
import re
import signal
import sys
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing.context import SpawnContext, SpawnProcess
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pebble import CONSTS, ProcessExpired, ProcessPool

from nncompat import locations
from nncompat.errors import UsageError, describe
from nncompat.locations import Location
from nncompat.results import Status
from nncompat.running import group, tasks
from nncompat.targets import Target

T = TypeVar("T")

STARTUP_TIMEOUT = 600.0  # Importing a framework and compiling kernels is not a cell's time.
# Workers are killed, so the helper process that cleans up after them has no cause to warn.
_QUIET_TRACKER = "ignore:resource_tracker"
_TUNABLES = "GLIBC_TUNABLES"
# Each case builds a model and frees it, and faulting that memory in anew would be half of a check.
# So glibc keeps what is freed, in huge pages, and caches no scraps that keep blocks from merging.
_ALLOCATOR = [
    f"glibc.malloc.{setting}"
    for setting in (
        "mmap_max=0",
        "trim_threshold=0x100000000",
        "hugetlb=1",
        "tcache_count=0",
        "mxfast=0",
    )
]
_DUMP = re.compile(r"^(?:Fatal Python error|Timeout \()", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.+)", line (\d+) in ', re.MULTILINE)

CONSTS.sleep_unit = 0.02  # Closing a worker, or noticing its death, waits for the pool's next look.


class Died(Exception):
    """The worker crashed or hung. It cannot be used again."""

    def __init__(self, status: Status, message: str, at: Location | None) -> None:
        super().__init__(message)
        self.status, self.message, self.at = status, message, at


class Interrupted(Exception):
    """The run was told to stop."""


class _Process(SpawnProcess):
    """Starts without running the caller's script again, which has no part in a worker's tasks."""

    _starting = threading.Lock()

    def start(self) -> None:
        with self._starting:
            script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
            own = os.environ.get(_TUNABLES)
            os.environ[_TUNABLES] = own or ":".join(_ALLOCATOR)
            try:
                super().start()
            finally:
                sys.modules["__main__"] = script
                if own is None:
                    del os.environ[_TUNABLES]


class _Context(SpawnContext):
    Process = _Process


def _is_done(future: Future[Any]) -> bool:
    with suppress(TimeoutError):
        future.exception(timeout=0.1)
    return future.done()


class Worker:
    """Serves one target and one of the user's modules: what is imported cannot be undone."""

    def __init__(self, logs: Path, stop: threading.Event) -> None:
        self.home: str | None = None
        self.target: Target | None = None
        self._log, self._stop = logs / f"{uuid.uuid4().hex}.log", stop
        self._pid: int | None = None
        if _QUIET_TRACKER not in sys.warnoptions:
            sys.warnoptions.append(_QUIET_TRACKER)
        context: Any = _Context()
        try:
            self._log.touch()
            self._group = group.Group()
            self._pool = ProcessPool(
                max_workers=1, context=context, initializer=group.join, initargs=[self._group.id]
            )
        except OSError as error:
            raise UsageError(f"cannot start a worker: {error}") from error

    def call(self, timeout: float, function: Callable[..., T], *args: Any) -> T:
        if self._pid is None:
            self._pid = self._await(STARTUP_TIMEOUT, tasks.prepare, self._log)
        result: T = self._await(timeout, tasks.watched, timeout, function, *args)
        return result

    def _await(self, timeout: float, function: Callable[..., Any], *args: Any) -> Any:
        logged = self._log.stat().st_size
        future = self._pool.schedule(function, args, timeout=timeout)
        vanished = 0
        while not _is_done(future):
            if self._stop.is_set():
                raise Interrupted
            # The pool reports every death but an exit with code 0, given a moment.
            if self._pid and self._pid not in {p.pid for p in multiprocessing.active_children()}:
                vanished += 1
                if vanished > 5:
                    raise self._died(Status.CRASH, "the process exits with code 0", logged)
        match error := future.exception():
            case None:
                return future.result()
            case UsageError():
                raise error
            case TimeoutError():
                raise self._died(Status.TIMEOUT, f"it is not done after {timeout:g} s", logged)
            case ProcessExpired(exitcode=code) if code < 0:
                cause = f"the process is killed by signal {-code} ({signal.strsignal(-code)})"
            case ProcessExpired(exitcode=code):
                cause = f"the process exits with code {code}"
            case _:
                cause = f"the worker is stopped by {describe(error)}"
        raise self._died(Status.CRASH, cause, logged)

    def _died(self, status: Status, message: str, logged: int) -> Died:
        with self._log.open("rb") as log:
            log.seek(max(logged, self._log.stat().st_size - (1 << 16)))
            output = log.read().decode(errors="replace")
        # A dump lists the main thread last, and each stack innermost first.
        stack = output.rpartition("(most recent call first)")[2]
        frames = (Location(file, int(line)) for file, line in _FRAME.findall(stack))
        said = _DUMP.split(output)[0]
        if last_words := said.strip().splitlines()[-1:]:
            message += f", after printing {last_words[0][-300:]!r}"
        return Died(status, message, locations.innermost(frames))

    def close(self) -> None:
        try:
            self._pool.stop()  # type: ignore[no-untyped-call]
            self._pool.join()
        finally:
            self._group.kill()
