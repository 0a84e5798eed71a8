"""Clones that share their weights with a recurrent model."""

from collections.abc import Iterator
from contextlib import suppress
from unittest.mock import patch

from nncompat import Refused, Trial, case, fault
from nncompat.reference.storage import Storage
from nncompat_cases import _sources
from nncompat_cases._clone_faults import step_copies_lose_storage, step_copies_stay_private
from nncompat_cases._outputs import expect_equal, expect_same_outputs, precision
from nncompat_cases._shortcuts import ANY_INSTANCE, ANY_SAMPLES, TYPICAL_SAMPLES
from nncompat_cases._weights import (
    compute_gradients,
    descend,
    distinct,
    disturb,
    peak,
    peek,
    safe_rate,
    snapshot,
    train_step,
    weights_of,
)
from nncompat_cases.copying import model_copies
from nncompat_cases.flattening import FLATTENS
from nncompat_cases.numerics import gradients_are_finite
from nncompat_cases.pytorch.copies import copy_is_independent
from nncompat_fixtures import SEQ2SEQ, SIAMESE

_FIX = "Make the clone share every weight, in its time-step copies too."


@case(
    kind="clone",
    source=_sources.CLONE_THEN_FLATTEN,
    fix=_FIX,
    subjects=[SIAMESE, SEQ2SEQ],
    any_model=True,
    requires=[*FLATTENS, gradients_are_finite],
    fault=step_copies_lose_storage,
    shortcuts=ANY_SAMPLES,
)
def clone_then_flatten(trial: Trial) -> None:
    """A sharing clone of a trained model flattens."""
    framework, example = trial.framework, trial.build()
    weights_of(trial, example.model)
    train_step(trial, example)
    framework.zero_gradients(example.model)
    twin = framework.clone(example.model, share="weights and gradients")
    with trial.attempt("flattening the clone"):
        flat = framework.numpy(framework.flatten([twin])[0])
    original = framework.peek(framework.flatten([example.model])[0])
    expect_equal(trial, flat, original, "the clone flattens to other weights")


@case(
    kind="clone",
    source=_sources.CLONE_THEN_FLATTEN,
    fix=_FIX,
    subjects=[SIAMESE],
    any_model=True,
    requires=[*FLATTENS, gradients_are_finite],
    fault=step_copies_lose_storage,
    shortcuts=TYPICAL_SAMPLES,
)
def siamese_flatten(trial: Trial) -> None:
    """A model and its clone flatten together to one set of weights, and train."""
    framework, example = trial.framework, trial.build()
    weights_of(trial, example.model)
    if trial.has_fixture:  # For a user's model, clone-then-flatten has tried a trained one.
        train_step(trial, example)
        framework.zero_gradients(example.model)
    twin = example.on(framework.clone(example.model, share="weights and gradients"))
    pair = [example.model, twin.model]
    with trial.attempt("flattening a model with its clone"):
        together = len(framework.flatten(pair)[0])
    alone = len(framework.flatten([example.model])[0])
    trial.expect(together == alone, f"the pair has {together} weights, and one model {alone}")

    compute_gradients(trial, example, twin)
    before = snapshot(trial, weights_of(trial, example.model))
    steps = peek(trial, distinct(framework.gradients(example.model)))
    rate = safe_rate(map(peak, steps.values()))
    expected = {name: before[name] for name in steps}
    for name in expected:
        expected[name] -= steps.pop(name) * rate  # In place: NumPy 1 would widen a zero-dim weight.
    descend(*framework.flatten(pair), rate)  # Only now, or a gradient that it loses would not show.
    for which, model in zip(("model", "clone"), pair, strict=True):
        after = peek(trial, weights_of(trial, model))
        after = {name: after[name] for name in expected}
        message = f"a step on the flat vector does not train the {which}"
        trial.expect_close(
            after, expected, message, rtol=8 * precision(trial, model), equal_nan=True
        )


@case(
    kind="clone",
    source=_sources.CLONE_THEN_FLATTEN,
    fix=_FIX,
    subjects=[SIAMESE, SEQ2SEQ],
    any_model=True,
    requires=[model_copies, copy_is_independent, gradients_are_finite],
    fault=step_copies_stay_private,
    shortcuts=TYPICAL_SAMPLES,
)
def clone_shares_every_step(trial: Trial) -> None:
    """Every time step of a sharing clone uses the shared weights."""
    example = trial.build()
    weights_of(trial, example.model)
    train_step(trial, example)
    twin = example.on(trial.framework.clone(example.model, share="weights and gradients"))
    disturb(trial, example.model)
    # Only training mode runs the time-step copies.
    weights = distinct(weights_of(trial, example.model)).values()
    values = [weight.clone() for weight in weights]
    expected = trial.outputs(example, training=True)
    for weight, before in zip(weights, values, strict=True):
        weight.copy_(before)  # Forward may move weights, as it does a momentum teacher's.
    actual = trial.outputs(twin, training=True)
    expect_same_outputs(
        trial,
        actual,
        expected,
        "after an update, the clone's output is not the model's",
        training=True,
    )


@fault(symptom="comes? apart")
def flatten_moves_one_model() -> Iterator[None]:
    """Flattening moves one model's weights, and silently leaves its clone's behind."""
    with patch.object(Storage, "followers", return_value=[]):
        yield


@case(
    kind="clone",
    source=_sources.CLONE_THEN_FLATTEN,
    fix="Put the model and its clone in one container, and flatten that.",
    subjects=[SIAMESE],
    any_model=True,
    requires=FLATTENS,
    fault=flatten_moves_one_model,
    shortcuts=ANY_INSTANCE,
)
def flatten_outside_clone(trial: Trial) -> None:
    """Flattening keeps the sharing with a clone held elsewhere, or refuses."""
    framework, model = trial.framework, trial.build().model
    weights_of(trial, model)
    twin = framework.clone(model, share="weights and gradients")
    with suppress(Refused):
        framework.flatten([model])
    disturb(trial, model)
    actual, expected = (peek(trial, weights_of(trial, each)) for each in (twin, model))
    expect_equal(trial, actual, expected, "the model and its clone come apart")
