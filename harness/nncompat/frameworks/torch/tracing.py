"""A record of the operations in a forward pass, each with the user's line. Used to find causes."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from heapq import heappop, heappush
from types import FrameType
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from nncompat import locations
from nncompat.errors import NotApplicable, describe
from nncompat.frameworks import Example
from nncompat.frameworks.torch import calling, origins
from nncompat.frameworks.torch.trees import tensors_in, unwrapped
from nncompat.locations import Blame, Location

RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")  # The operations of `nn.RNNBase`.
_LEAVING_TORCH = {"item", "tolist", "numpy", "__array__", "__float__", "__setitem__"}


@dataclass(eq=False)
class Op:
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[torch.Tensor]
    at: Location | None
    layer: nn.Module | None  # The innermost module that was running.
    in_library: bool  # Whether that module's own code, which is PyTorch's, made the call.
    no_grad_at: Location | None  # Where gradients were switched off, if they were.
    outputs: list[torch.Tensor] = field(default_factory=list)
    written: list[torch.Tensor] = field(default_factory=list)
    nodes: list[Any] = field(default_factory=list)  # Each output's `grad_fn`, as it was then.

    def argument(self, position: int, *names: str, default: Any = None) -> Any:
        given = (self.kwargs[name] for name in names if name in self.kwargs)
        return next(given, self.args[position] if position < len(self.args) else default)


def _versions(tensors: list[torch.Tensor]) -> list[int]:
    with torch._C.DisableTorchFunction():
        return [0 if tensor.is_inference() else tensor._version for tensor in tensors]


def _running_layer() -> tuple[nn.Module | None, bool]:
    frame: FrameType | None = sys._getframe()
    in_library = True
    while frame and frame.f_code.co_name != "_call_impl":
        in_library = in_library and not locations.is_user_code(frame.f_code.co_filename)
        frame = frame.f_back
    return (frame.f_locals["self"], in_library) if frame else (None, False)


class Trace(TorchFunctionMode):
    """Keeps every tensor that it sees alive, so identities stay meaningful."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.ops: list[Op] = []
        self.failed: Op | None = None
        self.error: Exception | None = None
        self.output: Any = None
        self._producers: dict[int, Op] = {}
        self._uses: defaultdict[int, list[int]] = defaultdict(list)  # Positions in `ops`.
        self._no_grad_at: Location | None = None
        self.last_switch: Location | None = None  # Of the gradient mode.

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            name = getattr(getattr(func, "__self__", None), "__name__", name)
        if name == "_set_grad_enabled":
            self.last_switch = locations.caller()
            self._no_grad_at = self.last_switch if torch.is_grad_enabled() else self._no_grad_at
        inputs = list(map(unwrapped, tensors_in([*args, *kwargs.values()])))
        no_grad_at = None if torch.is_grad_enabled() else self._no_grad_at

        def describe_call() -> Op:  # Most calls only ask for a shape, and need none.
            return Op(name, args, kwargs, inputs, locations.caller(), *_running_layer(), no_grad_at)

        before = _versions(inputs)
        try:
            result = func(*args, **kwargs)
        except Exception:
            self.failed = describe_call()
            raise
        self.failed = None
        written = [t for t, a, b in zip(inputs, before, _versions(inputs), strict=True) if a != b]
        outputs = list(map(unwrapped, tensors_in([result]))) or written
        if outputs or name in _LEAVING_TORCH:
            op = describe_call()
            op.outputs, op.written, op.nodes = outputs, written, [t.grad_fn for t in outputs]
            self._add(op)
        return result

    def _add(self, op: Op) -> None:
        for key in set(map(id, op.inputs)):
            self._uses[key].append(len(self.ops))
        self.ops.append(op)
        for tensor in op.outputs:
            if not any(tensor is each for each in op.inputs):
                self._producers.setdefault(id(tensor), op)

    def producer(self, tensor: torch.Tensor) -> Op | None:
        return self._producers.get(id(tensor))

    def downstream(self, *sources: torch.Tensor) -> Iterator[Op]:
        """The operations that the values of `sources` flow through."""
        pending = sorted(index for tensor in sources for index in self._uses[id(tensor)])
        reached, last = set(map(id, sources)), -1
        while pending:
            if (index := heappop(pending)) > last:
                yield (op := self.ops[last := index])
                for key in set(map(id, op.outputs)) - reached:
                    reached.add(key)
                    for use in self._uses[key]:
                        heappush(pending, use)

    def uses(self, tensor: torch.Tensor | None) -> list[Op]:
        return [self.ops[index] for index in self._uses[id(tensor)]]

    def ops_by_node(self) -> dict[Any, Op]:
        """The operation behind each node of the autograd graph."""
        found: dict[Any, Op] = {}
        for op in self.ops:
            pending = list(op.nodes)
            while pending:
                if (node := pending.pop()) is not None and node not in found:
                    found[node] = op
                    pending += [child for child, _ in node.next_functions]
        return found

    @cached_property
    def _paths(self) -> dict[int, str]:
        return {id(module): path for path, module in self.model.named_modules()}

    def blame(self, op: Op | None, setting: bool = False) -> Blame:
        """The line of `op`, or if a `setting` of PyTorch's layer is at fault, the layer's own."""
        if op is None:
            return {}
        path = self._paths.get(id(op.layer))
        constructor = origins.made(op.layer) if op.layer is not None and op.in_library else None
        return {"at": (constructor if setting else None) or op.at or constructor, "inside": path}


def trace(example: Example, training: bool = False, copy_inputs: bool = True) -> Trace:
    """For finding a cause. If the model raises, the trace ends at the operation that `failed`."""
    example = calling.fresh_inputs(example) if copy_inputs else example
    example.inputs()
    with (record := Trace(example.model)):
        try:
            record.output = calling.call(example, training, copy_inputs=False)
        except Exception as error:
            record.error = error
    return record


def observe(example: Example, training: bool = False, copy_inputs: bool = True) -> Trace:
    """For judging: a pass that breaks off shows nothing, so then the cell is not applicable."""
    record = trace(example, training, copy_inputs)
    if record.error:
        mode = "training" if training else "evaluation"
        raise NotApplicable(f"a traced call in {mode} mode raises {describe(record.error, 200)}")
    return record
