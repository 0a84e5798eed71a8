"""One run of one recorded call, and how it differs from the recorded run."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import torch

from nncompat.errors import UsageError, describe
from nncompat.migration import (
    adam,
    branches,
    choices,
    complex_gradients,
    devices,
    differences,
    rounding,
    schema,
)
from nncompat.migration.benches import TargetBench
from nncompat.migration.differences import Pair, Seen
from nncompat.migration.leeway import Leeway
from nncompat.migration.recorder import tensors
from nncompat.migration.recorder.exercise import exercise
from nncompat.migration.recorder.precision import HALVES
from nncompat.migration.recording import Recording
from nncompat.migration.verdicts import Problem


class Trial:
    def __init__(self, call: schema.Call, recording: Recording, bench: TargetBench) -> None:
        self._call, self._recording, self.bench = call, recording, bench
        self._plain = devices.rehomed(msgspec.to_builtins(call), bench.target.type == "cpu")
        if devices.used_gpu(call) and not bench.is_gpu:
            devices.keep_gpu_defaults(self._plain)
        self._through = devices.coarsest_type(call)
        if bench.widens:
            self._plain["autocast"] = {}
        self.outcome = exercise(self._plain, bench)
        self.unjudged, self.judged_gradients = "", False
        if isinstance(self.outcome.error, UsageError):
            raise self.outcome.error

    def problems(self) -> list[Problem]:
        """The first of each kind."""
        error, found = self.outcome.error, {}
        if self._call.raised and self.outcome.stage != "build":
            return list(filter(None, [branches.problem(self._call, error)]))
        if error and self.outcome.stage != "backward":
            return [Problem("raises", f"now raises {describe(error, 400)}")]
        if error:
            found["raises"] = Problem("raises", f"now raises in backward: {describe(error, 400)}")
        others: dict[str, Seen] | None = None
        leeway = Leeway(self._call, self._plain, self.bench, self.outcome.results)
        for pair in self._pairs():
            difference = differences.difference(pair.new, pair.old, pair.floor, pair.start)
            self.judged_gradients |= pair.part == "gradient"
            if difference and difference.kind == "value" and self._may_round_otherwise(pair):
                if others is None:
                    rounds_to = self._through if self._call.autocast else ""
                    bench = self.bench.but(jiggles=True, rounds_to=rounds_to)
                    again = Trial(self._call, self._recording, bench)
                    others = {each.name: each.new for each in again._pairs()}
                difference = rounding.beyond_noise(pair, others.get(pair.name))
            if difference and difference.kind == "value" and leeway.allows(pair):
                self.unjudged = leeway.unjudged or self.unjudged
                continue
            if difference and (problem := self._problem(pair, difference)):
                found.setdefault(problem.kind, problem)
        if self.judged_gradients and (convention := complex_gradients.convention(self._call)):
            found[convention.kind] = convention
        self.unjudged = self.unjudged or complex_gradients.gap(self._call)
        if found.keys() & {"value", "shape", "dtype"}:
            self.judged_gradients &= not found.pop("gradient", None)  # It follows from that.
        if "value" in found and adam.is_step(self._call.operation) and not self.bench.has_old_eps:
            found["value"] = self._moved_eps() or found["value"]
        return list(found.values())

    def _may_round_otherwise(self, pair: Pair) -> bool:
        if self.outcome.random:  # Two runs would differ by more than rounding.
            return False
        on_gpu = self.bench.is_gpu or devices.used_gpu(self._call)
        return on_gpu or pair.part == "gradient" or not choices.is_exact(self._call.operation)

    def _moved_eps(self) -> Problem | None:
        """If the step differs for no other reason, it is judged by how much it does."""
        old = Trial(self._call, self._recording, self.bench.but(has_old_eps=True))
        if not all(problem.harmless for problem in old.problems()):
            return None
        weights = [pair for pair in self._inputs() if pair.name.startswith("weight ")]
        change = adam.change([(pair.new, pair.old, pair.start) for pair in weights if pair.start])
        text = (
            f"now adds eps after the bias correction, which changes an early step by {change:.1%}"
        )
        if change > adam.NOTICEABLE:
            return Problem("eps", f"{text}, as the gradients are nearly as small as eps")
        return Problem("eps", f"{text}. That is less than training notices", harmless=True)

    def _seen(self, value: Any, most: int, recorded: str) -> Seen:
        if self.bench.widens and recorded in HALVES and torch.is_tensor(value):
            value = value.to(getattr(torch, recorded)) if value.is_floating_point() else value
        return differences.seen(value, most)

    def _old(self, result: schema.Result) -> Seen:
        return differences.recorded(result, self._recording.read, self._through)

    def _problem(self, pair: Pair, difference: differences.Difference) -> Problem | None:
        operation, text = self._call.operation, f"has changed: {pair.name} {difference.text}"
        if pair.part == "gradient":
            return Problem("gradient", text)
        # A step is not there to change gradients, and first weights are often replaced.
        if pair.name.startswith("the gradient of") and operation.endswith(".step"):
            text = "leaves other values in .grad, where old releases added the weight decay"
            return Problem("side effect", text, harmless=True)
        if pair.name.startswith("the initial"):
            return Problem("side effect", text, harmless=True)
        if difference.kind == "dtype":
            if pair.new.type.startswith("NumPy float") and not pair.new.shape:
                return Problem("side effect", text, harmless=True)  # It mostly goes to a log.
            if pair.part == "input":
                return None  # It was handed the new type.
            if (pair.old.type, pair.new.type) == ("uint8", "bool"):
                return Problem("mask", text)
        return Problem(difference.kind, text)

    def _pairs(self) -> Iterator[Pair]:
        if self.outcome.stage in ("build", "call"):
            return
        call, has_old_signs = self._call, True
        for path, result in call.results.items():
            if path not in self.outcome.results and "[" in path:
                continue  # The length of what held it has changed.
            new = self._seen(self.outcome.results.get(path), result.most, result.dtype)
            old = self._old(result)
            if choices.has_any_sign(call.operation, path) and differences.difference(new, old):
                has_old_signs, new, old = False, *map(differences.unsigned, (new, old))
            if _is_wanted(path, call):
                yield Pair("result", _result_name(path, call), new, old, result.most)
        if not call.random:
            yield from self._inputs()
        if call.gradients and not has_old_signs:
            self.unjudged = "its factors may have other signs, so its gradient is not compared"
        elif self.outcome.stage == "done" and not call.random:
            yield from self._gradients()

    def _inputs(self) -> Iterator[Pair]:
        call, is_step = self._call, self._call.operation.endswith(".step")
        for index, tensor in enumerate(self.outcome.inputs):
            if not tensor.is_sparse and call.tensors[index].indices is None:
                change = call.changes.get(index)
                most = change.most if change else tensors.WHOLE_RESULT
                start = differences.seen(self.bench.load(self._plain["tensors"][index]), most)
                old = self._old(change) if change else start
                name = f"{call.tensors[index].label} afterwards"
                new = self._seen(tensor, most, start.type)
                if is_step and devices.used_gpu(call):  # As after a gradient scaler's overflow.
                    new, old = map(differences.with_infinity_as_nan, (new, old))
                yield Pair("input", name, new, old, most, start if is_step else None)

    def _gradients(self) -> Iterator[Pair]:
        call = self._call
        for index, result in call.gradients.items():
            gradient = self.outcome.gradients.get(str(index))
            gradient = torch.zeros(result.shape) if gradient is None else gradient
            new, old = self._seen(gradient, result.most, result.dtype), self._old(result)
            new.type = old.type
            if call.complex_gradients == "conjugate" and old.values is not None:
                old.values = old.values.conj()
            name = f"the gradient for {call.tensors[index].label}"
            yield Pair("gradient", name, new, old, result.most)
        # Older recordings hold no gradient of a ranking of tiles.
        is_kept = not (choices.index_path(call.operation) and any(t.tiled for t in call.tensors))
        for key, gradient in self.outcome.gradients.items():
            if int(key) not in call.gradients and is_kept and not call.no_grad:
                new = differences.seen(gradient, tensors.WHOLE_RESULT)
                old = differences.seen(torch.zeros_like(gradient), tensors.WHOLE_RESULT)
                name = f"the gradient for {call.tensors[int(key)].label}, which had none,"
                yield Pair("gradient", name, new, old)


def _is_wanted(path: str, call: schema.Call) -> bool:
    """Whether the code takes this part of the result. `x.max(1)[0]` never sees the indices."""
    if not call.wanted:  # The norm that clipping returns is of no account unless it is taken.
        return call.wanted is None or ".clip_grad" not in call.operation
    position = re.match(r"result\[(\d+)\]", path)
    return not position or int(position[1]) in call.wanted


def _result_name(path: str, call: schema.Call) -> str:
    if ".lr_scheduler." in call.operation:
        return "the list of its rates, by step,"
    return f"the {path}" if path.startswith("result") else path
