"""Masked select and counting, at the sizes where float32 stops counting."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

from nncompat import Limit, Trial, case, fault
from nncompat.reference import Tensor
from nncompat.reference.backends.opencl import OpenCLBackend
from nncompat_cases import _sources

MODEL_SIZE = 33_110_448
COUNTS = (33_110_447, 66_220_894)  # Neither exists in float32.


@fault(symptom="invalid arguments", backends=["opencl"])
def mask_must_be_float() -> Iterator[None]:
    """OpenCL's masked select takes only a mask of the tensor's own type."""

    def masked_select(self: OpenCLBackend, source: Tensor, mask: Tensor) -> Any:
        raise TypeError(f"invalid arguments: {source.dtype} {mask.dtype}")

    with patch.object(OpenCLBackend, "masked_select", masked_select):
        yield


@case(
    kind="dtype",
    source=_sources.OPENCL_PORT,
    fix="Accept a byte mask on every backend.",
    fault=mask_must_be_float,
    limits=[Limit("torch", "expected BoolTensor", "PyTorch takes only bool masks now", ">=2.1")],
)
def masked_select_byte_mask(trial: Trial) -> None:
    """Masked select takes a byte mask."""
    framework, values = trial.framework, np.arange(12, dtype=np.float32).reshape(3, 4)
    mask = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0], [1, 0, 1]], np.uint8)
    with trial.attempt("masked select"):
        selected = framework.tensor(values).t().masked_select(framework.tensor(mask))
    trial.expect_close(framework.numpy(selected), values.T[mask != 0], "it selects other elements")


@fault(symptom="values differ|the shape is", backends=["opencl"])
def offsets_are_float32() -> Iterator[None]:
    """OpenCL's masked select keeps its offsets in float32."""
    sound_scan = OpenCLBackend.scan_mask

    def scan_mask(self: OpenCLBackend, mask: Any) -> Tensor:
        return Tensor(*sound_scan(self, mask).address).to(dtype="float32").to(dtype="int64")

    with patch.object(OpenCLBackend, "scan_mask", scan_mask):
        yield


@case(
    kind="dtype",
    source=_sources.OPENCL_PORT,
    fix="Keep the scan of the mask in integers.",
    fault=offsets_are_float32,
)
def masked_select_large(trial: Trial) -> None:
    """Masked select is right past 2^24 elements."""
    framework = trial.framework
    values = np.resize(np.arange(1_000_003, dtype=np.float32), MODEL_SIZE)  # Neighbours differ.
    mask = np.ones(MODEL_SIZE, np.bool_)
    mask[trial.rng.integers(MODEL_SIZE, size=10_000)] = False
    with trial.attempt("masked select"):
        selected = framework.numpy(framework.tensor(values).masked_select(framework.tensor(mask)))
    trial.expect_close(selected, values[mask], f"among {MODEL_SIZE:,} elements", rtol=0, atol=0)


@fault(symptom=r"33,110,447 elements counts 33,110,4\d\d|66,220,894 elements counts 66,220,\d+")
def sums_are_float32() -> Iterator[None]:
    """A mask is summed in float32."""
    sound_sum = Tensor.sum
    with patch.object(
        Tensor, "sum", lambda self, *args: sound_sum(self.to(dtype="float32"), *args)
    ):
        yield


@case(
    kind="dtype",
    source=_sources.OPENCL_PORT,
    fix="Sum masks in a 64-bit integer.",
    fault=sums_are_float32,
)
def mask_count_exact(trial: Trial) -> None:
    """A mask's count is exact."""
    for size in COUNTS:
        count = int(trial.framework.tensor(np.ones(size, np.bool_)).sum().item())
        trial.expect(count == size, f"a full mask of {size:,} elements counts {count:,}")
