"""A state dict holds all that is needed to carry on."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from nncompat import Blame, Example, Trial
from nncompat_cases import _sources
from nncompat_cases._outputs import difference
from nncompat_cases._shortcuts import TYPICAL_SAMPLES
from nncompat_cases._weights import train_step
from nncompat_cases.numerics import gradients_are_finite
from nncompat_cases.pytorch._changes import changed_attributes, fingerprints
from nncompat_cases.pytorch._toolkit import build_module, model_case, origins, structure, torch

_MOST_SUSPECTS = 8
_USED = "a model that ran before it loaded the checkpoint"


class _Receiver(NamedTuple):
    """The instance that loads the checkpoint."""

    variant: int  # Unless it is 0, it has other random numbers than the trained model started with.
    has_run: bool


def _trained(trial: Trial) -> Example:
    example = build_module(trial)
    for _ in range(2):
        train_step(trial, example)
    trial.framework.zero_gradients(example.model)
    return example


def _restored(trial: Trial, example: Example, state: Any, receiver: _Receiver) -> Example:
    fresh = example.on(trial.build(receiver.variant).model)
    if receiver.has_run:
        trial.outputs(fresh)
    own = fresh.model.state_dict()
    odd = [
        key
        for key in (*state, *own)
        if key not in own
        or key not in state
        or getattr(own[key], "shape", 0) != getattr(state[key], "shape", 0)
    ]
    overrides = (type(module)._load_from_state_dict for module in fresh.model.modules())
    at = (
        origins.declared(example.model, odd[0])
        if odd
        else next(filter(None, map(origins.defined, overrides)), None)
    )
    details = Blame(at=at, module=odd[0] if odd else None) if at or odd else {}
    fix = "Register it in __init__, with its final shape, so that a new model has it too."
    with trial.attempt("loading a checkpoint into a new model", fix=fix, **details):
        fresh.model.load_state_dict(state)
    return fresh


def _both_modes(trial: Trial, example: Example) -> list[Any]:
    return [trial.outputs(example, training) for training in (False, True)]


def _differs(trial: Trial, actual: list[Any], expected: list[Any]) -> str | None:
    return difference(trial, actual[0], expected[0]) or difference(
        trial, actual[1], expected[1], True
    )


def _unsaved(trial: Trial, state: Any, receiver: _Receiver, expected: list[Any]) -> str | None:
    """The attribute that, carried over too, makes the restored model right."""
    source = _trained(trial)
    before = fingerprints(_restored(trial, source, state, receiver).model)
    saved = source.model.state_dict()
    suspects = [name for name in changed_attributes(source.model, before) if name not in saved]
    for name in suspects[:_MOST_SUSPECTS] if len(suspects) > 1 else ():
        restored = _restored(trial, source, state, receiver)
        owner, _, field = name.rpartition(".")
        with suppress(Exception):
            value = copy.deepcopy(structure.attributes(source.model)[name])
            setattr(restored.model.get_submodule(owner), field, value)
            if not _differs(trial, _both_modes(trial, restored), expected):
                return name
    return next(iter(suspects), None)


def _differences(trial: Trial, example: Example, state: Any) -> Iterator[tuple[str, Blame]]:
    expected = _both_modes(trial, example)

    @cache
    def difference_in(receiver: _Receiver) -> str | None:
        restored = _restored(trial, example, state, receiver)
        with trial.attempt("running a restored model"):
            actual = _both_modes(trial, restored)
        return _differs(trial, actual, expected)

    # What the first would show, one of the others does, and it takes a call of the factory.
    receivers = _Receiver(1, False), _Receiver(0, False), _Receiver(1, True)
    if any(map(difference_in, receivers[1:])):
        receiver = next(filter(difference_in, receivers))
        name = _unsaved(trial, state, receiver, expected)
        which = _USED if receiver.has_run else "a restored model"
        reason = f", as {name} is not restored" if name else ""
        cause = Blame(module=name, at=origins.declared(example.model, name) if name else None)
        yield f"{which} gives another output{reason}: {difference_in(receiver)}", cause


@model_case(
    kind="serialize",
    source=_sources.SERIALIZATION,
    fix="Keep it in a persistent buffer (register_buffer), or recompute it from the saved weights.",
    requires=[gradients_are_finite],
    compares_outputs=True,
    shortcuts=TYPICAL_SAMPLES,
)
def checkpoint_restores_the_model(trial: Trial) -> None:
    """A new instance that loads a trained model's state dict computes what that model does."""
    example = _trained(trial)
    extras = (type(module).get_extra_state for module in example.model.modules())
    with trial.attempt(
        "torch.load(weights_only=True) of the state dict",
        at=next(filter(None, map(origins.returning, extras)), None),
        fix="Keep only tensors, numbers, strings and plain containers in the state dict.",
    ):
        state = structure.through_file(example.model.state_dict(), weights_only=True)
    nested = [key.removeprefix("0.") for key in torch.nn.Sequential(example.model).state_dict()]
    trial.expect(
        nested == list(state),
        "inside another module, the model's state dict has other keys",
        at=origins.defined(type(example.model).state_dict),
        fix="Pass destination, prefix and keep_vars on to super().state_dict.",
    )
    trial.expect_none(_differences(trial, example, state))
