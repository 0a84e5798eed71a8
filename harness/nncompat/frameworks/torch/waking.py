"""Giving values to the constants behind which outputs agree whatever the model does.

Weights that start at zero hide all that is computed before them, as in LoRA, ControlNet, diffusion
transformers, ReZero and LayerScale. An input of ones hides any mix-up of its elements.
"""

import numpy as np
import torch
from torch import Tensor, nn

from nncompat.frameworks import Example
from nncompat.frameworks.torch import calling, trees

_NEAR_ZERO = 1e-4  # LayerScale starts at up to this.


def _has_floats(tensor: Tensor) -> bool:
    is_plain = type(tensor) in (Tensor, nn.Parameter) and trees.is_dense(tensor)
    return is_plain and tensor.is_floating_point() and tensor.numel() > 0 and not tensor.is_meta


def _is_asleep(name: str, weight: nn.Parameter) -> bool:
    return (
        weight.requires_grad
        and "bias" not in name.rpartition(".")[2]
        and _has_floats(weight)
        and abs(weight[(0,) * weight.ndim].item()) <= _NEAR_ZERO  # This spares reading the rest.
        and weight.abs().max().item() <= _NEAR_ZERO
    )


def _is_dummy(data: Tensor) -> bool:
    return _has_floats(data) and data.ndim > 1 and data.min().item() == data.max().item() in (0, 1)


@torch.no_grad()
def wake(example: Example, seed: int) -> tuple[Example, list[str]]:
    """The model changes in place. Only the first input may change: a later one may be a mask."""
    generator = np.random.default_rng(seed)

    def fill(tensor: Tensor, low: float, high: float) -> Tensor:
        return tensor.copy_(torch.as_tensor(generator.uniform(low, high, tuple(tensor.shape))))

    weights = calling.as_module(example.model).named_parameters()
    asleep = {name: w for name, w in weights if _is_asleep(name, w)}
    for weight in asleep.values():
        if weight.ndim > 1:
            reach = 0.5 / weight[0].numel() ** 0.5  # Half of PyTorch's default.
            fill(weight, -reach, reach)
        else:
            fill(weight, 0.1, 0.3)
    inputs = trees.input_tensors(example)
    first = next(iter(inputs.values()), None)
    if first is None or not _is_dummy(first):
        return example, list(asleep)
    varied = fill(first.clone(), 0.1, 0.9).requires_grad_(first.requires_grad)
    replacements = {name: varied for name, tensor in inputs.items() if tensor is first}
    return trees.with_inputs(example, replacements), ["the input", *asleep]
