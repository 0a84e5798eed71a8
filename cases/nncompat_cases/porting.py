"""The layers that failed, one crash at a time, when neuralconvo moved to OpenCL."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

from nncompat import Trial, case, fault, reference
from nncompat.reference import Tensor, nn
from nncompat_cases import _sources
from nncompat_cases._weights import compute_gradients, snapshot
from nncompat_fixtures import LOOKUP_TABLE, SEQ2SEQ

OPENCL = ["opencl"]


def _padded_batch(trial: Trial) -> Any:
    batch = trial.rng.normal(size=(4, 3)).astype(np.float32)
    batch[[0, 2]] = 0
    return batch


@fault(symptom="no attribute 'n_index'", backends=OPENCL)
def lookup_reads_unset_fields() -> Iterator[None]:
    """The OpenCL path of LookupTable reads fields that its constructor never sets."""
    sound_update = nn.LookupTable.update_output

    def update_output(self: Any, input: Tensor) -> Any:
        if input.backend.name == "opencl":
            self.size = (self.n_index, self.n_output)
        return sound_update(self, input)

    with patch.object(nn.LookupTable, "update_output", update_output):
        yield


@case(
    kind="device",
    source=_sources.OPENCL_PORT,
    fix="Take the table's size from its weight, on every backend.",
    subjects=[LOOKUP_TABLE],
    fault=lookup_reads_unset_fields,
)
def lookup_table_init_fields(trial: Trial) -> None:
    """LookupTable runs on every backend."""
    framework, example = trial.framework, trial.build()
    rows = framework.numpy(example.inputs()[0][0]) - framework.input_ranges(example.model)[1].start
    table = framework.numpy(framework.parameters(example.model)["weight"])
    with trial.attempt("looking rows up"):
        outputs = trial.outputs(example)
        compute_gradients(trial, example)
    trial.expect_close(outputs, {"output": table[rows]}, "it returns other rows")
    trained = snapshot(trial, framework.gradients(example.model))["weight"].any(axis=1)
    trial.expect_close(trained, np.isin(range(len(table)), rows), "other rows get a gradient")


@fault(symptom="out of range")
def select_takes_no_negatives() -> Iterator[None]:
    """Select passes its dimension and index on as they are, so negative ones are out of range."""

    def part(self: nn.Select, whole: Tensor) -> Tensor:
        if min(self.dimension, self.index) < 1:
            raise IndexError("bad argument to 'select' (out of range)")
        return whole.select(self.dimension - 1, self.index - 1)

    with patch.object(nn.Select, "part", part):
        yield


@case(
    kind="shape",
    source=_sources.OPENCL_PORT,
    fix="Add the size to a negative index or dimension before using it.",
    fault=select_takes_no_negatives,
)
def select_negative_index(trial: Trial) -> None:
    """Negative indices and dimensions count from the end."""
    framework, values = trial.framework, np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    x = framework.tensor(values)
    # Each dimension and index, as a layer counts them and as a tensor does.
    for as_layer, (dim, index) in {(1, -1): (0, -1), (-1, 2): (-1, 1), (-2, -3): (-2, -3)}.items():
        expected = values.take(index, dim)
        with trial.attempt(f"selecting {as_layer}"):
            selected = [x.select(dim, index)]
            if isinstance(x, Tensor):
                selected.append(nn.Select(*as_layer).forward(x))
        for each in selected:
            trial.expect_close(framework.numpy(each), expected, f"selecting {as_layer}")


@fault(symptom="tensors on opencl and numpy cannot mix", backends=OPENCL)
def mask_stays_on_host() -> Iterator[None]:
    """MaskZero makes its mask on the host unless the input is on CUDA."""
    sound_find = nn.MaskZero.find_padding

    def find_padding(self: nn.MaskZero, input: Any) -> Tensor:
        mask = sound_find(self, input)
        return mask if mask.backend.name == "cupy" else mask.to("numpy")

    with patch.object(nn.MaskZero, "find_padding", find_padding):
        yield


def _masked_linear(x: Tensor) -> tuple[nn.Module, nn.Linear]:
    linear = nn.Linear(3, 2)
    return nn.MaskZero(linear, 1).float().to(x.backend), linear


@case(
    kind="device",
    source=_sources.OPENCL_PORT,
    fix="Make the mask from the input, so that it is wherever the input is.",
    frameworks=["reference"],
    fault=mask_stays_on_host,
)
def mask_zero_backend(trial: Trial) -> None:
    """MaskZero runs on every backend."""
    x = trial.framework.tensor(batch := _padded_batch(trial))
    layer, linear = _masked_linear(x)
    with trial.attempt("MaskZero"):
        output = layer.forward(x).numpy()
    expected = linear.forward(x).numpy() * batch.any(axis=1, keepdims=True)
    trial.expect_close(output, expected, "it does not zero just the padding")


@fault(symptom="the bias")
def masked_rows_reach_bias() -> Iterator[None]:
    """MaskZero masks the input's gradient, but accumulates parameters from the unmasked one."""
    sound_update = nn.MaskZero.update_gradients

    def update_gradients(self: nn.MaskZero, input: Any, grad_output: Any, saved: Any) -> Any:
        grad_input = sound_update(self, input, grad_output, saved)
        self.zero_grad_parameters()
        saved[0].backward(grad_output)
        return grad_input

    with patch.object(nn.MaskZero, "update_gradients", update_gradients):
        yield


