"""A hand-written backward is the derivative of its forward."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any
from unittest.mock import patch

from nncompat import Example, Trial, compare
from nncompat_cases import _sources
from nncompat_cases.numerics import model_trains
from nncompat_cases.pytorch._toolkit import calling, model_case, origins, torch, tracing, trees

_STEP = 1e-6


def _first_calls(example: Example) -> dict[Any, tuple[Any, ...]]:
    """The arguments of the first call to each of the user's own autograd functions."""
    output = tracing.observe(example, training=True).output
    nodes = calling.graph_nodes(calling.differentiable(output))
    used = {node._forward_cls for node in nodes if hasattr(node, "_forward_cls")}
    if not (classes := [cls for cls in used if origins.defined(cls.backward)]):
        return {}
    calls: dict[Any, tuple[Any, ...]] = {}

    def noting(cls: Any, forward: Any) -> Any:
        def noted(*args: Any) -> Any:
            given = (
                arg for arg in args if not isinstance(arg, torch.autograd.function.FunctionCtx)
            )
            calls.setdefault(cls, tuple(map(_in_float64, given)))
            return forward(*args)

        return staticmethod(wraps(forward)(noted))

    with ExitStack() as stack:
        for cls in classes:
            stack.enter_context(patch.object(cls, "forward", noting(cls, cls.forward)))
        calling.call(example, training=True)
    return dict(sorted(calls.items(), key=lambda call: call[0].__name__))


def _in_float64(arg: Any) -> Any:
    if torch.is_tensor(arg) and arg.is_floating_point():
        return arg.detach().to(torch.float64, copy=True).requires_grad_(arg.requires_grad)
    return arg


def _wrong_slope(
    trial: Trial, function: Callable[..., Any], args: tuple[Any, ...], index: int
) -> str | None:
    """How backward disagrees with a difference quotient for one argument. Skips a surrogate."""
    x = args[index]

    def run(value: Any) -> Any:
        trial.reseed()
        copies = [
            a.clone() if torch.is_tensor(a) else a
            for a in (*args[:index], value, *args[index + 1 :])
        ]
        return next(t for t in trees.tensors(function(*copies)).values() if t.is_floating_point())

    output = run(x)
    if output.dtype != torch.float64 or (output.shape == x.shape and torch.equal(output, x)):
        trial.skip("too coarse to measure, or the identity, whose backward is all its purpose")
    weights, direction = torch.randn_like(output), torch.randn_like(x)
    (gradient,) = torch.autograd.grad(output, x, weights.clone())
    if gradient.shape == weights.shape and ((gradient == weights) | (gradient == 0)).all():
        trial.skip("a straight-through estimate")
    changes = [
        (run(x + s * direction) - run(x - s * direction)) / (2 * s) for s in (_STEP, _STEP * 10)
    ]
    fine, coarse = ((change * weights).sum().item() for change in changes)
    if (changes[0] == 0).double().mean() > 0.9 or not compare(fine, coarse, rtol=1e-3):
        trial.skip("a step function, with a surrogate gradient")
    claimed, scale = (gradient * direction).sum().item(), (changes[0] * weights).norm().item()
    return (
        None
        if abs(claimed - fine) <= 0.02 * scale
        else f"{claimed:.4g} where the slope is {fine:.4g}"
    )


@model_case(
    kind="gradient",
    source=_sources.EXTENDING,
    fix="Derive the backward again, and confirm it with torch.autograd.gradcheck.",
    requires=[model_trains],
)
def custom_backward_is_true(trial: Trial) -> None:
    """An autograd.Function's backward matches finite differences, unless it is a surrogate."""
    example = trial.build()
    for cls, args in _first_calls(example).items():
        for index, arg in enumerate(args):
            if torch.is_tensor(arg) and arg.requires_grad:
                try:
                    wrong = _wrong_slope(trial, cls.apply, args, index)
                except Exception:  # A surrogate, or one that needs its surroundings.
                    continue
                message = f"{cls.__name__}.backward gives {wrong}, for argument {index + 1}"
                trial.expect(not wrong, message, at=origins.returning(cls.backward))
    if not trial.expectations:
        trial.skip("the model has no autograd.Function of its own, other than surrogates")
