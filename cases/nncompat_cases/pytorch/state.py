"""What a call leaves behind: in its inputs, and in the model."""

import re
from functools import cache
from typing import Any

from nncompat import Blame, Example, Trial, first_difference
from nncompat_cases import _sources
from nncompat_cases._outputs import difference
from nncompat_cases._shortcuts import ANY_SAMPLES, TYPICAL_SAMPLES
from nncompat_cases._weights import compute_gradients, train_step
from nncompat_cases.numerics import gradients_are_finite, outputs_are_numbers
from nncompat_cases.pytorch._changes import changed_attributes, fingerprints, writer_of
from nncompat_cases.pytorch._toolkit import (
    calling,
    model_case,
    structure,
    torch,
    tracing,
    trees,
)
from nncompat_cases.pytorch.modes import mode_is_the_callers

# These leave some values as they are, and lose others for good.
_LOSSY = re.compile(r"clamp|clip|relu|elu|hardtanh|threshold|nan_to_num|abs|masked_fill")


def _conditional_write(writers: list[Any]) -> Any:
    """A write that may happen to change nothing. Of two assignments, one may undo the other."""
    is_one_assignment = [op.name for op in writers] == ["__setitem__"]
    return next((op for op in writers if is_one_assignment or _LOSSY.search(op.name)), None)


def _contents(example: Example) -> dict[str, dict[str, Any]]:
    """The values in each argument, by their paths."""
    args, kwargs = example.inputs()
    named = {**{f"argument {i}": arg for i, arg in enumerate(args, start=1)}, **kwargs}
    return {
        name: {
            path.replace("output", name, 1): values for path, values in trees.arrays(arg).items()
        }
        for name, arg in named.items()
    }


def _is_handed_back(argument: Any, output: Any) -> bool:
    """An object that is passed in to be filled and then returned, as a key-value cache is."""
    is_plain = torch.is_tensor(argument) or isinstance(argument, list | dict)
    return not is_plain and any(part is argument for _, part in trees.children(output))


@model_case(
    kind="state",
    source=_sources.AUTOGRAD,
    fix="Compute a new tensor, as in x = x * s, or clone the input before writing to it.",
    requires=[outputs_are_numbers],
)
def inputs_are_left_alone(trial: Trial) -> None:
    """A call does not change its inputs."""
    example = trial.build()
    for training in (False, True):
        given = calling.fresh_inputs(example)
        before, inputs = _contents(given), trees.input_tensors(given)
        record = tracing.observe(given, training, copy_inputs=False)
        memory = {structure.memory_of(tensor) for tensor in inputs.values()}
        writers = [op for op in record.ops if memory & set(map(structure.memory_of, op.written))]
        cause = record.blame(next(iter(writers), None), setting=True)
        arguments = trees.arguments(given)
        for (name, after), argument in zip(_contents(given).items(), arguments, strict=True):
            change = first_difference(after, before[name], rtol=0, atol=0, equal_nan=True)
            is_wrong = change and not _is_handed_back(argument, record.output)
            if not trial.expect(not is_wrong, f"the call changes its input: {change}", **cause):
                return
        if (op := _conditional_write(writers)) and not any(
            _is_handed_back(argument, record.output) for argument in arguments
        ):
            message = f"the call writes to its input with {op.name}, which other values would show"
            trial.fail(message, **record.blame(op, setting=True))
    if not trial.expectations:
        trial.skip("the model takes no input")