@case(
    kind="gradient",
    source=_sources.MASK_ZERO,
    fix="Mask the output's gradient before the wrapped layer accumulates from it.",
    frameworks=["reference"],
    fault=masked_rows_reach_bias,
)
def mask_zero_gradient(trial: Trial) -> None:
    """Masked rows add no gradient."""
    x = trial.framework.tensor(batch := _padded_batch(trial))
    layer, linear = _masked_linear(x)
    grad = trial.rng.normal(size=layer.forward(x).shape).astype(np.float32)
    grad_input = layer.backward(x, trial.framework.tensor(grad)).numpy()
    kept = grad * batch.any(axis=1, keepdims=True)
    trial.expect_close(linear.grad_bias.numpy(), kept.sum(axis=0), "masked rows reach the bias")
    trial.expect_close(linear.grad_weight.numpy(), kept.T @ batch, "masked rows reach the weight")
    trial.expect_close(grad_input, kept @ linear.weight.numpy(), "masked rows reach the input")


@fault(symptom="a bytes-like object is required", backends=OPENCL)
def criterion_calls_back_on_host() -> Iterator[None]:
    """MaskZeroCriterion reads its mask in a host callback, and copies it there only from CUDA."""

    def kept_rows(self: nn.MaskZeroCriterion, input: Tensor) -> Any:
        norms = input.abs().sum(1)
        on_host = norms.to("numpy") if norms.backend.name == "cupy" else norms
        rows = [row for row, norm in enumerate(memoryview(on_host.storage.buffer)) if norm]
        return reference.tensor(rows, input.backend, "int64")

    with patch.object(nn.MaskZeroCriterion, "kept_rows", kept_rows):
        yield


@case(
    kind="device",
    source=_sources.OPENCL_PORT,
    fix="Find the unmasked rows with tensor operations, which run on any backend.",
    frameworks=["reference"],
    fault=criterion_calls_back_on_host,
)
def mask_criterion_backend(trial: Trial) -> None:
    """MaskZeroCriterion runs on every backend."""
    batch, expected = _padded_batch(trial), np.zeros((4, 3), np.float32)
    x, target = trial.framework.tensor(batch), trial.framework.tensor(np.array([0, 3, 0, 1]))
    criterion = nn.MaskZeroCriterion(nn.ClassNLLCriterion(), 1)
    with trial.attempt("MaskZeroCriterion"):
        loss, grad = criterion.forward(x, target), criterion.backward(x, target).numpy()
    expected[[1, 3], [2, 0]] = -0.5
    trial.expect_close(np.float32(loss), (expected * batch).sum(), "the loss counts other rows")
    trial.expect_close(grad, expected, "the gradient reaches other rows")


@fault(symptom=lookup_reads_unset_fields.symptom, backends=OPENCL)
def first_four_together() -> Iterator[None]:
    """The faults of LookupTable, MaskZero, Select and MaskZeroCriterion together."""
    with lookup_reads_unset_fields(), mask_stays_on_host():  # noqa: SIM117
        with select_takes_no_negatives(), criterion_calls_back_on_host():
            yield


@case(
    kind="device",
    source=_sources.OPENCL_PORT,
    fix="See which of the layers' own cases fail on this target.",
    subjects=[SEQ2SEQ],
    fault=first_four_together,
)
def seq2seq_trains(trial: Trial) -> None:
    """The masked sequence-to-sequence model's loss falls, as it does on the host."""

    def losses(host: bool) -> Any:
        example = trial.build(host=host)
        return np.array(example.model.fit(*example.inputs()[0], steps=12))

    with trial.attempt("training"):
        curve = losses(host=False)
    trial.expect(curve[-1] < curve[0] / 2, f"the loss goes from {curve[0]:.3g} to {curve[-1]:.3g}")
    # Adam turns float32 rounding in a tiny gradient into a whole step, so curves drift a little.
    trial.expect_close(curve, losses(host=True), "the losses are not the host's", rtol=0.01)
