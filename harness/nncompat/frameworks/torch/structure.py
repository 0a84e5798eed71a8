"""Copying, saving and flattening PyTorch models, and looking at what they hold."""

import copy
import io
import pickle
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from types import MethodType
from typing import Any

import torch
from torch import nn

from nncompat import locations
from nncompat.errors import NotApplicable
from nncompat.frameworks import Example, Sharing
from nncompat.frameworks.torch import calling, lazy_copies, origins, trees

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks")


def join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def prefixes(path: str) -> list[str]:
    """The paths that lead to this one, outermost first, and itself."""
    return list(accumulate(path.split("."), join))


def attributes(model: nn.Module) -> dict[str, Any]:
    """By path, what each module holds besides its parameters and children."""
    found: dict[str, Any] = {}
    for path, module in model.named_modules():
        fields = {} if isinstance(module, torch.jit.ScriptModule) else vars(module)
        for name, value in (*fields.items(), *module._buffers.items()):
            if name not in calling.BOOKKEEPING or (name in _HOOKS and value):
                found[join(path, name)] = value
    return found


def held_tensors(model: nn.Module) -> dict[str, torch.Tensor]:
    """The tensors in buffers and plain attributes, and in layers that are not registered."""
    found, registered = {}, set(model.modules())
    for name, leaf in trees.leaves(attributes(model)):
        leaf = leaf.__self__ if isinstance(leaf, MethodType) else leaf
        if isinstance(leaf, torch.Tensor):
            found[name] = leaf
        elif isinstance(leaf, nn.Module) and leaf not in registered:
            found |= dict((*leaf.named_parameters(name), *leaf.named_buffers(name)))
    return found


def memory_of(tensor: torch.Tensor) -> Hashable:
    opaque = nn.parameter.is_lazy(tensor) or not trees.is_dense(tensor) or tensor.is_meta
    return (not opaque and tensor.untyped_storage().data_ptr()) or id(tensor)


def extent(tensor: torch.Tensor) -> range | None:
    if type(tensor) is not torch.Tensor or not trees.is_dense(tensor) or tensor.is_meta:
        return None
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    start = lazy_copies.address(tensor)
    return range(start, start + (last + 1) * tensor.element_size())


def addresses(model: nn.Module) -> dict[str, Hashable]:
    return {name: memory_of(t) for name, t in (*model.named_parameters(), *model.named_buffers())}


def paths_by_memory(model: nn.Module) -> dict[Hashable, str]:
    held = dict(model.named_parameters()) | held_tensors(model)
    return {memory_of(tensor): name for name, tensor in reversed(held.items())}


def path_of(model: nn.Module, tensor: torch.Tensor) -> str | None:
    """Where the model keeps `tensor`, or a view of it."""
    return paths_by_memory(model).get(memory_of(tensor))


def float_type(model: nn.Module) -> torch.dtype:
    floats = (weight.dtype for weight in model.parameters() if weight.is_floating_point())
    return next(floats, torch.get_default_dtype())


def size_in_bytes(example: Example) -> int:
    """Of the weights and the inputs."""
    tensors = *calling.as_module(example.model).parameters(), *trees.input_tensors(example).values()
    return sum(t.numel() * t.element_size() for t in tensors if not nn.parameter.is_lazy(t))


def is_quantised(model: nn.Module) -> bool:
    return any(type(m).__module__.startswith("torch.ao.nn.quantized") for m in model.modules())


def require_materialised(model: nn.Module) -> None:
    if calling.is_lazy(model):
        raise NotApplicable("it has lazy layers that no input has given a shape")


def writable(model: nn.Module, view: Callable[[nn.Parameter], Any]) -> dict[str, Any]:
    """`view` of each floating-point parameter, where it has one. Tied names get one object."""
    require_materialised(model)
    views = {w: view(w) for w in model.parameters() if w.is_floating_point() or w.is_complex()}
    named = model.named_parameters(remove_duplicate=False)
    return {name: views[weight] for name, weight in named if views.get(weight) is not None}


def dense_gradient(weight: nn.Parameter) -> torch.Tensor | None:
    if not weight.requires_grad:
        return None
    weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad.to_dense()
    return weight.grad


