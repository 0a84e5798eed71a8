"""Every trainable parameter gets a gradient that can move it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from nncompat import Blame, Example, Trial
from nncompat_cases import _sources
from nncompat_cases._weights import summarise, train_step
from nncompat_cases.numerics import gradients_are_finite
from nncompat_cases.pytorch._toolkit import (
    blame,
    build_module,
    calling,
    model_case,
    origins,
    torch,
    tracing,
    trees,
)

if TYPE_CHECKING:
    from nncompat.frameworks.torch.tracing import Op, Trace

_ROUTING = {"topk", "argmax", "argmin", "argsort", "sort", "multinomial", "max", "nonzero"}
_FLAT = {"round", "floor", "ceil", "trunc", "sign", "sgn", "heaviside"}
_ATTEMPTS = 6


def _without_gradient(trial: Trial, example: Example) -> list[str]:
    """The parameters that several steps, with other seeds and inputs, all leave untouched."""
    model = example.model
    unreached = [name for name, weight in model.named_parameters() if weight.requires_grad]
    for attempt in range(_ATTEMPTS):
        inputs = trial.build(attempt) if attempt in (1, 2) else example
        trial.reseed(attempt)
        trial.framework.backward(inputs.on(model))
        weights = dict(model.named_parameters())
        unreached = [name for name in unreached if name in weights and weights[name].grad is None]
        if not unreached:
            break
    return unreached


def _is_idle_expert(model: Any, name: str, unreached: list[str], record: Trace) -> bool:
    """One of several alike layers, among which the input chooses, and not chosen this time."""
    if not any(op.name in _ROUTING for op in record.ops):
        return False
    parts = name.split(".")
    for depth in range(len(parts) - 1):
        holder = model.get_submodule(".".join(parts[:depth]))
        if isinstance(holder, torch.nn.ModuleList | torch.nn.ModuleDict):
            siblings = [
                ".".join([*parts[:depth], key, *parts[depth + 1 :]]) for key in holder._modules
            ]
            prefix = ".".join(parts[: depth + 1])
            whole = all(
                f"{prefix}.{n}" in unreached
                for n, _ in model.get_submodule(prefix).named_parameters()
            )
            if whole and any(sibling not in unreached for sibling in siblings):
                return True
    return False


def _largest_unused(model: Any, name: str, unreached: list[str]) -> str:
    parts = name.split(".")
    for depth in range(1, len(parts)):
        path = ".".join(parts[:depth])
        weights = model.get_submodule(path).named_parameters(path)
        if all(n in unreached or not weight.requires_grad for n, weight in weights):
            return path
    return name


def _why_unreached(record: Trace, name: str, unreached: list[str]) -> tuple[str, Blame]:
    model = record.model
    path = _largest_unused(model, name, unreached)
    flow = list(record.downstream(model.get_parameter(name)))
    cuts = [op for op in flow if not any(op.nodes)]
    ends = {id(tensor) for tensor in trees.tensors(record.output).values()}
    if cuts:
        reaching = (
            op
            for op in cuts
            if any(id(t) in ends for o in (op, *record.downstream(*op.outputs)) for t in o.outputs)
        )
        cut = next(reaching, cuts[0])
        how = (
            "runs with gradients off" if cut.no_grad_at else f"is cut from the graph by {cut.name}"
        )
        return how, {"at": cut.no_grad_at or cut.at, "module": path}
    if flow:
        return "is computed and then discarded", {"at": flow[-1].at, "module": path}
    # A layer of the same type that runs twice beside it is most likely a slip of the name.
    owner = path.rpartition(".")[0]
    unused = dict(model.named_modules()).get(path)
    alike = [m for m in model.get_submodule(owner).children() if type(m) is type(unused)]
    for twin in alike:
        weight = next(twin.parameters(), None)
        lines = [op.at for op in record.ops if any(tensor is weight for tensor in op.inputs)]
        if len(lines) > 1:
            return "is never used, while a layer like it runs twice", {
                "at": lines[-1],
                "module": path,
            }
    return "is never used", {"module": path}


def _explain_unreached(
    trial: Trial, example: Example, unreached: list[str]
) -> Iterator[tuple[str, Blame]]:
    record = tracing.trace(example, training=True)
    if not any(t.is_floating_point() for t in trees.tensors(record.output).values()):
        trial.skip("the model returns no floating-point tensor")
    causes: dict[Any, tuple[str, Blame, list[str]]] = {}
    for name in unreached:
        if not _is_idle_expert(example.model, name, unreached, record):
            how, cause = _why_unreached(record, name, unreached)
            line = cause.get("at") or origins.locate(example.model, cause["module"] or "")
            causes.setdefault(line or cause["module"], (how, cause, []))[2].append(name)
    for how, cause, names in causes.values():
        yield f"no gradient reaches {summarise(names)}: it {how}", cause


@model_case(
    kind="gradient",
    source=_sources.AUTOGRAD,
    fix="Use it in a differentiable way, remove it, or freeze it with requires_grad_(False).",
    requires=[gradients_are_finite],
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


def _kills_gradient(op: Op, sizes: set[int]) -> bool:
    """Whether `op` has no slope by construction. A ReLU that is off for these inputs has one."""
    name = op.name.strip("_")
    if name in _FLAT:
        return True
    if name in ("softmax", "log_softmax") and 1 not in sizes:
        dim = op.argument(1, "dim")
        return isinstance(dim, int) and op.inputs[0].ndim > 0 and op.inputs[0].shape[dim] == 1
    if name == "layer_norm":
        return op.inputs[0].shape[-1] == 1
    weights = [t for t in op.inputs if isinstance(t, torch.nn.Parameter) and t.requires_grad]
    is_product = name in ("linear", "matmul", "mul", "mm", "bmm", "einsum") or name.startswith(
        "conv"
    )
    return is_product and bool(weights) and not weights[0].any()


@model_case(
    kind="gradient",
    source=_sources.AUTOGRAD,
    fix="Give the operation a slope: a straight-through estimate for a rounding, another dimension "
    "for a softmax over one element, or a random start for one of two zero layers in series.",
    requires=[gradients_are_finite],
)
def gradients_are_not_always_zero(trial: Trial) -> None:
    """No parameter's gradient is zero by construction. One that only starts at zero is fine."""
    example = build_module(trial)

    def gradients() -> dict[str, Any]:
        return {n: w.grad for n, w in example.model.named_parameters() if w.grad is not None}

    trial.framework.backward(example)
    if not gradients():
        trial.skip("no parameter gets a gradient")
    zero = [name for name, gradient in gradients().items() if not gradient.to_dense().any()]
    for _ in range(4 if zero else 0):  # Zero-initialised adapters and gates wake a layer a step.
        train_step(trial, example)
        zero = [name for name in zero if not gradients()[name].any()]
    culprit, record = None, None
    if zero:
        sizes = {size for tensor in trees.input_tensors(example).values() for size in tensor.shape}

        def kills(op: Op, received: Any, produced: Any) -> bool:
            stops = any(g.any() for g in received) and any(not g.to_dense().any() for g in produced)
            return stops and _kills_gradient(op, sizes)

        record, culprits = blame.watch_backward(example, kills)
        starved = set(record.downstream(*(example.model.get_parameter(name) for name in zero)))
        culprit = next((op for op in culprits if op in starved), None)
    message = f"{culprit and culprit.name} always gives {summarise(zero)} a gradient of zero"
    trial.expect(
        culprit is None, message, **(record.blame(culprit, setting=True) if record else {})
    )
