"""Flattening, casting and updating weights that share memory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import numpy as np

from nncompat import Limit, Refused, Trial, case, fault
from nncompat.reference import Tensor, concatenate, nn
from nncompat.reference.flatten import flatten
from nncompat_cases import _sources
from nncompat_cases._outputs import expect_equal
from nncompat_cases._shortcuts import ANY_INSTANCE
from nncompat_cases._weights import (
    distinct,
    expect_same_ties,
    find_ties,
    peek,
    snapshot,
    weights_of,
)
from nncompat_cases.copying import model_copies
from nncompat_cases.prerequisites import WHOLE
from nncompat_fixtures import LANGUAGE_MODEL, SIAMESE, VIEWS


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
    limits=[
        Limit(
            "torch",
            "view size is not compatible",
            "parameters_to_vector takes only contiguous parameters",
        )
    ],
    shortcuts=ANY_INSTANCE,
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
    expect_equal(trial, peek(trial, weights), values, "flattening changes weights")
    expect_same_ties(trial, ties, find_ties(trial, weights), "flattening")
    flat.fill_(7)
    for name, after in peek(trial, distinct(weights)).items():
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
    for model in models:
        own = framework.parameters(model)
        for name, gradient in distinct(framework.gradients(model)).items():
            gradient.copy_(own[name])
    weights, gradients = map(framework.peek, framework.flatten(models))
    if weights.shape != gradients.shape:
        trial.fail(f"{what} flattens to {len(weights)} weights and {len(gradients)} gradients")
    # A frozen weight has no gradient to line up.
    trained = weights if np.array_equal(gradients, weights) else np.where(gradients, weights, 0)
    expect_equal(
        trial, gradients, trained, f"the flat weights and gradients of {what} are out of line"
    )


@case(
    kind="sharing",
    source=_sources.CLONE_THEN_FLATTEN,
    fix="Share gradients with their weights: clone('weight', 'bias', 'gradWeight', 'gradBias').",
    subjects=[SIAMESE, LANGUAGE_MODEL],
    any_model=True,
    requires=[*WHOLE, flatten_views, model_copies],
    fault=vectors_flatten_apart,
    shortcuts=ANY_INSTANCE,
)
def shared_weights_share_gradients(trial: Trial) -> None:
    """Flat weights and flat gradients line up, or flattening refuses."""
    model = trial.build().model
    weights_of(trial, model)
    try:
        _expect_aligned(trial, [model], "the model")
    except Refused as refusal:
        trial.fail(str(refusal))
    if trial.has_fixture:  # This tries the framework, not the model, in four times its memory.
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
    shortcuts=ANY_INSTANCE,
)
def flatten_twice(trial: Trial) -> None:
    """A second flatten gives the same vector, with tied weights too."""
    framework, model = trial.framework, trial.build().model
    weights_of(trial, model)
    first = framework.numpy(framework.flatten([model])[0])
    with trial.attempt("a second flatten"):
        second = framework.peek(framework.flatten([model])[0])
    expect_equal(trial, second, first, "the second vector differs from the first")
