"""A deep copy is a model of its own, and buffers that alias stay aliased."""

import inspect
import weakref
from contextlib import suppress
from typing import Any

from nncompat import Trial
from nncompat_cases import _sources
from nncompat_cases._outputs import difference
from nncompat_cases._shortcuts import TYPICAL_SAMPLES
from nncompat_cases._weights import disturb, train_step
from nncompat_cases.copying import model_copies
from nncompat_cases.numerics import gradients_are_finite
from nncompat_cases.pytorch._changes import changed_attributes, fingerprints
from nncompat_cases.pytorch._toolkit import (
    build_module,
    model_case,
    origins,
    structure,
    torch,
    trees,
)
from nncompat_cases.pytorch.state import evaluation_repeats


def _captured(value: Any) -> list[Any]:
    """What a function holds on to. `deepcopy` copies none of it."""
    function = getattr(value, "__func__", getattr(value, "func", value))
    found = [getattr(value, "__self__", None), getattr(function, "__defaults__", None)]
    if isinstance(value, weakref.ref):
        found.append(value())
    for cell in (
        getattr(function, "__closure__", None) or () if inspect.isfunction(function) else ()
    ):
        with suppress(ValueError):  # An empty cell.
            found += [cell.cell_contents, getattr(cell.cell_contents, "__self__", None)]
    return found


def _link_to(original: Any, twin: Any) -> str | None:
    """The attribute through which the twin reaches a part of the original."""
    parts = [*original.modules(), *original.parameters(), *structure.attributes(original).values()]
    own = {id(part) for part in parts if hasattr(part, "__dict__") or isinstance(part, list | dict)}
    for path, value in structure.attributes(twin).items():
        held = [value, *(leaf for _, leaf in trees.leaves(value))]
        if any(id(thing) in own for each in held for thing in _captured(each)):
            return path
    return None


@model_case(
    kind="clone",
    source=_sources.CLONE_THEN_FLATTEN,
    fix="Use a method or a module-level function in place of a closure over the model: "
    "deepcopy does not copy what a closure refers to.",
    requires=[model_copies, evaluation_repeats],
    compares_outputs=True,
    shortcuts=TYPICAL_SAMPLES,
)
def copy_is_independent(trial: Trial) -> None:
    """A deep copy computes with its own weights, and with all of them."""
    example = build_module(trial)
    twin = example.on(trial.framework.clone(example.model))
    link = _link_to(example.model, twin.model)
    for stage in ("the original has changed", "both have changed"):
        expected = trial.outputs(example)
        disturb(trial, example.model)
        with trial.attempt("running a copy", **({"module": link} if link else {})):
            found = difference(trial, trial.outputs(twin), expected)
        message = f"once {stage}, the copy's output is not what its own weights give: {found}"
        if not trial.expect(not found, message, module=link):
            break
        disturb(trial, twin.model)


@model_case(
    kind="sharing",
    source=_sources.MODULE_2012,
    fix="Clone the tensor if it is to be separate. If it is to follow, compute it in forward.",
    requires=[gradients_are_finite],
)
def aliases_survive_a_cast(trial: Trial) -> None:
    """A buffer or attribute that aliases a changing tensor still does after a cast."""
    example = build_module(trial)
    model = example.model

    def groups() -> list[set[str]]:
        tensors = dict(model.named_parameters()) | structure.held_tensors(model)
        found: dict[Any, set[str]] = {}
        for name, tensor in tensors.items():
            if tensor.is_floating_point() and trees.is_dense(tensor):
                found.setdefault((structure.memory_of(tensor), tensor.data_ptr()), set()).add(name)
        return [names for names in found.values() if len(names) > 1]

    weights = dict(model.named_parameters()).keys()
    aliased = [names for names in groups() if names - weights]
    if not aliased:
        trial.skip("no buffer or attribute shares memory with another tensor")
    before = fingerprints(model)
    train_step(trial, example)
    changed, aliased = changed_attributes(model, before), [g for g in groups() if g in aliased]
    trial.framework.cast(
        example, "float32" if structure.float_type(model) == torch.float64 else "float64"
    )
    after = groups()
    broken = [
        sorted(names) for names in aliased if names not in after and not names.isdisjoint(changed)
    ]
    message = "{} are one tensor until the model is cast or moved, and then no longer"
    trial.expect_none(
        (message.format(" and ".join(names)), {"module": origins.latest(model, names)})
        for names in broken
    )
