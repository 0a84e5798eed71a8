"""Judging a migrated model against a recorded one. This runs in a worker."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import nn

from nncompat import locations
from nncompat.errors import NotApplicable, UsageError, describe
from nncompat.frameworks import Example, Framework
from nncompat.frameworks.torch import calling
from nncompat.migration import schema, weights
from nncompat.migration.benches import TargetBench
from nncompat.migration.divergence import Divergence, Divergences, of_settings
from nncompat.migration.layers import Comparing
from nncompat.migration.model_cases import CASES, GRADIENTS, OUTPUTS, WEIGHTS, ModelVerdict
from nncompat.migration.recorder.rebuild import Values
from nncompat.migration.recording import Recording, opened
from nncompat.migration.verdicts import Carried
from nncompat.reporting.wording import some
from nncompat.results import Finding
from nncompat.subjects import PythonModel
from nncompat.targets import Target, open_target

_COMPILERS = {
    "compile": lambda model, args, kwargs: torch.compile(model),
    "export": lambda model, args, kwargs: torch.export.export(model, args, kwargs).module(),
}
_COMPARE = "Compare this code with the old. `nncompat replay REC` names the calls that changed."


def replay_model(path: Path, target: Target, subject: PythonModel) -> ModelVerdict:
    framework, verdict = open_target(target), ModelVerdict()
    with framework.isolated(), warnings.catch_warnings(action="ignore"):
        judge = _Judge(opened(path), framework, target, subject, verdict)
        try:
            judge.run()
        except NotApplicable as reason:
            verdict.unjudged = str(reason)
        except (Exception, SystemExit) as error:
            judge.raised(WEIGHTS, "building the model", error)
    if seen := framework.findings():  # Such as a tensor that a simulated device finds misplaced.
        verdict.findings.setdefault(OUTPUTS, []).extend(seen)
    if refused := framework.unjudged():  # The model may have caught that, and gone another way.
        verdict.judged &= {WEIGHTS}
        verdict.unjudged = refused
    return verdict


@dataclass
class _Judge:
    recording: Recording
    framework: Framework
    target: Target
    subject: PythonModel
    verdict: ModelVerdict
    _model: Any = None
    _reported: set[object] = field(default_factory=set)

    def run(self) -> None:
        example = self._make(seed=0)
        self._model = example.model
        self._recorded = weights.choose(self.recording, self.subject, self._model)
        self._plain = msgspec.to_builtins(self._recorded)
        self._bench = self._place(example)
        self._weights = weights.Weights(self._model, self._recorded, self._bench)
        self._weights.note_random_attributes(lambda: self._make(seed=1).model)
        self.verdict.judged.add(WEIGHTS)
        for name, problem in self._weights.load():
            fix = "Keep the old name and shape, or convert them in `_load_from_state_dict`."
            self._report(WEIGHTS, Divergence("checkpoint", problem, name), fix)
        if not self.verdict.findings:
            for found in of_settings(self._model, self._recorded):
                self._report(OUTPUTS, found, "Pass the old value to the layer.")
            for recorded in self._recorded.passes:
                if recorded.problem:
                    self._warn(f"{recorded.mode} mode was not recorded: {recorded.problem}")
                elif recorded.mode == "evaluation" or self.target.backend not in _COMPILERS:
                    try:
                        self._judge_pass(recorded)
                    except Exception as error:
                        self.raised(OUTPUTS, f"in {recorded.mode} mode, the model", error)

    def _make(self, seed: int) -> Example:
        self.framework.seed(seed)
        return self.subject.make(self.target.framework)

    def _place(self, example: Example) -> TargetBench:
        """Move the model to the target, and tell where its inputs go and which are now bool."""
        bench = TargetBench(self.recording.read, torch.device("cpu"))
        own, masks = weights.inputs_by_label(example), {}
        for node in self._plain.get("tensors", ()):
            if node["dtype"] == "uint8":
                like = own.get(node["label"])
                is_mask = (
                    (bench.load(node) <= 1).all() if like is None else like.dtype == torch.bool
                )
                masks[node["label"]] = Carried(node["shape"], "bool" if is_mask else None)
        host = bench.but(carried=masks)
        bench = TargetBench.on(self.framework, self.recording.read, moves_all=True)
        # Placing may try the model out, so it must be where its inputs are.
        was_on_gpu = any(weight.on_device for weight in self._recorded.weights)
        model = self.framework.place(Example(self._model), host=not was_on_gpu).model
        if was_on_gpu:
            stay = frozenset(node.label for node in self._recorded.tensors if not node.on_device)
            calling.materialise(self._given(model, bench.but(carried=masks, on_host=stay)))
        else:
            placed = weights.inputs_by_label(self.framework.place(self._given(self._model, host)))
            stay = frozenset(label for label, each in placed.items() if each.device.type == "cpu")
        return bench.but(carried=masks, on_host=stay)

    def _given(self, model: Any, bench: TargetBench) -> Example:
        values = Values(self._plain.get("tensors", ()), bench)
        return Example(model, *map(values.build, (self._plain["args"], self._plain["kwargs"])))

    def _pass(
        self,
        recorded: schema.Pass,
        read: Callable[[int], bytes],
        isolated: frozenset[str],
        jiggles: bool,
    ) -> Comparing:
        self._weights.reset(jiggles)
        compiler = _COMPILERS.get(self.target.backend)
        run = Comparing(self._model, recorded, read, compiler, isolated, jiggles)
        gradients = run.run(self._plain, self._bench.but(jiggles=jiggles))
        run.gradients = self._weights.renamed(gradients, recorded.gradients)
        return run

    def _judge_pass(self, recorded: schema.Pass) -> None:
        read = cache(self._bench.read)  # Each run holds on to the recorded values.
        divergences, mode = (
            Divergences(recorded, partial(self._pass, recorded, read)),
            recorded.mode,
        )
        if "bernoulli" in set(recorded.sampled) - divergences.natural.draws.sampled:
            # Dropout that was written by hand, and is now PyTorch's, has no mask in common.
            self.verdict.unjudged = "it no longer draws its masks itself"
            self._warn(f"{mode} mode is not compared, as {self.verdict.unjudged}")
            return
        found = [*divergences.of_outputs(), *divergences.of_randomness()]
        first_random = divergences.first_random
        if first_random is not None:
            place = first_random or "its output"
            self.verdict.unjudged = f"it is random, so no value is compared from {place} on"
            self._warn(f"in {mode} mode {self.verdict.unjudged}")
        unmatched = [name for name in recorded.runs if name not in divergences.matched]
        if unmatched and self.target.backend not in _COMPILERS:
            self._warn(f"not compared, as they no longer run as often: {some(unmatched)}")
        if divergences.compares_all_layers():
            self.verdict.judged.add(OUTPUTS)
        case = OUTPUTS if found else GRADIENTS
        if recorded.gradients and first_random is None and not found:
            self.verdict.judged.add(GRADIENTS)
            inputs = {node.label: "" for node in self._recorded.tensors}
            found += divergences.of_gradients(self._weights.layers | inputs, self._bench.read)
        for each in found:
            self._report(case, each._replace(message=f"in {mode} mode, {each.message}"), _COMPARE)

    def raised(self, case: str, what: str, error: BaseException) -> None:
        if isinstance(error, UsageError):
            raise error
        if isinstance(error, Exception) and (reason := self.framework.refusal(error)):
            self._warn(reason)
        else:
            message, at = f"{what} raises {describe(error)}", locations.of_error(error)
            fix = "Change the code as the error says. `nncompat replay REC` shows every such call."
            self._report(case, Divergence("api", message, "", at), fix)

    def _report(self, case: str, found: Divergence, fix: str) -> None:
        """Once for each place: both modes, and each step of a loop, tend to show the same."""
        if (key := (case, found.layer, found.at)) in self._reported:
            return
        self._reported.add(key)
        place = found.at
        if not place and isinstance(self._model, nn.Module):
            place = self.framework.locate(self._model, found.layer)
        place = place or locations.of_definition(self._model)
        finding = Finding(
            kind=found.kind,
            message=found.message,
            expected=CASES[case].summary,
            file=place and locations.display(place.file),
            line=place and place.line,
            module=found.layer or None,
            blames="line" if found.at else "module",
            fix=fix,
            layers=list(found.layers),
        )
        self.verdict.findings.setdefault(case, []).append(finding)

    def _warn(self, text: str) -> None:
        self.verdict.warnings.append(f"{self.subject.name}: {text}")
