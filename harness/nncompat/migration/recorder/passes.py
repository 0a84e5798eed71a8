"""Running a whole model forward and backward, and watching what passes through each layer."""

import collections
import contextlib
import functools
from typing import Any

import torch
from torch import nn

from . import precision, tensors
from .draws import Draws
from .objects import layer_class
from .rebuild import Bench, Values

MODES = ("evaluation", "training")
BUFFER = "buffer"  # As a run leaves it.
_SETTINGS = ("eps", "momentum")
_SCALARS = (int, float, type(None))


def tensors_in(value: Any, path: str, depth: int = 0) -> "dict[str, Any]":
    """By position where it can be, as a tuple may since have become a named one or a dict."""
    if torch.is_tensor(value):
        return {path: value}
    if isinstance(value, nn.utils.rnn.PackedSequence):
        value = value[:2]
    found: dict[str, Any] = {}
    if isinstance(value, (list, tuple, dict)) and depth < 6:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            found.update(tensors_in(item, f"{path}[{key!r}]", depth + 1))
    return found


class Pass:
    """One run. A subclass is shown each layer's inputs and outputs, and may replace them."""

    def __init__(self, model: Any, mode: str, compiler: Any = None) -> None:
        self.model, self.mode = model, mode
        self._compiler = compiler  # Behind one, only the whole model is seen.
        self.runs: collections.Counter[str] = collections.Counter()  # By layer.
        self.first_random: str | None = None  # No value after this layer means anything.
        self.draws = Draws()
        self.allows_autocast = False  # Its casts differ by device, and would hide small changes.
        self.imaginary = True  # Whether the imaginary part of an output has a gradient too.

    def see(self, layer: str, run: int, side: str, value: Any) -> Any:
        """`side` is "input", "output" or BUFFER. The whole model is the layer ""."""
        raise NotImplementedError

    def forward(self, args: Any, kwargs: Any) -> Any:
        layers = dict(self.model.named_modules()) if isinstance(self.model, nn.Module) else {}
        if layers:
            self.model.train(self.mode == "training")
        with contextlib.ExitStack() as stack:
            if not self.allows_autocast:
                precision.forbid_autocast(stack)
            rates = {}
            for name, layer in layers.items():
                rates[name] = self.draws.switch_off(stack, layer) if layer.training else 0.0
                if name and not (self._compiler or isinstance(layer, torch.jit.ScriptModule)):
                    before = functools.partial(self._hook, name, "input")
                    after = functools.partial(self._hook, name, "output")
                    stack.callback(layer.register_forward_pre_hook(before).remove)
                    stack.callback(layer.register_forward_hook(after).remove)
            model = self._compiler(self.model, args, kwargs) if self._compiler else self.model
            if not self._compiler:
                self.draws.fix(stack)
            self.draws.start()
            output = model(*args, **kwargs)
            replaced = self._hook("", "output", None, output)
            if layers and self.first_random is None and not self._compiler:
                self.see("", 0, BUFFER, dict(self.model.named_buffers()))
            for name in self.runs:
                self.draws.note(rates.get(name, 0.0))
            return output if replaced is None else replaced

    def _hook(self, name: str, side: str, _: Any, *values: Any) -> Any:
        if self.first_random is None and self.draws.has_escaped():
            self.first_random = name
        run = self.runs[name]
        self.runs[name] += side == "output"
        is_seen = self.first_random is None or not name  # The output has a shape all the same.
        return self.see(name, run, side, values[-1]) if is_seen else None

    def backward(self, output: Any, inputs: "dict[str, Any]") -> "dict[str, Any]":
        """The gradients of the weights and of `inputs`, by name."""
        outputs = [each for each in tensors_in(output, "").values() if each.requires_grad]
        named = self.model.named_parameters() if isinstance(self.model, nn.Module) else ()
        wanted = [(k, v) for k, v in [*named, *inputs.items()] if v.requires_grad]
        if not (outputs and wanted) or self.first_random is not None:
            return {}
        for _, tensor in wanted:
            tensor.grad = None
        directions = [tensors.direction(each, self.imaginary) for each in outputs]
        for index, each in enumerate(outputs):  # A masked logit is in no loss.
            directions[index].masked_fill_(each.detach().abs() == float("inf"), 0)
        torch.autograd.backward(outputs, directions)
        return {name: tensor.grad for name, tensor in wanted if tensor.grad is not None}

    def run(self, entry: Any, bench: Bench) -> "dict[str, Any]":
        """Run on a recorded model's inputs, and return the gradients."""
        precision.make_full()  # Again, as a model's own code may have allowed TF32.
        cudnn: Any = torch.backends.cudnn
        enabled, cudnn.enabled = cudnn.enabled, False  # It has no backward pass in evaluation mode.
        try:
            with torch.enable_grad():
                values = Values(entry["tensors"], bench)
                output = self.forward(values.build(entry["args"]), values.build(entry["kwargs"]))
                labels = [node["label"] for node in entry["tensors"]]
                return self.backward(output, {k: values.leaves[i] for i, k in enumerate(labels)})
        finally:
            cudnn.enabled = enabled


def settings(model: Any) -> "dict[str, dict[str, Any]]":
    """By layer, the options that change training, though one pass may show no trace of them."""
    found = {}
    for path, layer in model.named_modules() if isinstance(model, nn.Module) else ():
        given = {name: vars(layer)[name] for name in _SETTINGS if name in vars(layer)}
        own = {k: v for k, v in given.items() if isinstance(v, _SCALARS)}
        if own and layer_class(layer):
            found[path] = own
    return found


def attributes(model: Any) -> "dict[str, tuple[Any, str]]":
    """The tensors that a model holds outside its state dict, each as a layer and a name."""
    layers = model.named_modules() if isinstance(model, nn.Module) else ()
    state = model.state_dict() if layers else {}
    found = {
        f"{path}.{name}".lstrip("."): (layer, name)
        for path, layer in layers
        for name, value in [*vars(layer).items(), *layer._buffers.items()]
        if torch.is_tensor(value) and value.is_leaf
    }
    return {path: place for path, place in found.items() if path not in state}
