"""Parameters, buffers and children reach the state dict."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

from nncompat import Trial, case, fault
from nncompat.reference import nn
from nncompat_cases import _sources
from nncompat_cases._weights import train_step
from nncompat_fixtures import NESTED


@fault(symptom=r"lacks (cv1\.)?0\.")
def sequential_registers_nothing() -> Iterator[None]:
    """Sequential runs its children but does not register them."""
    with patch.object(nn.Sequential, "fields", lambda self: {}):
        yield


@case(
    kind="registration",
    source=_sources.NESTED_REGISTRATION,
    fix="Register a child when it is added, in every kind of container.",
    subjects=[NESTED],
    fault=sequential_registers_nothing,
)
def nested_registration(trial: Trial) -> None:
    """Parameters and buffers reach the state dict under PyTorch's keys, however they are nested."""

    def expect_blocks(module: Any, blocks: list[str], where: str) -> None:
        expected = [f"{block}.{name}" for block in blocks for name in ("weight", "stride")]
        keys = list(trial.framework.state_dict(module))
        missing = [key for key in expected if key not in keys]
        problem = f"lacks {', '.join(missing)}" if missing else f"has the keys {', '.join(keys)}"
        trial.expect(keys == expected, f"the state dict of {where} {problem}")

    model = trial.build().model
    expect_blocks(model, ["cv1.0", "cv1.1.0", "cv2.0"], "a model with containers")
    expect_blocks(model.cv1, ["0", "1.0"], "a Sequential alone")
    expect_blocks(model.cv2, ["0"], "a list container alone")
    model.grow()
    blocks = ["cv1.0", "cv1.1.0", "cv1.2", "cv2.0", "cv2.1", "head"]
    expect_blocks(model, blocks, "a model with children added later")


@fault(symptom="the old weight")
def first_registration_sticks() -> Iterator[None]:
    """Parameters are registered once, so a replaced one stays registered."""
    registered: dict[nn.Module, dict[str, Any]] = {}
    sound_fields = nn.Module.fields

    def fields(self: nn.Module) -> dict[str, Any]:
        return dict(registered.setdefault(self, sound_fields(self)))

    with patch.object(nn.Module, "fields", fields):
        yield


@case(
    kind="registration",
    source=_sources.NESTED_REGISTRATION,
    fix="Register a parameter whenever it is assigned, in place of the old one.",
    subjects=[NESTED],
    fault=first_registration_sticks,
)
def parameter_reassignment(trial: Trial) -> None:
    """A replaced parameter is the one that is saved and trained."""
    framework, example = trial.framework, trial.build()
    train_step(trial, example)
    values = np.array([10, 20, 30], np.float32)
    example.model.replace_weight(replacement := framework.tensor(values))
    saved = framework.numpy(framework.state_dict(example.model)["cv1.0.weight"])
    trial.expect_close(saved, values, "the state dict holds the old weight")
    train_step(trial, example)
    trial.expect((framework.numpy(replacement) != values).all(), "training moves the old weight")
