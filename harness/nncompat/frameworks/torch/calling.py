"""Running a user's model forward and backward."""

import inspect
import random
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from nncompat.frameworks import Example
from nncompat.frameworks.torch import trees

BOOKKEEPING = frozenset(vars(nn.Module()))  # The fields that every module has.

_modes: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()


class FunctionModel(nn.Module):
    """A plain function as a model. What it closes over is not its to train, copy or cast."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


class MethodModel(nn.Module):
    """One method of a module, such as `encode`, as a model."""

    def __init__(self, owner: nn.Module, name: str) -> None:
        super().__init__()
        self.owner, self.name = owner, name

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.owner, self.name)(*args, **kwargs)


def as_module(model: Any) -> nn.Module:
    if isinstance(model, nn.Module):
        return model
    if inspect.ismethod(model) and isinstance(model.__self__, nn.Module):
        return MethodModel(model.__self__, model.__name__)
    return FunctionModel(model)


def is_lazy(model: nn.Module) -> bool:
    return any(map(nn.parameter.is_lazy, (*model.parameters(), *model.buffers())))


def materialise(example: Example) -> None:
    """Give lazy layers their shapes with a dry run, as PyTorch tells their users to."""
    if example.args is not None and is_lazy(example.model):
        with torch.no_grad():
            call(example)
    if example.args is not None and is_lazy(example.model):
        with torch.no_grad():
            call(example, training=True)


def set_mode(model: nn.Module, training: bool) -> None:
    """Only on a change, as a user would: `train` may be overridden to clear caches."""
    if _modes.get(model) != training or model.training != training:
        model.train(training)
        _modes[model] = training


def own_generators(example: Example) -> list[Any]:
    """The random generators that the model holds, or is given."""
    fields = (field for module in example.model.modules() for field in vars(module).items())
    held = {id(value): value for name, value in fields if name not in BOOKKEEPING}
    found = trees.leaves([*held.values(), *trees.arguments(example)])
    return [leaf for _, leaf in found if isinstance(leaf, trees.GENERATORS)]


def _reseed_own_generators(example: Example) -> None:
    """A model that samples from a generator of its own then follows the cell's seed too."""
    seed = torch.initial_seed()
    for value in own_generators(example):
        if isinstance(value, torch.Generator):
            value.manual_seed(seed)
        elif isinstance(value, random.Random | np.random.RandomState):
            value.seed(seed % 2**32)
        elif isinstance(value, np.random.Generator):
            value.bit_generator.state = type(value.bit_generator)(seed).state


def fresh_inputs(example: Example) -> Example:
    """Copies, so that a model that writes to its inputs spoils no later call."""
    return trees.map_inputs(lambda t: t.detach().clone().requires_grad_(t.requires_grad), example)


def call(example: Example, training: bool = False, copy_inputs: bool = True) -> Any:
    """The model's own output."""
    args, kwargs = (fresh_inputs(example) if copy_inputs else example).inputs()
    set_mode(example.model, training)
    _reseed_own_generators(example)
    return example.model(*args, **kwargs)


def differentiable(output: Any) -> list[torch.Tensor]:
    return list({id(t): t for t in trees.tensors(output).values() if t.requires_grad}.values())


def backward(example: Example, output: Any) -> None:
    """Backward from a fixed random direction. A plain sum has no gradient through a softmax."""
    outputs = [t.values() if t.is_nested else t.to_dense() for t in differentiable(output)]
    if not outputs:
        return
    generator, losses = torch.Generator().manual_seed(0), []
    for tensor in outputs:
        direction = torch.randn(
            tensor.shape, generator=generator, dtype=torch.float32, device="cpu"
        )
        direction = (direction / max(1, tensor.numel()) ** 0.5).to(tensor)
        direction *= tensor.detach().isfinite()  # A masked logit is in no loss.
        # Handing the direction itself to `backward` would import SymPy, which takes a second.
        losses.append((tensor * direction).sum().real)
    if isinstance(example.model, FunctionModel):  # Leave no gradient on what it closes over.
        torch.autograd.grad(losses, graph_leaves(outputs), allow_unused=True)
    else:
        torch.autograd.backward(losses)


def graph_nodes(tensors: list[torch.Tensor]) -> set[Any]:
    """Every node of the autograd graph behind `tensors`."""
    found: set[Any] = set()
    pending: list[Any] = [tensor.grad_fn for tensor in tensors]
    while pending:
        if (node := pending.pop()) is not None and node not in found:
            found.add(node)
            pending += [child for child, _ in node.next_functions]
    return found


def graph_leaves(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """The tensors that would get a gradient."""
    reached = [node.variable for node in graph_nodes(tensors) if hasattr(node, "variable")]
    return reached + [tensor for tensor in tensors if tensor.is_leaf and tensor.requires_grad]
