"""Layers and instances that are meant to be separate do not share their weights."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from nncompat import Blame, Example, Trial
from nncompat_cases import _sources
from nncompat_cases._outputs import difference
from nncompat_cases._shortcuts import TYPICAL_SAMPLES
from nncompat_cases._weights import summarise, train_step
from nncompat_cases.numerics import gradients_are_finite
from nncompat_cases.prerequisites import model_builds
from nncompat_cases.pytorch._changes import changed_attributes, fingerprints
from nncompat_cases.pytorch._toolkit import (
    build_module,
    model_case,
    origins,
    structure,
    torch,
    tracing,
    trees,
)
from nncompat_cases.pytorch.state import evaluation_repeats


def _accidental_twins(model: Any) -> Iterator[tuple[str, Blame]]:
    first: dict[int, tuple[str, Any]] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        earlier, original = first.setdefault(id(module._parameters), (path, module))
        if earlier == path or not any(weight.requires_grad for weight in module.parameters()):
            continue
        container = path.rpartition(".")[0]
        if module is not original:
            yield (
                f"{path} is a shallow copy of {earlier}, and has the very same weights",
                {"module": path},
            )
        # A layer that is shared on purpose gets a name first. One made inside `[...] * n` does not.
        elif container == earlier.rpartition(".")[0] and path.rpartition(".")[2].isdigit():
            made = origins.made(module)
            if made and made == origins.locate(model, path):
                yield (
                    f"the layers of {container or 'the model'} are one layer, repeated",
                    {"at": made},
                )


@model_case(
    kind="sharing",
    source=_sources.MODULES,
    fix="Make each layer anew, as in [make() for _ in range(n)], or with copy.deepcopy. "
    "To share one on purpose, assign it to a variable first.",
    requires=[model_builds],
)
def layers_are_distinct(trial: Trial) -> None:
    """No layer is tied to another by `[layer] * n` on a new layer, or by a shallow copy."""
    trial.expect_none(_accidental_twins(build_module(trial).model))


def _hands_out_shared_weights(factory: Any) -> bool:
    """Whether the factory itself names a model or a tensor that was made outside it."""
    with suppress(TypeError):
        seen = inspect.getclosurevars(getattr(factory, "func", factory))
        bound = [
            getattr(factory, name, ()) for name in ("args", "keywords", "__defaults__", "__self__")
        ]
        given = trees.leaves([seen.nonlocals, seen.globals, bound])
        return any(isinstance(leaf, torch.nn.Module | torch.Tensor) for _, leaf in given)
    return False


def _shared_attribute(model: Any, path: str) -> Blame:
    """A default argument, if one is a layer or a tensor, and else the line that sets `path`."""
    parts = path.split(".")
    for depth in range(len(parts)):
        constructor = type(model.get_submodule(".".join(parts[:depth]))).__init__
        defaults = trees.leaves(getattr(constructor, "__defaults__", ()))
        if any(isinstance(value, torch.nn.Module | torch.Tensor) for _, value in defaults):
            return {"module": path, "at": origins.defined(constructor)}
    return {"module": path}


def _write_outside(example: Example) -> Blame:
    """The line that writes to a tensor which is neither the instance's nor made in the call."""
    record, own = tracing.trace(example, training=True), structure.addresses(example.model).values()
    for op in record.ops:
        if any(
            record.producer(t) is None and structure.memory_of(t) not in own for t in op.written
        ):
            return record.blame(op)
    return {}


@model_case(
    kind="sharing",
    source=_sources.MODULES,
    fix="Create it in __init__: a class attribute or a default argument is made only once.",
    requires=[gradients_are_finite, evaluation_repeats],
    compares_outputs=True,
    shortcuts=TYPICAL_SAMPLES,
)
def instances_are_independent(trial: Trial) -> None:
    """Training one instance of the model does not change another."""
    example = build_module(trial)
    reused = trial.reused_tensors()
    if reused and (
        len(reused) == len(trial.framework.addresses(example.model)) > 2
        or _hands_out_shared_weights(trial.factory)
    ):
        trial.skip("the factory returns the same weights on each call")
    other = trial.build(variant=1)
    expected = trial.outputs(other)
    own_start, others_start = reused and fingerprints(example.model), fingerprints(other.model)
    for _ in range(2):
        train_step(trial, example)
    trial.framework.zero_gradients(example.model)
    trial.build(variant=2)
    changed = changed_attributes(example.model, own_start) if own_start else []
    if trained := [name for name in changed if name in reused]:
        trial.fail(
            f"all instances share {summarise(trained)}",
            **_shared_attribute(example.model, trained[0]),
        )
    shared = changed_attributes(other.model, others_start)
    found = difference(trial, trial.outputs(other), expected)
    cause = (
        (_shared_attribute(example.model, shared[0]) if shared else _write_outside(example))
        if found
        else {}
    )
    trial.expect(
        not found, f"making or training one instance changes another's output: {found}", **cause
    )
