"""Counts are kept in integers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncompat import Trial
from nncompat_cases import _sources
from nncompat_cases._weights import snapshot
from nncompat_cases.numerics import model_trains
from nncompat_cases.pytorch._toolkit import build_module, model_case, structure, torch


def _float_state(model: Any) -> dict[str, Any]:
    frozen = {name: w for name, w in model.named_parameters() if not w.requires_grad}
    held = (structure.held_tensors(model) | frozen).items()
    return {n: t.detach() for n, t in held if t.is_floating_point() and t.dtype != torch.float64}


def _counting_step(history: list[NDArray[Any]]) -> int:
    """The largest increment, if the values rise by whole numbers at every step; else 0."""
    if len(history) < 2 or len({values.shape for values in history}) > 1:
        return 0
    steps = np.diff([values.reshape(-1) for values in history], axis=0)
    is_whole = (steps == 0) | ((steps > 0.5) & (np.abs(steps - steps.round()) < 1e-3))
    return round(steps.max()) if is_whole.all() and steps.any(axis=1).all() else 0


@model_case(
    kind="dtype",
    source=_sources.OPENCL_PORT,
    fix="Keep the count in torch.long, which casts also leave alone.",
    requires=[model_trains],
)
def counters_keep_counting(trial: Trial) -> None:
    """A count that grows with each step is not kept in floating point, where it stops."""
    example, history = build_module(trial), []
    for _ in range(3):
        trial.outputs(example, training=True)
        history.append(snapshot(trial, _float_state(example.model)))
        names = [name for name in history[-1] if all(name in each for each in history)]
        steps = {name: _counting_step([each[name] for each in history]) for name in names}
        if not (any(steps.values()) if len(history) > 1 else names):
            trial.skip("the model keeps no count in floating point")
    # Where adding a step rounds to nothing.
    limits = {name: 2 ** (24 + (2 * step - 2).bit_length()) for name, step in steps.items() if step}
    for name, limit in limits.items():
        _float_state(example.model)[name].fill_(limit)
    trial.outputs(example, training=True)
    for name, limit in limits.items():
        is_stuck = (_float_state(example.model)[name] == limit).all()
        message = f"{name} stops counting at {limit:,}, and far sooner in half precision"
        trial.expect(not is_stuck, message, module=name)
