"""Judging recorded calls, each alone. This runs in a worker."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from nncompat.errors import describe
from nncompat.frameworks import Framework
from nncompat.migration import carrying, devices, schema
from nncompat.migration.benches import TargetBench
from nncompat.migration.recorder import precision
from nncompat.migration.recording import Recording, opened
from nncompat.migration.trials import Trial
from nncompat.migration.verdicts import Carried, Problem, Verdict
from nncompat.targets import Target, open_target

BATCH_SECONDS = 1.0
_known: dict[int, Verdict] = {}  # A worker serves one recording on one target.


def warm_up(path: Path) -> None:
    """The first optimizer imports the compiler, and that is no call's time."""
    if any(".optim." in call.operation for call in opened(path).manifest.calls):
        torch.optim.SGD([torch.zeros(1)], lr=1)


def replay_some(
    path: Path, target: Target, start: int, earlier: dict[int, Verdict], progress: Path
) -> dict[int, Verdict]:
    """Judge calls for a second, from position `start`. `progress` tells which one is running.

    `earlier` has the verdicts of the workers before this one.
    """
    _known.update(earlier)
    recording, framework = opened(path), open_target(target)
    calls, verdicts = recording.manifest.calls, {}
    precision.make_full()
    deadline = time.monotonic() + BATCH_SECONDS
    with (
        framework.isolated(),
        warnings.catch_warnings(action="ignore"),
        torch.sparse.check_sparse_tensor_invariants(),
    ):
        bench = TargetBench.on(framework, recording.read, not recording.used_gpu)
        for position in range(start, len(calls)):
            call = calls[position]
            progress.write_text(str(position))
            if call.id not in _known:
                _known[call.id] = _Judge(call, recording, framework).verdict(bench, _known)
            verdicts[call.id] = _known[call.id]
            if time.monotonic() > deadline:
                break
    return verdicts


@dataclass
class _Judge:
    call: schema.Call
    recording: Recording
    framework: Framework

    def verdict(self, bench: TargetBench, known: Mapping[int, Verdict]) -> Verdict:
        call, verdict = self.call, Verdict()
        carried = carrying.received(call, known)
        off_gpu = devices.used_gpu(call) and not bench.is_gpu
        if call.raised and off_gpu:
            return Verdict(unjudged="it raised on a GPU, whose errors are its own", judged=False)
        if call.raised and not devices.used_gpu(call):
            bench = bench.host()
        trial, problems = self._best(bench.but(carried=carried), off_gpu, verdict)
        if off_gpu and not carried and (why := devices.only_a_gpu_can(trial.outcome.error)):
            return Verdict(unjudged=why, judged=False)
        verdict.unjudged = verdict.unjudged or trial.unjudged
        verdict.judged_gradients = trial.judged_gradients
        if carried and problems:
            problems = self._attributed(problems, trial.bench)
        if not trial.bench.widens:
            layouts = not (off_gpu and devices.decides_layout(call))
            verdict.carried = dict(
                carrying.changes(call, trial.outcome, carried, problems, layouts)
            )
        for problem in problems:
            if problem.kind != "dtype" or not problem.cause:
                verdict.problems.append(problem)
            elif problem.cause.kind == "mask":  # It only hands the new type on.
                verdict.problems.append(problem._replace(kind="mask"))
        return verdict

    def _best(
        self, bench: TargetBench, off_gpu: bool, verdict: Verdict
    ) -> tuple[Trial, list[Problem]]:
        """The run that stands for the call, where the target cannot make it just as it was."""
        call = self.call
        if "cpu" in call.autocast and bench.moves_all:  # That autocast leaves a device alone.
            bench = bench.host()
        # A GPU computes half precision in float32 and rounds once. A CPU's kernels may not.
        may_widen = off_gpu and bool(devices.coarsest_type(call))
        lacks_autocast = "cuda" in call.autocast and bench.target.type == "cpu"
        if may_widen and (lacks_autocast or devices.has_library_kernel(call)):
            bench = bench.but(widens=True)
        trial = self._trial(bench)
        if isinstance(error := trial.outcome.error, Exception) and bench.target.type != "cpu":
            self.framework.verify()
            if bench.moves_all or self.framework.refusal(error):
                host = self._trial(bench.host().but(widens=may_widen))
                if host.outcome.error is None:
                    trial = host  # The script may well mean it for the host, as `x.numpy()`.
                    verdict.unjudged = (
                        f"it was judged on the host only, given {describe(error, 120)}"
                    )
        problems = trial.problems()
        only_values = all(problem.kind in ("value", "gradient") for problem in problems)
        if may_widen and problems and (only_values or devices.lacks_kernel(error)):
            other = self._trial(trial.bench.but(widens=not trial.bench.widens))
            if not other.problems():
                return other, []
        return trial, problems

    def _trial(self, bench: TargetBench) -> Trial:
        if bench.target.type == "cpu":
            return Trial(self.call, self.recording, bench)
        with self.framework.isolated():
            trial = Trial(self.call, self.recording, bench)
            # A simulated device goes on where a real one would raise.
            if (seen := self.framework.findings()) and not trial.outcome.error:
                trial.outcome.stage, trial.outcome.error = "call", RuntimeError(seen[0].message)
        return trial

    def _attributed(self, problems: list[Problem], bench: TargetBench) -> list[Problem]:
        """Which are the call's own, which come with the new types, and which with the rest."""
        changes = bench.carried.values()
        types = {name: Carried(each.shape, each.dtype) for name, each in bench.carried.items()}
        own, typed = (
            {problem.kind for problem in self._trial(bench.but(carried=each)).problems()}
            for each in ({}, types)
        )
        retyped = next((each.retyped_by for each in changes if each.retyped_by), None)
        arranged = next((each.arranged_by for each in changes if each.arranged_by), None)
        return [
            each
            if each.kind in own
            else each._replace(cause=retyped if each.kind in typed else arranged)
            for each in problems
        ]
