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
    has_values = trees.is_plain(tensor) and tensor.numel() > 0 and not tensor.is_meta
    return has_values and tensor.is_floating_point()


def _constant(tensor: Tensor) -> float | None:
    """The value that fills it, if that is 1 or near zero."""
    if not _has_floats(tensor):
        return None
    first: float = tensor[(0,) * tensor.ndim].item()
    is_worth_reading = abs(first) <= _NEAR_ZERO or first == 1
    return first if is_worth_reading and (tensor == first).all() else None


def _is_asleep(name: str, weight: nn.Parameter) -> bool:
    """A small scalar or matrix may be a physical constant, which has to stay small."""
    if not weight.requires_grad or "bias" in name.rpartition(".")[2]:
        return False
    value = _constant(weight)
    return value == 0 or (value not in (None, 1) and 1 < weight.numel() == max(weight.shape))


@torch.no_grad()
def wake(example: Example, seed: int) -> tuple[Example, list[str]]:
    """The model changes in place. Only the first argument may change: another may be a mask."""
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
    first = inputs.get("args.0")
    if first is None or first.ndim < 2 or _constant(first) not in (0, 1):
        return example, list(asleep)
    varied = fill(first.clone(), 0.1, 0.9).requires_grad_(first.requires_grad)
    replacements = {name: varied for name, tensor in inputs.items() if tensor is first}
    return trees.with_inputs(example, replacements), ["the input", *asleep]
