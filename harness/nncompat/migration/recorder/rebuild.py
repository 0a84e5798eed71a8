"""Values from the JSON data that `snapshot` made. Only allowed classes are built."""

import importlib
from typing import Any

import torch
from torch import nn

from . import operations, overlaps, tensors

_SEQUENCES: "dict[str, Any]" = {
    "list": list,
    "tuple": tuple,
    "Size": torch.Size,
    "slice": lambda items: slice(*items),
    "complex": lambda items: complex(*items),
    "PackedSequence": lambda items: nn.utils.rnn.PackedSequence(
        items[0], items[1].cpu(), *items[2:]
    ),
}


class Bench:
    """Where recorded values are made again: as they were, unless a subclass says otherwise."""

    def __init__(self, read: Any) -> None:
        self.read = read

    def device(self, recorded: str) -> Any:
        return torch.device(recorded)

    def prepare(self, tensor: Any, node: Any) -> Any:
        """Give a contiguous tensor on the host its device and its layout."""
        recorded = node.get("device", "cuda") if node.get("on_device") else "cpu"
        tensor = tensor.to(self.device(recorded))
        return tensors.with_strides(tensor, node["strides"]) if "strides" in node else tensor

    def compute(self, leaf: Any, node: Any) -> Any:
        """A tensor with a history, which may therefore be changed in place."""
        return leaf.clone() if leaf.is_contiguous() else _Relay.apply(leaf)  # type: ignore[no-untyped-call]

    def adjust(self, optimizer: Any) -> Any:
        return optimizer

    def load(self, node: Any) -> Any:
        """A tensor's recorded values, on the host."""
        flat = tensors.from_bytes(self.read(node["data"]), node["dtype"])
        if "indices" not in node:
            return tensors.tiled(flat, node["shape"])
        rank, shape = node["sparse_dimensions"], node["shape"]
        indices = tensors.from_bytes(self.read(node["indices"]), "int64")
        indices = indices.view(rank, indices.numel() // rank)
        return torch.sparse_coo_tensor(indices, flat.view(indices.size(1), *shape[rank:]), shape)


class _Relay(torch.autograd.Function):
    """Unlike `clone`, it keeps the layout in every release."""

    @staticmethod
    def forward(context: Any, tensor: Any) -> Any:
        return tensor.data

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        return gradients[0]


class Values:
    """Fresh copies of one call's values."""

    def __init__(self, nodes: Any, bench: Bench) -> None:
        self._bench = bench
        self.leaves = [bench.prepare(bench.load(node), node) for node in nodes]
        overlaps.share(nodes, self.leaves)
        for index in [node["gradient"] for node in nodes if "gradient" in node]:
            self.leaves[index] = self.leaves[index].clone()  # `zero_grad` refuses a view.
        self._buffers: dict[int, tuple[Any, str]] = {}
        self.tensors = list(self.leaves)
        for index, node in enumerate(nodes):
            leaf = self.leaves[index]
            is_inexact = leaf.dtype.is_floating_point or tensors.is_complex(leaf)
            if node.get("requires_grad") and is_inexact:
                leaf.requires_grad_()
                if node.get("computed"):
                    self.tensors[index] = bench.compute(leaf, node)
            if "gradient" in node:
                leaf.grad = self.leaves[node["gradient"]]
        self._given = list(self.tensors)

    def build(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        kind = node["is"]
        if kind == "tensor":
            return self.tensors[node["index"]]
        if kind == "sequence":
            return _SEQUENCES[node["kind"]]([self.build(item) for item in node["items"]])
        if kind == "dict":
            return {key: self.build(item) for key, item in node["items"].items()}
        if kind == "array":
            return array(node, self._bench.read)
        if kind == "object":
            return self._object(node["name"], self.build(node["parts"]))
        if kind == "device":
            return self._bench.device(node["name"])
        return float(node["name"]) if kind == "float" else _constant(node["name"])

    def _object(self, name: str, parts: Any) -> Any:
        kind = operations.resolve(name)
        if issubclass(kind, nn.Module):
            return self._layer(kind, parts)
        if issubclass(kind, torch.optim.Optimizer):
            return self._bench.adjust(_optimizer(kind, parts))
        if name.startswith("torch.distributions."):
            return kind(**parts["options"])
        raise TypeError(f"{name} is not built from parts")

    def _layer(self, kind: Any, parts: Any) -> Any:
        # Its weights are replaced at once, so drawing them would be a waste.
        blank = type(kind.__name__, (kind,), {"reset_parameters": lambda self: None})
        layer = (blank if parts["weights"] else kind)(**parts["options"]).train(parts["training"])
        for path, part in list(layer.named_modules()):
            for name in [*part._parameters, *part._buffers]:
                value = parts["weights"].get(f"{path}.{name}".lstrip("."), NotImplemented)
                if value is not NotImplemented:
                    setattr(part, name, value if value is None else self._held(part, name, value))
        return layer

    def _held(self, layer: Any, name: str, tensor: Any) -> Any:
        index = next(
            i for i, each in enumerate(self._given) if tensor is each or tensor is self.tensors[i]
        )
        if name in layer._buffers:
            self._buffers[index] = layer, name
        elif not isinstance(self.tensors[index], nn.Parameter):
            parameter = nn.Parameter(tensor.detach(), tensor.requires_grad)
            self.leaves[index] = self.tensors[index] = parameter
        return self.tensors[index]

    def now(self) -> "list[Any]":
        """The tensors as they are, where a layer has put another in the place of a buffer too."""
        held = {index: getattr(*place) for index, place in self._buffers.items()}
        return [held.get(index, tensor) for index, tensor in enumerate(self.tensors)]


def _optimizer(kind: Any, parts: Any) -> Any:
    groups = [dict(group, params=parts["weights"][i]) for i, group in enumerate(parts["groups"])]
    optimizer = kind(groups, lr=1.0)
    for i, group in enumerate(groups):
        for j, weight in enumerate(group["params"]):
            if parts["states"][i][j]:
                optimizer.state[weight] = parts["states"][i][j]
    # As on loading a checkpoint, a release brings older state up to its own form.
    optimizer.__setstate__({})
    return optimizer


def array(node: Any, read: Any) -> Any:
    numpy = importlib.import_module("numpy")
    flat = numpy.frombuffer(read(node["data"]), node["dtype"])
    return flat[0] if node["shape"] is None else numpy.resize(flat, node["shape"]).copy()


def _constant(name: str) -> Any:
    if name == "Ellipsis":
        return Ellipsis
    home, _, short = name.partition(".")
    value = vars(torch).get(short) if home == "torch" else None
    if type(value).__name__ in ("dtype", "layout", "memory_format"):
        return value
    value = operations.resolve(name)
    if not isinstance(value, type):
        raise TypeError(f"{name} is not a type")
    return value
