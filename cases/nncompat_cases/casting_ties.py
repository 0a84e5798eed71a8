"""Tied weights stay one weight through a cast and through an update."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from nncompat import Limit, Trial, case, fault
from nncompat.reference import nn
from nncompat_cases import _sources
from nncompat_cases._shortcuts import ANY_INSTANCE
from nncompat_cases._weights import distinct, expect_same_ties, find_ties, peek, weights_of
from nncompat_cases.flattening import shared_weights_share_gradients
from nncompat_cases.prerequisites import WHOLE, steps_share_weights
from nncompat_fixtures import LANGUAGE_MODEL, SIAMESE, VIEWS

_TIE_FIX = "Tie layers by giving them one parameter, not two that view the same memory."


@fault(symptom="no longer shares memory")
def tensors_convert_alone() -> Iterator[None]:
    """A cast converts each tensor alone, into a storage of its own."""

    def to(self: nn.Module, backend: Any = None, dtype: Any = None) -> nn.Module:
        if dtype is None:
            return sound_to(self, backend)
        for tensor in self.all_tensors():
            tensor.set_(tensor.to(dtype=dtype))
        return self

    sound_to = nn.Module.to
    with patch.object(nn.Module, "to", to):
        yield


def _ties_of(trial: Trial, model: Any) -> dict[str, frozenset[str]]:
    return find_ties(trial, weights_of(trial, model)) or trial.skip("the model has no tied weights")


@case(
    kind="sharing",
    source=_sources.MODULE_2012,
    fix=_TIE_FIX,
    subjects=[SIAMESE, VIEWS],
    any_model=True,
    requires=WHOLE,
    fault=tensors_convert_alone,
    limits=[
        Limit(
            "torch",
            r"^after .*, [23]\.weight no longer",
            "PyTorch's casts untie parameters that share a storage",
        )
    ],
    shortcuts=ANY_INSTANCE,
)
def cast_keeps_sharing(trial: Trial) -> None:
    """A cast to another type keeps tied weights tied."""
    framework, example = trial.framework, trial.build()
    before = _ties_of(trial, example.model)
    dtype = "float32" if framework.input_ranges(example.model)[0] == "float64" else "float64"
    after = find_ties(trial, weights_of(trial, framework.cast(example, dtype).model))
    expect_same_ties(trial, before, after, f"a cast to {dtype}")


@fault(symptom="moves .* times as far")
def each_layer_updates_alone() -> Iterator[None]:
    """An update goes layer by layer, and moves a weight once for each layer that shares it."""

    def update_parameters(self: nn.Module, learning_rate: float) -> None:
        for weight, gradient in zip(*self.parameters(), strict=True):
            weight.sub_(gradient * learning_rate)

    with patch.object(nn.Module, "update_parameters", update_parameters):
        yield


@case(
    kind="sharing",
    source=_sources.MODULE_2012,
    fix=_TIE_FIX,
    subjects=[SIAMESE, LANGUAGE_MODEL],
    any_model=True,
    requires=[*WHOLE, steps_share_weights, cast_keeps_sharing, shared_weights_share_gradients],
    fault=each_layer_updates_alone,
    shortcuts=ANY_INSTANCE,
)
def shared_update_once(trial: Trial) -> None:
    """An update moves a shared weight once."""
    framework, model = trial.framework, trial.build().model
    _ties_of(trial, model)
    gradients = distinct(framework.gradients(model)) or trial.skip("the model is frozen")
    own = framework.parameters(model)
    weights = {name: own[name].fill_(0) for name in gradients}
    for gradient in gradients.values():
        gradient.fill_(-1)
    framework.update(model, learning_rate=1)
    for name, moved in peek(trial, weights).items():
        steps = max(moved.min(initial=1), moved.max(initial=1), key=lambda end: abs(end - 1))
        if not trial.expect(
            steps == 1, f"{name} moves {steps:g} times as far as it should", module=name
        ):
            break
