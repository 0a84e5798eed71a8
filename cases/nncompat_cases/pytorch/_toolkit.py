"""What these cases share: their declaration, and PyTorch and its adapter, imported on first use."""

import random
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nncompat import Case, Example, Shortcut, Trial, case, lazy_import
from nncompat_cases._outputs import Outputs
from nncompat_cases._shortcuts import ANY_INSTANCE
from nncompat_fixtures import TRANSFORMER

if TYPE_CHECKING:
    import torch

    from nncompat.frameworks.torch import (
        blame,
        calling,
        halves,
        origins,
        placing,
        structure,
        tracing,
        trees,
    )
else:
    torch = lazy_import("torch")
    _NAMES = "blame", "calling", "halves", "origins", "placing", "structure", "tracing", "trees"
    blame, calling, halves, origins, placing, structure, tracing, trees = (
        lazy_import(f"nncompat.frameworks.torch.{name}") for name in _NAMES
    )

__all__ = [
    "blame",
    "build_module",
    "calling",
    "halves",
    "model_case",
    "origins",
    "outputs_and_sampling",
    "placing",
    "structure",
    "torch",
    "tracing",
    "trees",
]


def model_case(
    *,
    kind: str,
    source: str,
    fix: str,
    requires: Sequence[Case],
    targets: Sequence[str] = ("torch",),
    compares_outputs: bool = False,
    shortcuts: Sequence[Shortcut] = ANY_INSTANCE,
) -> Callable[[Callable[[Trial], None]], Case]:
    return case(
        kind=kind,
        source=source,
        fix=fix,
        subjects=[TRANSFORMER],
        any_model=True,
        frameworks=list(targets),
        requires=requires,
        compares_outputs=compares_outputs,
        shortcuts=shortcuts,
    )


def build_module(trial: Trial, host: bool = False) -> Example:
    """For properties that a plain function does not have, such as a mode or a state dict."""
    example = trial.build(host=host)
    if isinstance(example.model, calling.FunctionModel):
        trial.skip("the model is a plain function")
    return example


def outputs_and_sampling(trial: Trial, example: Example) -> tuple[Outputs, bool]:
    """The outputs in evaluation mode, and whether computing them drew random numbers."""

    def states() -> list[object]:
        gpu = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
        tensors = [state.tolist() for state in (torch.get_rng_state(), *gpu)]
        return [*tensors, random.getstate(), np.random.random()]

    trial.reseed()
    before = states()
    outputs = trial.outputs(example)
    return outputs, states() != before or bool(calling.own_generators(example))
