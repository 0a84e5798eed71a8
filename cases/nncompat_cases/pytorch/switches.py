"""A call leaves the generators and the global settings of the process alone."""

import random
from contextlib import ExitStack
from operator import ne
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

import numpy as np

from nncompat import Trial, caller
from nncompat_cases import _sources
from nncompat_cases._shortcuts import ANY_SAMPLES
from nncompat_cases.numerics import outputs_are_numbers
from nncompat_cases.pytorch._toolkit import (
    model_case,
    torch,
    tracing,
)

_SETTERS = ("torch.manual_seed", "numpy.random.seed", "random.seed", "torch.set_default_dtype")


@model_case(
    kind="state",
    source=_sources.REPRODUCIBILITY,
    fix="Leave global settings to the caller: use a `with` block, or a generator of your own.",
    requires=[outputs_are_numbers],
    shortcuts=ANY_SAMPLES,
)
def forward_leaves_globals(trial: Trial) -> None:
    """A call does not reseed the generator, or change the default type or the gradient mode."""
    example, callers = trial.build(), dict[str, Any]()

    def noting(name: str) -> Any:
        original = resolve_name(name)

        def noted(*args: Any, **kwargs: Any) -> Any:
            if at := caller():
                callers.setdefault(name, at)
            return original(*args, **kwargs)

        return noted

    for training, tracking in ((False, False), (True, True)):
        dtype, draws = torch.get_default_dtype(), []
        with ExitStack() as stack, torch.set_grad_enabled(tracking):
            for name in _SETTERS:
                stack.enter_context(patch(name, noting(name)))
            for seed in (1, 2):
                trial.reseed(seed)
                record = tracing.observe(example, training)
                draws.append((torch.rand(()).item(), np.random.random(), random.random()))
            is_switched = torch.is_grad_enabled() != tracking
        seeded_at = next((at for name, at in callers.items() if name.endswith("seed")), None)
        message = "each call reseeds a global generator, so every later draw repeats"
        trial.expect(all(map(ne, *draws)), message, at=seeded_at)
        message = f"a call sets the default type to {torch.get_default_dtype()}"
        trial.expect(
            torch.get_default_dtype() == dtype, message, at=callers.get("torch.set_default_dtype")
        )
        message = f"a call leaves gradients switched {'off' if tracking else 'on'} for its caller"
        trial.expect(not is_switched, message, at=record.last_switch)
