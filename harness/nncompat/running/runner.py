"""Spreads a plan over workers, and keeps each cell as it finishes."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from nncompat import planning
from nncompat.cells import Session, run_cell
from nncompat.errors import UsageError
from nncompat.execution import Execution
from nncompat.keys import CellKey
from nncompat.planning import Plan
from nncompat.results import Cell, Status, TargetInfo
from nncompat.running import tasks
from nncompat.running.worker import STARTUP_TIMEOUT, Died, Interrupted, Worker
from nncompat.settings import CORES
from nncompat.subjects import PythonModel, entries_of
from nncompat.targets import SIMULATED, Target

T = TypeVar("T")


@dataclass
class _Job:
    """Work for one worker: the cells of one subject on one target, or a MODEL to look into."""

    home: str | None
    target: Target | None = None
    keys: list[CellKey] = field(default_factory=list)
    model: PythonModel | None = None
    is_warm_up: bool = False  # It only opens the target, for cells that are not yet known.

    def suits(self, worker: Worker | None) -> bool:
        if worker is None or worker.home != self.home:
            return False
        if worker.target is None:
            return not (self.target and self.target.is_simulated)
        return worker.target == self.target


class Runner:
    def __init__(self, plan: Plan, workers: int, timeout: float) -> None:
        self.plan, self.workers, self.timeout = plan, workers, timeout
        self.done: dict[CellKey, Cell] = {}
        self.targets: dict[Target, TargetInfo] = {}
        self.usage_errors: list[str] = []
        self.on_cell: Callable[[Cell], None] = lambda cell: None
        self.stop = threading.Event()
        self._jobs: list[_Job] = []
        self._changed = threading.Condition()
        self._discovering = 0
        self.busy: set[int] = set()  # The lanes that are running cells.

    @property
    def cores_each(self) -> int:
        """Two threads that take turns on a core spend a third more than one thread would."""
        return max(1, CORES // max(1, len(self.busy)))

    def add_cells(self, keys: Sequence[CellKey]) -> None:
        jobs: dict[object, _Job] = {}
        for key in keys:
            job = _Job(key.subject.home if key.subject else None, key.target)
            jobs.setdefault((key.target, key.subject or key.case_id), job).keys.append(key)
        self._jobs += jobs.values()

    def add_model(self, model: PythonModel) -> None:
        self._jobs.append(_Job(model.home, model=model))
        self._discovering += 1

    def add_target(self, target: Target) -> None:
        """Open a target even though no cell runs on it."""
        self._jobs.append(_Job(None, target))

    def run(self) -> None:
        """Return when all is done, or soon after `stop` is set. No worker outlives it."""
        try:
            scratch = TemporaryDirectory(prefix="nncompat-")
        except OSError as error:
            raise UsageError(f"cannot make a folder for the workers' output: {error}") from error
        if self._discovering == 1 < self.workers and SIMULATED in self.plan.targets:
            # The worker that looks into the model cannot serve this target, so a second one starts.
            home = next(job.home for job in self._jobs if job.model)
            self._jobs.insert(1, _Job(home, SIMULATED, is_warm_up=True))
        with scratch as logs, ThreadPoolExecutor(self.workers) as pool:
            lanes = [pool.submit(_Lane(self, Path(logs)).serve) for _ in range(self.workers)]
            try:
                for lane in wait(lanes, return_when=FIRST_EXCEPTION).done:
                    lane.result()
            except BaseException:
                self.stop.set()
                raise

    def next_job(self, worker: Worker | None) -> _Job | None:
        """The first job that needs no new worker, or else the first of all."""
        with self._changed:
            while not self._jobs and self._discovering and not self.stop.is_set():
                self._changed.wait(0.1)
            if not self._jobs or self.stop.is_set():
                return None
            position = next((i for i, job in enumerate(self._jobs) if job.suits(worker)), 0)
            return self._jobs.pop(position)

    def discovered(
        self, found: list[tuple[PythonModel, str]], worker: Worker | None
    ) -> _Job | None:
        """Queue the models' cells, keeping back a job for the worker that has imported them."""
        with self._changed:
            for subject, framework in found:
                self.add_cells(self.plan.add_model(subject, framework))
            self._discovering -= 1
            self._changed.notify_all()
            return self.next_job(worker)


