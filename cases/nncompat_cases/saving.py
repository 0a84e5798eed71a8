"""A saved model comes back whole, and trains on."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

from nncompat import Example, Trial, case, fault
from nncompat.reference import Tensor, nn
from nncompat.reference.backends.opencl import OpenCLBackend
from nncompat_cases import _sources
from nncompat_cases._outputs import expect_equal, expect_same_outputs, outputs_if_any, precision
from nncompat_cases._shortcuts import TYPICAL_SAMPLES
from nncompat_cases._weights import (
    compute_gradients,
    descend,
    expect_same_ties,
    find_ties,
    peak,
    peek,
    safe_rate,
    weights_of,
)
from nncompat_cases.flattening import FLATTENS
from nncompat_cases.numerics import gradients_are_finite
from nncompat_cases.prerequisites import WHOLE
from nncompat_cases.pytorch.memory import memory_is_initialised
from nncompat_fixtures import LANGUAGE_MODEL, SEQ2SEQ, SIAMESE


@fault(symptom="no longer shares memory", constructed=True)
def tensors_are_saved_alone() -> Iterator[None]:
    """Each tensor is saved alone, so tied weights come back untied."""
    sound_save = nn.Module.save

    def save(self: nn.Module, path: Any) -> None:
        untied = self.clone()
        for tensor in untied.all_tensors():
            tensor.set_(tensor.clone())
        sound_save(untied, path)

    with patch.object(nn.Module, "save", save):
        yield


@case(
    kind="serialize",
    source=_sources.OPENCL_PORT,
    fix="Keep only data in the model's fields: no lambda, local class or open resource.",
    subjects=[SIAMESE, LANGUAGE_MODEL],
    any_model=True,
    requires=WHOLE,
    spoiled_by=[memory_is_initialised],  # Two outputs would then agree or not by chance.
    fault=tensors_are_saved_alone,
    compares_outputs=True,
    shortcuts=TYPICAL_SAMPLES,
)
def save_and_load(trial: Trial) -> None:
    """The whole model can be saved, and comes back with the same values and the same ties."""
    framework, example = trial.framework, trial.build()
    model = example.model
    with trial.attempt("saving and loading the model"):
        loaded = framework.reload(model)
    actual, expected = (peek(trial, framework.state_dict(each)) for each in (loaded, model))
    expect_equal(trial, actual, expected, "it comes back changed")
    before, after = (find_ties(trial, framework.parameters(each)) for each in (model, loaded))
    expect_same_ties(trial, before, after, "saving and loading")
    if (outputs := outputs_if_any(trial, example)) is not None:
        with trial.attempt("running the loaded model"):
            actual = trial.outputs(example.on(loaded))
        expect_same_outputs(trial, actual, outputs, "the loaded model computes something else")
        with trial.attempt("saving the model after it has run"):
            framework.reload(model)


@fault(symptom="maskedSelect is not implemented", backends=["opencl"])
def flatten_needs_masked_select() -> Iterator[None]:
    """Flattening a model that was flat once goes through masked select, which OpenCL lacks."""
    sound_get_parameters = nn.Module.get_parameters

    def get_parameters(self: nn.Module) -> tuple[Tensor, Tensor]:
        first = self.parameters()[0][0]
        if first.storage.size > first.size:  # It may have holes, to be squeezed out.
            used = Tensor.upload(np.ones(first.storage.size, np.uint8), first.backend)
            first.whole().masked_select(used)
        return sound_get_parameters(self)

    missing = NotImplementedError("maskedSelect is not implemented")
    with (
        patch.object(nn.Module, "get_parameters", get_parameters),
        patch.object(OpenCLBackend, "masked_select", side_effect=missing),
    ):
        yield


def _flat_step(trial: Trial, example: Example) -> Any:
    """Train for a step on the flat vector, and return it."""
    compute_gradients(trial, example)
    weights, gradients = trial.framework.flatten([example.model])
    descend(weights, gradients, safe_rate([peak(trial.framework.peek(gradients))]))
    trial.framework.zero_gradients(example.model)
    return trial.framework.peek(weights)


@case(
    kind="serialize",
    source=_sources.OPENCL_PORT,
    fix="Keep all state that training needs in the model, and flatten again after loading it.",
    subjects=[SEQ2SEQ],
    any_model=True,
    requires=[*FLATTENS, save_and_load, gradients_are_finite],
    fault=flatten_needs_masked_select,
    shortcuts=TYPICAL_SAMPLES,
)
def flatten_after_save(trial: Trial) -> None:
    """A model that is trained, saved and flattened again trains on as if it had not been saved."""
    example = trial.build()
    weights_of(trial, example.model)
    _flat_step(trial, example)
    with trial.attempt("training on after saving"):
        resumed = _flat_step(trial, example.on(trial.framework.reload(example.model)))
    expected, rounding = _flat_step(trial, example), max(1e-4, 8 * precision(trial, example.model))
    message = "the loaded model trains differently"
    trial.expect_close(resumed, expected, message, rtol=rounding, atol=rounding, equal_nan=True)
