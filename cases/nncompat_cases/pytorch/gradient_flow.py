"""Every trainable parameter gets a gradient."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from nncompat import Blame, Example, Location, Trial
from nncompat_cases import _sources
from nncompat_cases._shortcuts import ANY_SAMPLES
from nncompat_cases._weights import first_step, summarise
from nncompat_cases.numerics import gradients_are_finite
from nncompat_cases.pytorch._toolkit import (
    build_module,
    calling,
    model_case,
    structure,
    torch,
    tracing,
    trees,
)

if TYPE_CHECKING:
    from nncompat.frameworks.torch.tracing import Op, Trace

_ROUTING = {"topk", "argmax", "argmin", "argsort", "sort", "multinomial", "max", "nonzero"}
_ATTEMPTS = 6


def _without_gradient(trial: Trial, example: Example) -> list[str]:
    """The parameters that several steps, with other seeds and inputs, all leave untouched."""
    model = example.model
    unreached = [name for name, weight in model.named_parameters() if weight.requires_grad]
    if all(map(trial.recall(first_step).get, unreached)):
        return []
    for attempt in range(_ATTEMPTS):
        inputs = trial.build(attempt) if attempt in (1, 2) else example
        trial.reseed(attempt)
        trial.framework.backward(inputs.on(model))
        weights = dict(model.named_parameters())
        unreached = [name for name in unreached if name in weights and weights[name].grad is None]
        if not unreached:
            break
    return unreached


def _outermost_unreached(model: Any, unreached: list[str]) -> dict[str, str]:
    """For each of these parameters, the largest module around it that gets no gradient at all."""
    lost = set(map(model.get_parameter, unreached))
    weights = model.named_parameters(remove_duplicate=False)
    reached = (name for name, weight in weights if weight.requires_grad and weight not in lost)
    live = {path for name in reached for path in structure.prefixes(name)}
    return {name: next(p for p in structure.prefixes(name) if p not in live) for name in unreached}


def _holds_experts(record: Trace, path: str) -> bool:
    """Whether it is a list of layers among which the input chooses, so that some may be idle."""
    owner = record.model.get_submodule(path)
    if not isinstance(owner, torch.nn.ModuleList | torch.nn.ModuleDict):
        return False
    experts = set(owner.modules())
    last_use = max((i for i, op in enumerate(record.ops) if op.layer in experts), default=0)
    for op in record.ops[:last_use]:
        choices = [tensor for tensor in op.outputs if not tensor.is_floating_point()]
        if op.name in _ROUTING and any(record.downstream(*choices)):
            return True
    return False


def _where_it_is_cut(record: Trace, flow: list[Op]) -> Op | None:
    """The operation in `flow` that drops the graph, preferring one whose values are still used."""
    outputs = {id(tensor) for tensor in trees.tensors(record.output).values()}

    def reaches_output(cut: Op) -> bool:
        later = (cut, *record.downstream(*cut.outputs))
        return any(id(tensor) in outputs for op in later for tensor in op.outputs)

    cuts = [op for op in flow if not any(op.nodes)]
    return next(filter(reaches_output, cuts), cuts[0]) if cuts else None


def _second_use_of_a_twin(record: Trace, path: str) -> Op | None:
    """A layer of the same type that runs twice beside an unused one is likely a slip."""
    owner, _, name = path.rpartition(".")
    siblings = dict(record.model.get_submodule(owner).named_children())
    for twin in siblings.values():
        uses = record.uses(next(twin.parameters(), None))
        if type(twin) is type(siblings.get(name)) and len(uses) > 1:
            return uses[-1]
    return None


def _why_unreached(record: Trace, name: str, path: str) -> tuple[str, Location | None]:
    flow = list(record.downstream(record.model.get_parameter(name)))
    if cut := _where_it_is_cut(record, flow):
        if cut.no_grad_at:
            return "runs with gradients off", cut.no_grad_at
        return f"is cut from the graph by {cut.name}", cut.at
    if flow:
        return "is computed and then discarded", flow[-1].at
    if use := _second_use_of_a_twin(record, path):
        return "is never used, while a layer like it runs twice", use.at
    return "is never used", None


def _explain_unreached(
    trial: Trial, example: Example, unreached: list[str]
) -> Iterator[tuple[str, Blame]]:
    """A finding for each line that is to blame, however many parameters it affects."""
    model, record = example.model, tracing.observe(example, training=True)
    if not any(t.is_floating_point() for t in trees.tensors(record.output).values()):
        trial.skip("the model returns no floating-point tensor")
    causes: dict[object, tuple[str, Location | None, dict[str, str]]] = {}
    is_routed = cache(partial(_holds_experts, record))
    for name, path in _outermost_unreached(model, unreached).items():
        if not is_routed(path.rpartition(".")[0]):
            how, at = _why_unreached(record, name, path)
            _, _, paths = causes.setdefault(at or path, (how, at, {}))
            paths[name] = path
    for how, at, paths in causes.values():
        # What holds them all, so that a waiver for one of them does not cover the rest.
        first, *rest = paths.values()
        around = (
            p
            for p in reversed(structure.prefixes(first))
            if all(f"{r}.".startswith(f"{p}.") for r in rest)
        )
        holder = next(around, None)
        yield f"no gradient reaches {summarise(list(paths))}: it {how}", Blame(at=at, module=holder)


@model_case(
    kind="gradient",
    source=_sources.AUTOGRAD,
    fix="Use it in a differentiable way, remove it, or freeze it with requires_grad_(False).",
    requires=[gradients_are_finite],
    shortcuts=ANY_SAMPLES,
)
def parameters_get_gradients(trial: Trial) -> None:
    """Every trainable parameter gets a gradient."""
    example = build_module(trial)
    model = example.model
    if isinstance(model, calling.MethodModel):
        trial.skip("one method need not use all of its module")
    if not any(weight.requires_grad for weight in model.parameters()):
        trial.skip("the model has nothing to train")
    unreached = _without_gradient(trial, example)
    trial.expect_none(_explain_unreached(trial, example, unreached) if unreached else ())
