"""One run of one recorded call, and how it differs from the recorded run."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import torch

from nncompat.errors import UsageError, describe
from nncompat.migration import adam, choices, devices, differences, schema
from nncompat.migration.benches import TargetBench
from nncompat.migration.differences import Seen
from nncompat.migration.recorder import tensors
from nncompat.migration.recorder.exercise import exercise
from nncompat.migration.recorder.precision import HALVES
from nncompat.migration.recorder.rebuild import Values
from nncompat.migration.recording import Recording
from nncompat.migration.verdicts import Problem

_UP_TO_SIGN = re.compile(r"\.(svd|qr|eig|eigh|symeig|geqrf)$")
_GRADIENT_FLOOR = 5e-7  # A gradient that should be 0 is this much of its direction, which is 1.


class _Pair(NamedTuple):
    part: str  # "result", "input" or "gradient".
    name: str
    new: Seen
    old: Seen
    start: Seen | None = None


class Trial:
    def __init__(self, call: schema.Call, recording: Recording, bench: TargetBench) -> None:
        self._call, self._recording, self.bench = call, recording, bench
        self._plain = devices.rehomed(msgspec.to_builtins(call), bench.target.type == "cpu")
        self._off_gpu = devices.used_gpu(call) and not bench.is_gpu
        if self._off_gpu:
            devices.keep_gpu_defaults(self._plain)
        self._through = devices.coarsest_type(call)
        if bench.widens:
            self._plain["autocast"] = {}
        self.outcome = exercise(self._plain, bench)
        self.unjudged = ""
        if isinstance(self.outcome.error, UsageError):
            raise self.outcome.error

    def problems(self) -> list[Problem]:
        """The first of each kind."""
        error, found = self.outcome.error, {}
        if error and self.outcome.stage != "backward":
            return [Problem("raises", f"now raises {describe(error, 400)}")]
        if error:
            found["raises"] = Problem("raises", f"now raises in backward: {describe(error, 400)}")
        others: dict[str, Seen] | None = None
        for pair in self._pairs():
            slack = _GRADIENT_FLOOR * (pair.part == "gradient")
            difference = differences.difference(pair.new, pair.old, slack, pair.start)
            if difference and difference.kind == "value":
                if others is None:
                    rounds_to = self._through if self._call.autocast else ""
                    bench = self.bench.but(jiggles=True, rounds_to=rounds_to)
                    again = Trial(self._call, self._recording, bench)
                    others = {each.name: each.new for each in again._pairs()}
                slack += differences.noise(pair.new, others.get(pair.name), pair.old.precision)
                difference = differences.difference(pair.new, pair.old, slack, pair.start)
            if difference and difference.kind == "value" and self._is_a_choice(pair):
                continue
            if difference and (problem := self._problem(pair, difference)):
                found.setdefault(problem.kind, problem)
        if found.keys() & {"value", "shape", "dtype"}:
            found.pop("gradient", None)  # It differs as a matter of course.
        if "value" in found and adam.is_step(self._call.operation) and not self.bench.has_old_eps:
            found["value"] = self._moved_eps() or found["value"]
        return list(found.values())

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

    def _is_a_choice(self, pair: _Pair) -> bool:
        """Whether the values differ only in what PyTorch leaves to the kernel."""
        call, path = self._call, choices.index_path(self._call.operation)
        if self._off_gpu and choices.casts(call.operation) and pair.name == "the result":
            return self._differs_only_out_of_range(pair)
        on_gpu = self.bench.is_gpu or devices.used_gpu(call)
        if on_gpu and choices.writes(call.operation):
            if choices.writes_twice(call.operation, *self._arguments()):
                self.unjudged = "it writes twice to one place, where a GPU may keep either value"
            return bool(self.unjudged)
        if path not in call.results or not (on_gpu or pair.part == "gradient"):
            return False
        ranking, results = choices.Ranking(call.operation, *self._arguments()), self.outcome.results
        if pair.part == "gradient":  # It goes to whichever of the equal values was picked.
            return ranking.has_ties()
        if self._off_gpu and choices.is_mode(call.operation) and pair.name == "the result[0]":
            most = call.results["result[0]"].most
            return ranking.has_level_values(results["result[0]"], pair.old.values, most)
        return pair.name == f"the {path}" and ranking.picks_equal_values(
            results[path], pair.old.values, call.results[path].most
        )

    def _differs_only_out_of_range(self, pair: _Pair) -> bool:
        source = next(iter(self._arguments()[0]), None)
        undefined = choices.out_of_range(source, self.outcome.results.get("result"))
        if undefined is None or pair.new.type != pair.old.type:
            return False
        undefined = tensors.sample(undefined, self._call.results["result"].most)
        if ((pair.new.values != pair.old.values) & ~undefined.numpy()).any():
            return False
        self.unjudged = (
            "it casts floats that do not fit the integer, which each device does its way"
        )
        return True

    def _arguments(self) -> list[Any]:
        """As they were before the call, on the host."""
        values = Values(self._plain["tensors"], self.bench.host())
        return [values.build(self._plain[kind]) for kind in ("args", "kwargs")]

    def _seen(self, value: Any, most: int, recorded: str) -> Seen:
        if self.bench.widens and recorded in HALVES and torch.is_tensor(value):
            value = value.to(getattr(torch, recorded)) if value.is_floating_point() else value
        return differences.seen(value, most)

    def _old(self, result: schema.Result) -> Seen:
        return differences.recorded(result, self._recording.read, self._through)

    def _problem(self, pair: _Pair, difference: differences.Difference) -> Problem | None:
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

    def _pairs(self) -> Iterator[_Pair]:
        if self.outcome.stage in ("build", "call"):
            return
        up_to_sign = bool(_UP_TO_SIGN.search(self._call.operation))
        yield from self._results(up_to_sign)
        if not self._call.random:
            yield from self._inputs()
            if self.outcome.stage == "done" and not up_to_sign:
                yield from self._gradients()

    def _results(self, up_to_sign: bool) -> Iterator[_Pair]:
        call, results = self._call, self.outcome.results
        for path, result in call.results.items():
            if _is_wanted(path, call) and (path in results or "[" not in path):
                new = self._seen(results.get(path), result.most, result.dtype)
                old = self._old(result)
                for each in (new, old) if up_to_sign else ():
                    each.values = None if each.values is None else abs(each.values)
                yield _Pair("result", _result_name(path, call), new, old)

    def _inputs(self) -> Iterator[_Pair]:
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
                yield _Pair("input", name, new, old, start if is_step else None)

    def _gradients(self) -> Iterator[_Pair]:
        for index, result in self._call.gradients.items():
            gradient = self.outcome.gradients.get(str(index))
            gradient = torch.zeros(result.shape) if gradient is None else gradient
            new, old = self._seen(gradient, result.most, result.dtype), self._old(result)
            new.type = old.type
            yield _Pair("gradient", f"the gradient for {self._call.tensors[index].label}", new, old)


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
