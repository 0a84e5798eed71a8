"""Flattening, casting and updating weights that share memory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import numpy as np

from nncompat import Refused, Trial, case, fault
from nncompat.reference import Tensor, concatenate, nn
from nncompat.reference.flatten import flatten
from nncompat_cases import _sources
from nncompat_cases._weights import distinct, expect_same_ties, find_ties, snapshot, weights_of
from nncompat_cases.prerequisites import model_builds, steps_share_weights, weights_have_storage
from nncompat_fixtures import LANGUAGE_MODEL, SIAMESE, VIEWS

WHOLE = (model_builds, weights_have_storage)
_TIE_FIX = "Tie layers by giving them one parameter, not two that view the same memory."


def _flatten_as_in_2012(tensors: Sequence[Tensor]) -> Tensor:
    first_views = {tensor.storage: tensor for tensor in reversed(tensors)}
    if len(first_views) == 1:  # Taken to mean "already flat", and then each tie counts twice.
        if sum(tensor.size for tensor in tensors) != tensors[0].storage.size:
            raise RuntimeError("flattenParameters(): weird parameters")
        return tensors[0].whole()
    offsets, pieces = {}, list[Tensor]()
    for tensor in tensors:
        first = first_views[tensor.storage]
        if (tensor.offset, tensor.size) != (first.offset, first.size):
            raise RuntimeError("cannot flatten shared weights with different structures")
        if tensor.storage not in offsets:
            offsets[tensor.storage] = sum(piece.size for piece in pieces)
            pieces.append(tensor.reshape(-1))
    flat = concatenate(pieces)
    for tensor, offset in [(tensor, offsets[tensor.storage]) for tensor in tensors]:
        tensor.set_(flat.as_strided(tensor.shape, tensor.strides, offset))
    return flat


def _get_parameters_as_in_2012() -> Any:
    def get_parameters(self: nn.Module) -> tuple[Tensor, Tensor]:
        weights, gradients = self.parameters()
        return _flatten_as_in_2012(weights), _flatten_as_in_2012(gradients)

    return patch.object(nn.Module, "get_parameters", get_parameters)


@fault(symptom="cannot flatten shared weights with different structures")
def views_must_be_identical() -> Iterator[None]:
    """Flattening refuses two views of one storage unless they cover the same elements."""
    with _get_parameters_as_in_2012():
        yield


@case(
    kind="sharing",
    source=_sources.MODULE_2012,
    fix="Give the parameter contiguous memory of its own, or tie it as a whole.",
    subjects=[VIEWS],
    any_model=True,
    requires=WHOLE,
    fault=views_must_be_identical,
)
def flatten_views(trial: Trial) -> None:
    """Tied, overlapping and gapped views flatten, and keep their values and their ties."""
    framework, model = trial.framework, trial.build().model
    values, ties = (
        snapshot(trial, weights_of(trial, model)),
        find_ties(trial, weights_of(trial, model)),
    )
    with trial.attempt("flattening"):
        try:
            flat, _ = framework.flatten([model])
        except Refused as refusal:
            trial.skip(str(refusal))
    weights = weights_of(trial, model)
    trial.expect_close(
        snapshot(trial, weights), values, "flattening changes weights", rtol=0, atol=0
    )
    expect_same_ties(trial, ties, find_ties(trial, weights), "flattening")
    flat.fill_(7)
    for name, after in snapshot(trial, distinct(weights)).items():
        trial.expect((after == 7).all(), f"{name} does not view the flat vector", module=name)


@fault(symptom=r"\d+ weights and \d+ gradients")
def vectors_flatten_apart() -> Iterator[None]:
    """Weights and gradients flatten separately, into vectors of different lengths."""

    def alone(tensors: Sequence[Tensor]) -> Tensor:
        return flatten({str(i): nn.Parameter(t, t) for i, t in enumerate(tensors)})[0]

    with patch.object(nn.Module, "get_parameters", lambda m: tuple(map(alone, m.parameters()))):
        yield


def _expect_aligned(trial: Trial, models: Sequence[Any], what: str) -> None:
    """Give each gradient its weight's values. The two vectors must then be equal."""
    framework = trial.framework
    weights, gradients = framework.flatten(models)
    if weights.shape != gradients.shape:
        trial.fail(f"{what} flattens to {len(weights)} weights and {len(gradients)} gradients")
    for model in models:
        own = framework.parameters(model)
        for name, gradient in distinct(framework.gradients(model)).items():
            gradient.copy_(own[name])
    weights, gradients = map(framework.numpy, framework.flatten(models))
    trained = np.where(gradients == 0, 0, weights)  # A frozen weight has no gradient to line up.
    trial.expect_close(
        gradients, trained, f"the flat weights and gradients of {what} are out of line"
    )


@case(
    kind="sharing",
    source=_sources.CLONE_THEN_FLATTEN,
    fix="Share gradients with their weights: clone('weight', 'bias', 'gradWeight', 'gradBias').",
    subjects=[SIAMESE, LANGUAGE_MODEL],
    any_model=True,
    requires=[*WHOLE, flatten_views],
    explained_by=[steps_share_weights],
    fault=vectors_flatten_apart,
)
def shared_weights_share_gradients(trial: Trial) -> None:
    """Flat weights and flat gradients line up, or flattening refuses."""
    model = trial.build().model
    weights_of(trial, model)
    try:
        _expect_aligned(trial, [model], "the model")
    except Refused as refusal:
        trial.fail(str(refusal))
    model = trial.build().model
    pair = [model, trial.framework.clone(model, share="weights")]
    with suppress(Refused):
        _expect_aligned(trial, pair, "the model with a clone that shares only weights")


FLATTENS = (*WHOLE, flatten_views, shared_weights_share_gradients)


@fault(symptom="weird parameters")
def flat_storage_is_miscounted() -> Iterator[None]:
    """A second flatten counts a tied weight once for each layer, and gives up."""
    with _get_parameters_as_in_2012():
        yield


@case(
    kind="sharing",
    source=_sources.MODULE_2012,
    fix="Flatten once, and keep the two vectors.",
    subjects=[SIAMESE, LANGUAGE_MODEL],
    any_model=True,
    requires=FLATTENS,
    fault=flat_storage_is_miscounted,
)
def flatten_twice(trial: Trial) -> None:
    """A second flatten gives the same vector, with tied weights too."""
    framework, model = trial.framework, trial.build().model
    weights_of(trial, model)
    first = framework.numpy(framework.flatten([model])[0])
    with trial.attempt("a second flatten"):
        second = framework.numpy(framework.flatten([model])[0])
    trial.expect_close(second, first, "the second vector differs from the first", rtol=0, atol=0)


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
    subjects=[SIAMESE],
    any_model=True,
    requires=WHOLE,
    fault=tensors_convert_alone,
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
    requires=WHOLE,
    explained_by=[steps_share_weights, shared_weights_share_gradients, cast_keeps_sharing],
    fault=each_layer_updates_alone,
)
def shared_update_once(trial: Trial) -> None:
    """An update moves a shared weight once."""
    framework, model = trial.framework, trial.build().model
    _ties_of(trial, model)
    gradients = distinct(framework.gradients(model)) or trial.skip("the model is frozen")
    weights = {name: framework.parameters(model)[name].fill_(0) for name in gradients}
    for gradient in gradients.values():
        gradient.fill_(-1)
    framework.update(model, learning_rate=1)
    for name, moved in snapshot(trial, weights).items():
        steps = moved.flat[np.abs(moved - 1).argmax()] if moved.size else 1
        if not trial.expect(
            steps == 1, f"{name} moves {steps:g} times as far as it should", module=name
        ):
            break