class _Lane(Session):
    """A session that runs cases in a worker, and replaces the worker when it must."""

    def __init__(self, runner: Runner, logs: Path) -> None:
        super().__init__(runner.plan.waivers, runner.done, runner.targets)
        self.runner, self.logs = runner, logs
        self.worker: Worker | None = None
        self.job = _Job(None)

    def serve(self) -> None:
        runner = self.runner
        try:
            job = runner.next_job(None)
            while job:
                self.job = job
                if not job.suits(self.worker):
                    self._inspect_before_retiring()
                    self._retire()
                if job.model:
                    job = runner.discovered(self._discover(job.model), self.worker)
                    continue
                if job.target:
                    (self.inspect if job.is_warm_up else self.target_info)(job.target)
                runner.busy.add(id(self))
                for key in job.keys:
                    runner.on_cell(run_cell(key, self))
                runner.busy.remove(id(self))
                job = runner.next_job(self.worker)
        except Interrupted:
            pass
        finally:
            self._retire()

    def _inspect_before_retiring(self) -> None:
        """This worker has imported the framework. If the target is unavailable, no other need."""
        old, new = self.worker and self.worker.target, self.job.target
        if (
            old
            and new
            and old.framework == new.framework == "torch"
            and SIMULATED not in (old, new)
        ):
            self.target_info(new)

    def _retire(self) -> None:
        if self.worker:
            self.worker.close()
            self.worker = None

    def _call(self, timeout: float, function: Callable[..., T], *args: Any) -> T:
        if self.runner.stop.is_set():
            raise Interrupted
        if self.worker is None:
            self.worker = Worker(self.logs, self.runner.stop)
            self.worker.home = self.job.home
        try:
            return self.worker.call(timeout, function, *args)
        except Died:
            self._retire()
            if self.runner.stop.is_set():  # The signal that stops the run may have hit it too.
                raise Interrupted from None
            raise

    def _discover(self, model: PythonModel) -> list[tuple[PythonModel, str]]:
        # The first import pulls in a framework, which may take longer than a short --timeout.
        timeout = max(self.runner.timeout, 30)
        try:
            simulates = SIMULATED in self.runner.plan.targets
            if simulates and not self._call(timeout, tasks.imports, model):
                self._retire()  # It may be a module that needs a GPU.
                self.inspect(SIMULATED)
            entries = self._call(timeout, entries_of, model)
        except UsageError as error:
            self.runner.usage_errors.append(str(error))
            return []
        except Died:
            return [(model, planning.likeliest_framework())]
        found = []
        for entry in entries:
            try:
                found.append((entry, self._call(timeout, planning.framework_of, entry)))
            except Died:
                found.append((entry, planning.likeliest_framework()))
        return found

    def inspect(self, target: Target) -> TargetInfo:
        try:
            info = self._call(STARTUP_TIMEOUT, tasks.serve, target)
        except Died as death:
            remedy = "Update or reinstall the device's driver, or choose another device."
            return TargetInfo(available=False, reason=f"on opening it, {death}", remedy=remedy)
        if self.worker:
            self.worker.target = self.job.target or target
        return info

    def execute(self, key: CellKey) -> Execution:
        # A new worker opens the target first, so that the time this takes is not the cell's.
        is_open = self.worker and self.worker.target
        if not is_open and not (info := self.inspect(key.target)).available:
            self._retire()
            return Execution(
                key.died(Status.CRASH, f"the target stopped working: {info.reason}", None)
            )
        try:
            execution = self._call(self.runner.timeout, tasks.run, key, self.runner.cores_each)
        except Died as death:
            return Execution(key.died(death.status, death.message, death.at))
        if not execution.healthy:
            self._retire()
        return execution
