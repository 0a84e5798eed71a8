"""Everything that the model trains is known to its optimiser, its checkpoint and `.to()`."""

from functools import cache, partial
from typing import Any

from nncompat import Example, Trial
from nncompat_cases import _sources
from nncompat_cases._shortcuts import ANY_SAMPLES
from nncompat_cases._weights import summarise
from nncompat_cases.prerequisites import model_builds, model_runs
from nncompat_cases.pytorch._toolkit import (
    build_module,
    calling,
    model_case,
    origins,
    structure,
    torch,
    tracing,
    trees,
)


def _strays(model: Any) -> dict[str, list[str]]:
    """By attribute, the trainable tensors in it that `parameters()` does not list."""
    registered, found = set(model.parameters()), dict[str, list[str]]()
    attributes = structure.attributes(model)
    for name, tensor in structure.held_tensors(model).items():
        if tensor.requires_grad and not registered.issuperset(calling.graph_leaves([tensor])):
            holder = next(path for path in structure.prefixes(name) if path in attributes)
            found.setdefault(holder, []).append(name)
    return {path: names for path, names in found.items() if not _holds(attributes[path], model)}


def _holds(attribute: Any, model: Any) -> bool:
    """A reference back to something that holds the model, which is not the model's to register."""
    held = trees.leaves(attribute)
    return any(isinstance(m, torch.nn.Module) and model in m.modules() for _, m in held)


@model_case(
    kind="registration",
    source=_sources.NESTED_REGISTRATION,
    fix="Use nn.ModuleList, nn.ModuleDict or nn.ParameterList for a collection, and assign an "
    "nn.Parameter itself: the result of .to(), or of arithmetic on one, is a plain tensor.",
    requires=[model_builds],
)
def weights_are_registered(trial: Trial) -> None:
    """Every trainable tensor that the model holds is among its parameters."""
    strays = _strays(build_module(trial).model)
    message = "parameters() lacks {}, so no optimiser, checkpoint or cast reaches it"
    trial.expect_none(
        (message.format(summarise(names)), {"module": path}) for path, names in strays.items()
    )


def _made_or_hidden(example: Example, known: set[Any], training: bool) -> dict[Any, Any]:
    """The parameters and stateful layers that a call uses but `known` lacks, with their cause."""
    record, found = tracing.observe(example, training), dict[Any, Any]()
    paths = cache(partial(structure.paths_by_memory, example.model))
    for op in record.ops:
        stray: list[Any] = [
            t for t in op.inputs if isinstance(t, torch.nn.Parameter) and t.requires_grad
        ]
        if op.in_library and op.layer is not None:
            stray += op.layer.buffers(recurse=False) if op.layer not in known else ()
        for tensor in stray:
            if tensor not in known:
                path = paths().get(structure.memory_of(tensor))
                hidden_layer = op.layer is not None and op.layer not in known
                at = origins.made(op.layer) if op.layer is not None and hidden_layer else op.at
                found.setdefault(origins.locate(example.model, path) if path else at, path)
    return found


@model_case(
    kind="registration",
    source=_sources.MODULES,
    fix="Create the layer or parameter in __init__ and assign it to an attribute. If its size "
    "depends on the input, use one of the nn.Lazy layers.",
    requires=[model_runs],
    shortcuts=ANY_SAMPLES,
)
def forward_uses_registered_weights(trial: Trial) -> None:
    """Forward uses only the parameters that an optimiser made beforehand would have."""
    example = build_module(trial)
    model = example.model
    given = [leaf for _, leaf in trees.leaves([example.args, example.kwargs])]
    owners = [model, *(leaf for leaf in given if isinstance(leaf, torch.nn.Module))]
    known = {
        x for owner in owners for x in (*owner.modules(), *owner.parameters(), *owner.buffers())
    }
    found = _made_or_hidden(example, known, training=True) | _made_or_hidden(example, known, False)
    message = (
        "forward uses {}, which parameters() did not list before the call, so nothing trains it"
    )
    trial.expect_none(
        (message.format(path or "a weight"), {"module": path, "at": None if path else at})
        for at, path in found.items()
    )
