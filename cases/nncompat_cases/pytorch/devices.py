"""The model follows `.to(device)`: wherever it is put, and whatever it did before."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from nncompat import Example, Simulation, Trial, lazy_import
from nncompat_cases import _sources
from nncompat_cases._outputs import difference
from nncompat_cases._shortcuts import ANY_SAMPLES
from nncompat_cases.numerics import model_trains
from nncompat_cases.pytorch._toolkit import (
    build_module,
    calling,
    model_case,
    outputs_and_sampling,
    placing,
    tracing,
    trees,
)

if TYPE_CHECKING:
    from nncompat.simulation import blaming, marks, session
else:
    blaming, marks, session = (
        lazy_import(f"nncompat.simulation.{name}") for name in ("blaming", "marks", "session")
    )

_SIMULATED = ("torch:cuda-sim",)
_GPUS = ("torch:cuda", *_SIMULATED)
_DRAWS = "it draws random numbers, which differ between devices"
_FOLLOW_FIX = (
    "Take the device from the data, as in device=x.device, and not from torch.cuda.is_available(), "
    "is_cuda or a constant."
)


@contextmanager
def _belonging_on(device: Any) -> Iterator[None]:
    """Tell a simulation which of two tensors that meet is the stray."""
    simulation = session.current() if session.active else Simulation()
    with patch.object(simulation, "home", device):
        yield


def _use(trial: Trial, example: Example, setting: str) -> None:
    with trial.attempt(f"{setting}, the forward pass"):
        trial.outputs(example)
    with trial.attempt(f"{setting}, a training step"):
        trial.framework.backward(example)


@model_case(
    kind="device",
    source=_sources.CUDA,
    fix="Make it on the device of the input, as in x.new_zeros(...).",
    requires=[model_trains],
    targets=_SIMULATED,
    shortcuts=ANY_SAMPLES,
)
def outputs_stay_on_the_device(trial: Trial) -> None:
    """What a model on the GPU computes is there too, unless it calls .cpu() on purpose."""
    example = trial.build()
    for training in (False, True):
        outputs = trees.tensors(calling.call(example, training), "output")
        left = {
            name: tensor
            for name, tensor in outputs.items()
            if tensor.ndim and not (tensor.is_cuda or marks.place_of(tensor).was_moved)
        }
        if left and not calling.differentiable(outputs):
            trial.skip(f"{next(iter(left))} is on the CPU, and with no gradient that may be meant")
        message = "{} is silently on the CPU, so a loss against it fails"
        trial.expect_none(
            (message.format(name), {"at": blaming.made_at(marks.place_of(tensor))})
            for name, tensor in left.items()
            if tensor.requires_grad
        )
        if trial.findings:
            break


@model_case(
    kind="device",
    source=_sources.CUDA,
    fix=_FOLLOW_FIX,
    requires=[model_trains],
    targets=_GPUS,
    shortcuts=ANY_SAMPLES,
)
def model_can_stay_on_the_cpu(trial: Trial) -> None:
    """A model that is left on the CPU runs there, though the machine has a GPU."""
    with _belonging_on(marks.HOST):
        _use(trial, trial.build(host=True), "on the CPU")


@model_case(
    kind="device",
    source=_sources.CUDA,
    fix="Make the code that runs only on CUDA compute what the other branch does.",
    requires=[model_trains],
    targets=_GPUS,
    compares_outputs=True,
)
def moved_model_matches(trial: Trial) -> None:
    """On the GPU, the model computes what it does on the CPU."""
    example = trial.build()
    actual, is_sampling = outputs_and_sampling(trial, example)
    if is_sampling:
        trial.skip(_DRAWS)
    with _belonging_on(marks.HOST), trial.catching("on the CPU, the forward pass"):
        expected = trial.outputs(trial.build(host=True))
    found = difference(trial, actual, expected)
    if found and any(op.kwargs.get("generator") for op in tracing.trace(example).ops):
        trial.skip(_DRAWS)
    trial.expect(not found, f"the GPU's output differs from the CPU's: {found}")


@model_case(
    kind="device",
    source=_sources.CUDA,
    fix="Keep what a call caches in a buffer, or make it again when the input's device changes.",
    requires=[model_trains],
    targets=_GPUS,
    shortcuts=ANY_SAMPLES,
)
def model_moves_after_use(trial: Trial) -> None:
    """A model that has run on the CPU runs after a move to the GPU, and after a move back."""
    example = build_module(trial, host=True)
    stops = {"before a move": marks.HOST, "after a move": marks.CUDA, "moved back": marks.HOST}
    for setting, device in stops.items():
        with _belonging_on(device):
            with trial.attempt(f"moving it to {device}"):
                example = placing.move(example, device)
            _use(trial, example, setting)
        if trial.findings:
            break


@model_case(
    kind="device",
    source=_sources.OPENCL_PORT,
    fix=_FOLLOW_FIX,
    requires=[model_trains],
    targets=_SIMULATED,
    shortcuts=ANY_SAMPLES,
)
def model_runs_beyond_cuda(trial: Trial) -> None:
    """The model runs on an accelerator that is not CUDA."""
    with _belonging_on(marks.OTHER):
        _use(trial, placing.move(trial.build(host=True), marks.OTHER), "on another accelerator")