@contextmanager
def _blaming_attribute(model: nn.Module, operation: Callable[[Any], object]) -> Iterator[None]:
    """If the block raises, blame the first attribute that fails `operation` by itself."""
    try:
        yield
    except Exception as error:
        suspects = {**attributes(model), **{path: type(m) for path, m in model.named_modules()}}
        for path, value in suspects.items() if not locations.of_error(error) else ():
            try:
                operation(value)
            except Exception:
                at = origins.defined(value) if isinstance(value, type) else None
                error.blame = {"module": path, "at": at}  # type: ignore[attr-defined]
                break
        raise


def _require_module(model: nn.Module) -> None:
    if isinstance(model, calling.FunctionModel):
        raise NotApplicable("the model is a plain function")


def shares_memory(first: nn.Module, second: nn.Module) -> bool:
    sets = [{memory_of(w) for w in model.parameters() if w.numel()} for model in (first, second)]
    return sets[0] == sets[1]


def clone(model: nn.Module, share: Sharing) -> nn.Module:
    _require_module(model)
    memo: dict[int, Any] = {}
    for weight in model.parameters() if share != "nothing" else ():
        alias = nn.Parameter(weight.detach(), weight.requires_grad)
        memo[id(weight)] = alias if share == "weights" else weight
    registered = {id(part): part for part in (*model.modules(), *model.parameters())}
    with _blaming_attribute(model, lambda value: copy.deepcopy(value, dict(registered))):
        twin = copy.deepcopy(model, memo)
    if share != "nothing" and not shares_memory(twin, model):
        raise NotApplicable("the model has its own way to copy itself, which cannot share weights")
    origins.carrier(model)(twin)
    return twin


def cast(example: Example, dtype: torch.dtype) -> Example:
    model, inputs = example.model, trees.input_tensors(example).values()
    if any(t.is_complex() for t in (*model.parameters(), *model.buffers(), *inputs)):
        raise NotApplicable("PyTorch's casts do not convert complex tensors to match")
    is_fused = (type(m).__name__ == "FusedMovingAvgObsFakeQuantize" for m in model.modules())
    if is_quantised(model) or any(is_fused):
        raise NotApplicable("PyTorch's quantised layers take only float32")
    if trees.has_module_input(example):
        raise NotApplicable("an argument is a module, which is not the model's to cast")
    dense = [t for t in inputs if t.is_floating_point() and trees.is_dense(t)]
    if any((t.to(dtype).isinf() & (t.abs() < 1e8)).any() for t in dense):
        raise NotApplicable(f"the input itself does not fit in {dtype}")
    model.to(dtype)
    return trees.map_inputs(lambda t: t.to(dtype) if t.is_floating_point() else t, example)


def through_file(value: Any, weights_only: bool) -> Any:
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, weights_only=weights_only)


def reload(model: nn.Module) -> Any:
    _require_module(model)
    registered = {id(part) for part in (*model.modules(), *model.parameters())}

    class Shallow(pickle.Pickler):
        def persistent_id(self, value: Any) -> Any:
            return 0 if id(value) in registered or isinstance(value, torch.Tensor) else None

    with _blaming_attribute(model, lambda value: Shallow(io.BytesIO()).dump(value)):
        return through_file(model, weights_only=False)  # The bytes are our own.


def _flatten_gradients(weights: list[nn.Parameter]) -> torch.Tensor:
    """They then view the vector, so that their old memory is free."""
    sizes = [weight.numel() for weight in weights]
    if all(weight.grad is None for weight in weights):
        return weights[0].new_zeros(()).expand(sum(sizes))
    flat = weights[0].new_empty(sum(sizes))
    for weight, part in zip(weights, flat.split(sizes), strict=True):
        if weight.grad is None:
            part.zero_()
        else:
            weight.grad = part.view_as(weight).copy_(weight.grad.to_dense())
    return flat


def flatten(models: Sequence[nn.Module]) -> tuple[torch.Tensor, torch.Tensor]:
    named = {w: name for model in models for name, w in model.named_parameters()}
    if len({weight.dtype for weight in named}) > 1:
        raise NotApplicable("parameters of several types do not fit in one vector")
    strided = [weight for weight in named if not weight.is_contiguous()]
    if any(w.ndim > 3 and w.movedim(1, -1).is_contiguous() for w in strided):
        raise NotApplicable("PyTorch does not flatten weights in the channels-last format")
    try:
        weights = nn.utils.parameters_to_vector(weight.detach() for weight in named)
    except RuntimeError as error:
        error.blame = {"module": named[strided[0]] if strided else None}  # type: ignore[attr-defined]
        raise
    nn.utils.vector_to_parameters(weights, named)
    return weights, _flatten_gradients(list(named))
