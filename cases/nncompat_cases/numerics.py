"""The model trains, and its outputs and gradients are numbers."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

from nncompat import Blame, Trial, case, fault
from nncompat.reference import nn
from nncompat_cases import _sources
from nncompat_cases._shortcuts import ANY_INSTANCE
from nncompat_cases._weights import compute_gradients, first_step, summarise
from nncompat_cases.prerequisites import MODELS, model_runs
from nncompat_cases.pytorch.memory import memory_is_initialised


@fault(symptom="holds NaN", constructed=True)
def tanh_overflows() -> Iterator[None]:
    """Tanh is computed from powers that overflow."""

    def update_output(self: nn.Tanh, input: Any) -> tuple[Any, Any]:
        grown = (input * 2).exp() * 1e38 * 1e38
        output = (grown - 1e38) / (grown + 1e38)
        return output, output

    with patch.object(nn.Tanh, "update_output", update_output):
        yield


@case(
    kind="gradient",
    source=_sources.AUTOGRAD,
    fix="Keep the argument in range: clamp it, add an epsilon, or mask with a finite value.",
    subjects=MODELS,
    any_model=True,
    requires=[model_runs, memory_is_initialised],
    fault=tanh_overflows,
    shortcuts=ANY_INSTANCE,
)
def outputs_are_numbers(trial: Trial) -> None:
    """The output has no NaN, and is not infinite throughout."""
    example = trial.build()
    invalid = [
        name
        for name, values in trial.outputs(example).items()
        if np.isnan(values).any() or (values.size > 1 and np.isinf(values).all())
    ]
    cause = trial.framework.find_nan(example, backward=False) if invalid else {}
    trial.expect(not invalid, f"{summarise(invalid)} holds NaN, or only infinities", **cause)


@fault(symptom="expanded tensor cannot be updated", constructed=True)
def gradient_is_overwritten() -> Iterator[None]:
    """Tanh writes its gradient into a tensor that is only an expanded view."""

    def update_gradients(self: nn.Tanh, input: Any, grad_output: Any, saved: Any) -> Any:
        return saved.new_empty().fill_(1).expand(*saved.shape).sub_(saved * saved) * grad_output

    with patch.object(nn.Tanh, "update_gradients", update_gradients):
        yield


@case(
    kind="gradient",
    source=_sources.AUTOGRAD,
    fix="Correct that line. If it works in place, as += and inplace=True do, make a new tensor.",
    subjects=MODELS,
    any_model=True,
    requires=[outputs_are_numbers],
    fault=gradient_is_overwritten,
    shortcuts=ANY_INSTANCE,
)
def model_trains(trial: Trial) -> None:
    """A training step runs: forward, backward and an update."""
    with trial.attempt("a training step"):
        trial.recall(first_step)


@fault(symptom="is not finite", constructed=True)
def slope_from_no_step() -> Iterator[None]:
    """The slope of Tanh is taken as a difference quotient over a step that rounds to zero."""

    def update_gradients(self: nn.Tanh, input: Any, grad_output: Any, saved: Any) -> Any:
        nearby = input + 1e-30
        return grad_output * (nearby.tanh() - saved) / (nearby - input)

    with patch.object(nn.Tanh, "update_gradients", update_gradients):
        yield


def _origin_of_nan(trial: Trial) -> Blame:
    """An experiment, so that it has the random draws of the first step."""
    compute_gradients(trial, example := trial.build())
    trial.reseed()
    return trial.framework.find_nan(example, backward=True)


@case(
    kind="gradient",
    source=_sources.AUTOGRAD,
    fix="Keep the argument away from where the slope is infinite, with an epsilon or a clamp. "
    "Masking the result afterwards does not help.",
    subjects=MODELS,
    any_model=True,
    requires=[model_trains],
    fault=slope_from_no_step,
    shortcuts=ANY_INSTANCE,
)
def gradients_are_finite(trial: Trial) -> None:
    """The gradients have no NaN or infinity."""
    peaks = trial.recall(first_step) or trial.skip("the model has nothing to train")
    invalid = [name for name, peak in peaks.items() if not np.isfinite(peak)]
    cause = trial.recall(_origin_of_nan) if invalid else {}
    trial.expect(not invalid, f"the gradient of {summarise(invalid)} is not finite", **cause)
