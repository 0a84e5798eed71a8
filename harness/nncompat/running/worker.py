"""One spawned worker process, as the parent sees it."""

import os
import re
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable
from multiprocessing import Pipe
from multiprocessing.context import SpawnProcess
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

from nncompat import locations
from nncompat.errors import UsageError
from nncompat.locations import Location
from nncompat.results import Status
from nncompat.running import group, listener
from nncompat.targets import Target

T = TypeVar("T")

STARTUP_TIMEOUT = 600.0  # Importing a framework and compiling kernels is not a cell's time.
_GLANCE = 0.02  # Seconds between looks at the clock, and at whether the run is to stop.
_GRACE = 2.0  # Seconds for a worker to finish exiting.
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


class Worker:
    """Serves one target and one of the user's modules: what is imported cannot be undone."""

    def __init__(self, logs: Path, stop: threading.Event) -> None:
        self.home: str | None = None
        self.target: Target | None = None
        self._log, self._stop = logs / f"{uuid.uuid4().hex}.log", stop
        self._is_idle = True
        if _QUIET_TRACKER not in sys.warnoptions:
            sys.warnoptions.append(_QUIET_TRACKER)
        try:
            self._log.touch()
            self._group = group.Group()
            self._pipe, theirs = Pipe()
            with theirs:
                args = theirs, self._log, self._group.id
                self._process = _Process(target=listener.listen, args=args)
                self._process.start()
        except OSError as error:
            raise UsageError(f"cannot start a worker: {error}") from error

    def call(self, timeout: float, function: Callable[..., T], *args: Any) -> T:
        logged, self._is_idle = self._log.stat().st_size, False
        try:
            self._pipe.send((timeout, function, args))
            answer = self._answer_within(timeout)
        except TimeoutError:
            message = f"it is not done after {timeout:g} s"
            raise self._died(Status.TIMEOUT, message, logged) from None
        except (EOFError, OSError):
            raise self._died(Status.CRASH, self._ending(), logged) from None
        self._is_idle = True
        if isinstance(answer, UsageError):
            raise answer
        if isinstance(answer, listener.Stopped):
            raise self._died(Status.CRASH, f"the worker is stopped by {answer.by}", logged)
        return cast(T, answer)

    def _answer_within(self, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        while not self._pipe.poll(_GLANCE):
            if self._stop.is_set():
                raise Interrupted
            if not (self._process.is_alive() or self._pipe.poll()):
                raise EOFError  # A child of its own holds the pipe open.
            if time.monotonic() > deadline:
                raise TimeoutError
        return self._pipe.recv()

    def _exit_code(self) -> int | None:
        """None if it will not end. A timed `join` trusts a pipe that users' code may close."""
        deadline = time.monotonic() + _GRACE
        while self._process.is_alive() and time.monotonic() < deadline:
            time.sleep(0.002)
        return self._process.exitcode

    def _ending(self) -> str:
        match self._exit_code():
            case None:
                return "the process closes its pipe to nncompat"
            case code if code < 0:
                return f"the process is killed by signal {-code} ({signal.strsignal(-code)})"
            case code:
                return f"the process exits with code {code}"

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
        self._pipe.close()
        if self._is_idle:
            self._exit_code()  # It removes its temporary files first.
        self._process.kill()
        self._group.kill()
        self._process.join()
