"""Replaying a recording on each target, in workers that a crash or a hang cannot take it from."""

import shlex
import tempfile
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from nncompat import locations, planning
from nncompat.errors import UsageError
from nncompat.migration import call_cells, coverage, model_cases
from nncompat.migration.model_cases import ModelVerdict
from nncompat.migration.recording import Recording
from nncompat.migration.verdicts import Problem, Verdict
from nncompat.migration.workers import Workers
from nncompat.results import Cell, Finding, Results, Status, TargetInfo
from nncompat.running.worker import Died, Interrupted
from nncompat.settings import apply_waivers, load_settings
from nncompat.subjects import PythonModel, parse_model
from nncompat.targets import Target, choose_targets

_FOR_A_GPU = "torch:cuda", "torch:cuda-sim"
_CALLS = "nncompat.migration.calls"
_COMPILERS = ("compile", "export")


class Replay:
    def __init__(
        self, path: Path, model: str | None, patterns: Sequence[str], timeout: float | None
    ) -> None:
        self._settings = load_settings()[0]
        self._timeout = self._settings.timeout if timeout is None else timeout
        if not 0 < self._timeout < 1e6:
            raise UsageError(f"--timeout cannot be {timeout}")
        self._recording = Recording(path)
        self._recording.check()
        self._named = bool(patterns)  # Otherwise the first target that works is taken.
        defaults = [*(_FOR_A_GPU if self._recording.used_gpu else ()), "torch:cpu"]
        chosen = choose_targets(patterns or defaults, legacy=False)
        self._targets = [target for target in chosen if target.framework == "torch"]
        if not self._targets:
            raise UsageError(
                "a recording is of PyTorch calls, so it needs a target such as torch:cpu"
            )
        self._model = None if model is None else parse_model(model, (), Path())
        if not isinstance(self._model, PythonModel | None):
            raise UsageError(f"{model} is not a PyTorch model")
        if model and not self._recording.manifest.models:
            raise UsageError(f"{path} holds no model, as its script calls none; record a MODEL")
        self.stop = threading.Event()
        self._cells: list[Cell] = []
        self._verdicts: dict[Target, dict[int, Verdict]] = {}
        self._warnings: list[str] = []

    def run(self) -> Results:
        infos: dict[str, TargetInfo] = {}
        warm_up = () if self._model else (f"{_CALLS}:warm_up", self._recording.path)
        with tempfile.TemporaryDirectory(prefix="nncompat-") as folder, suppress(Interrupted):
            self._folder = Path(folder)
            for target in self._targets:
                with closing(Workers(target, self._folder, self.stop, warm_up)) as workers:
                    info = workers.open()
                    if not (info.available or self._named or target == self._targets[-1]):
                        continue
                    infos[str(target)] = msgspec.structs.replace(info, requested=True)
                    if not info.available:
                        self._add_unjudged(target, Status.UNAVAILABLE, info.reason)
                    elif isinstance(self._model, PythonModel):
                        self._replay_model(target, self._model, workers)
                    elif target.backend in _COMPILERS:
                        reason = "a compiler takes a whole model; name a MODEL"
                        self._add_unjudged(target, Status.NOT_APPLICABLE, reason)
                    else:
                        self._replay_calls(target, workers)
                if not self._named:
                    break
        return self._results(infos)

    def asks_for(self, cell: Cell) -> bool:
        """Whether a cell of an earlier run is one that this run should have too."""
        is_on_target = not self._named or cell.target in map(str, self._targets)
        return is_on_target and cell.case in (model_cases if self._model else call_cells).CASES

    def _replay_calls(self, target: Target, workers: Workers) -> None:
        calls, progress = self._recording.manifest.calls, self._folder / "progress"
        verdicts = self._verdicts.setdefault(target, {})
        position, is_new_worker = 0, False
        while position < len(calls):
            progress.write_text(str(position))
            earlier, is_new_worker = verdicts if is_new_worker else {}, False
            task = self._recording.path, target, position, earlier, progress
            try:
                # A batch starts no call after its first second.
                done = workers.call(self._timeout + 1, f"{_CALLS}:replay_some", *task)
            except Died as death:
                culprit = calls[int(progress.read_text() or position)]
                problem = Problem("raises", f"does not finish: {death.message}")
                position += culprit.id in verdicts  # It has died before, so move on regardless.
                verdicts[culprit.id] = Verdict([problem], died=death.status)
                is_new_worker = True
            else:
                verdicts |= done
                position += len(done)

    def _replay_model(self, target: Target, model: PythonModel, workers: Workers) -> None:
        subjects = [model]
        with suppress(Died):  # Its cells will report that.
            subjects = workers.call(self._timeout, "nncompat.subjects:entries_of", model)
        for subject in subjects:
            try:
                task = (
                    "nncompat.migration.models:replay_model",
                    self._recording.path,
                    target,
                    subject,
                )
                verdict: ModelVerdict = workers.call(self._timeout, *task)
            except Died as death:
                finding = Finding(
                    kind="crash",
                    message=death.message,
                    file=death.at and locations.display(death.at.file),
                    line=death.at and death.at.line,
                    fix="Make it finish, or raise --timeout.",
                )
                verdict = ModelVerdict(
                    findings={model_cases.OUTPUTS: [finding]}, failure=death.status
                )
            rerun = self._rerun(target, subject.name)
            self._cells += model_cases.cells(verdict, subject.name, str(target), rerun)
            self._warnings += verdict.warnings

    def _add_unjudged(self, target: Target, status: Status, reason: str) -> None:
        case = model_cases.OUTPUTS if self._model else call_cells.RESULTS
        subject = self._model.name if self._model else self._recording.manifest.subject
        cell = Cell(case=case, subject=subject, target=str(target), status=status, reason=reason)
        self._cells.append(cell)

    def _rerun(self, target: Target, *model: str) -> str:
        return shlex.join(
            ["nncompat", "replay", "-t", str(target), str(self._recording.path), *model]
        )

    def _results(self, infos: dict[str, TargetInfo]) -> Results:
        recording, cells = self._recording, self._cells
        for target, verdicts in self._verdicts.items():
            cells += call_cells.cells(recording, verdicts, str(target), self._rerun(target))
        cells = [apply_waivers(cell, self._settings.waivers) for cell in cells]
        warnings = (
            self._warnings if self._model else coverage.gaps(recording, self._verdicts.values())
        )
        if recording.used_gpu:
            warnings = [*coverage.without_gpu(infos), *warnings]
        cases = call_cells.CASES | model_cases.CASES
        results = planning.assemble(
            cells,
            infos,
            list(dict.fromkeys(cell.subject for cell in cells if cell.subject)),
            list(dict.fromkeys(warnings)),
            {cell.case: cases[cell.case] for cell in cells},
        )
        versions = ", ".join(map(" ".join, recording.manifest.versions.items()))
        results.environment["recorded with"] = versions
        if self.stop.is_set():
            results.unfinished = "the run was interrupted"
        elif recording.manifest.failure and not self._model:
            results.unfinished = f"the recording is of a failed run: {recording.manifest.failure}"
        return msgspec.structs.replace(results)