@model_case(
    kind="state",
    source=_sources.MODULES,
    fix="Change state only if self.training, and reset what belongs to one call at its start.",
    requires=[mode_is_the_callers],
    compares_outputs=True,
    shortcuts=TYPICAL_SAMPLES,
)
def evaluation_repeats(trial: Trial) -> None:
    """In evaluation mode a call repeats, given the same seed, and moves no weight or buffer."""
    example = trial.build()
    model, first = example.model, trial.outputs(example)
    # The first call may fill caches. What the second changes as well, every call changes.
    before = fingerprints(model)
    with trial.attempt("a second call"):
        second = trial.outputs(example)
    changed = changed_attributes(model, before)
    found = difference(trial, second, first) or difference(trial, trial.outputs(example), first)
    state = model.state_dict()
    saved = [name for name in changed if name in state and not _observes(model, name)]
    cause = writer_of(example, (saved or changed)[0]) if (found or saved) and changed else Blame()
    if trial.expect(not found, f"a second call gives another output: {found}", **cause):
        trial.expect(
            not saved, f"each call in evaluation mode changes {', '.join(saved[:3])}", **cause
        )


def _observes(model: Any, name: str) -> bool:
    """PyTorch's quantisation observers are meant to learn in evaluation mode."""
    return type(model.get_submodule(name.rpartition(".")[0])).__module__.startswith("torch.ao.")


def _graph_sizes(model: Any) -> dict[str, int]:
    """For each attribute, how many autograd nodes and hooks it keeps alive."""
    sizes = {}
    for name, value in structure.attributes(model).items():
        hooks = len(value) if name.endswith("_hooks") and isinstance(value, dict) else 0
        sizes[name] = hooks or len(calling.graph_nodes(list(trees.tensors(value).values())))
    return sizes


@model_case(
    kind="state",
    source=_sources.AWD_LSTM,
    fix="Detach a tensor before keeping it, or update it under no_grad. Register hooks once.",
    requires=[gradients_are_finite],
    shortcuts=ANY_SAMPLES,
)
def steps_leave_no_graph(trial: Trial) -> None:
    """Training runs step after step, and what the model keeps alive does not grow."""
    example, sizes = trial.build(), []
    for step in ("first", "second", "third"):
        with trial.attempt(f"the {step} training step"):
            train_step(trial, example)
        sizes.append(_graph_sizes(example.model))
    growing = [n for n, size in sizes[2].items() if sizes[0].get(n, 0) < sizes[1].get(n, 0) < size]
    name = growing[0] if growing else ""
    cause = writer_of(example, name, training=True) if growing else Blame()
    what = "hooks" if name.endswith("_hooks") else "the autograd graph"
    trial.expect(not growing, f"{name} keeps {what} of every step so far, so memory grows", **cause)


@model_case(
    kind="state",
    source=_sources.AUTOGRAD,
    fix="Do not keep a tensor from a call without gradients for one with them: make the cache "
    "in __init__, or key it on torch.is_inference_mode_enabled() and torch.is_grad_enabled().",
    requires=[gradients_are_finite],
    shortcuts=ANY_SAMPLES,
)
def trains_after_inference(trial: Trial) -> None:
    """A model that has run under inference_mode or no_grad still trains."""

    def trainable(example: Example) -> set[str]:
        return {name for name, w in example.model.named_parameters() if w.requires_grad}

    def trained(example: Example) -> set[str]:
        compute_gradients(trial, example)
        names = {name for name, w in example.model.named_parameters() if w.grad is not None}
        trial.framework.zero_gradients(example.model)
        return names

    def cached_under(context: Any) -> str | None:
        example = trial.build()
        before = fingerprints(example.model)
        with context():
            trial.outputs(example)
        return next(iter(changed_attributes(example.model, before)), None)

    usually_trained = cache(lambda: trained(trial.build()))
    for name, context in {"no_grad": torch.no_grad, "inference_mode": torch.inference_mode}.items():
        example = trial.build()
        at_first = trainable(example)
        try:
            with context():
                trial.outputs(example)
        except Exception as error:
            if "grad" in str(error).lower():
                trial.skip("the model takes gradients inside forward")
            with trial.attempt(f"a call under {name}"):
                raise
        with trial.attempt(f"training after a call under {name}"):
            missed = (at_first | trainable(example)) - trained(example)
        lost = sorted(missed and missed & usually_trained())
        message = f"after a call under {name}, {', '.join(lost[:3])} no longer gets a gradient"
        if not trial.expect(not lost, message, module=cached_under(context) if lost else None):
            break
