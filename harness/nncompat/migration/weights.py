"""Giving a migrated model the weights of a recorded one."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
import torch
from torch import nn

from nncompat.errors import NotApplicable
from nncompat.frameworks import Example
from nncompat.migration import rounding, schema
from nncompat.migration.benches import TargetBench
from nncompat.migration.recorder import passes
from nncompat.migration.recording import Recording
from nncompat.reference.layout import describe
from nncompat.subjects import PythonModel


def _state(model: Any) -> dict[str, Any]:
    state = model.state_dict() if isinstance(model, nn.Module) else {}
    return {name: value for name, value in state.items() if torch.is_tensor(value)}


def _held(layer: nn.Module) -> dict[str, Any]:
    """Its own weights and buffers, each with a copy of its values if they can be written back."""
    found = {**layer._parameters, **layer._buffers}
    return {
        name: (each, each.detach().cpu().clone() if each is not None and _is_plain(each) else None)
        for name, each in found.items()
    }


def _is_plain(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_meta)
    return is_dense and 0 not in tensor.stride()


def choose(recording: Recording, subject: PythonModel, model: Any) -> schema.Model:
    """Of several models, the one with its key, or else with the most of its weights."""
    shapes = {name: list(value.shape) for name, value in _state(model).items()}

    def likeness(each: schema.Model) -> tuple[bool, int, bool]:
        same = sum(shapes.get(name) == each.weights[i].shape for name, i in each.state.items())
        is_namesake = each.name in (subject.attribute, type(model).__name__)
        return each.name == subject.key, 2 * same - len(each.state), is_namesake

    chosen = max(recording.manifest.models, key=likeness)
    if chosen.problem:
        raise NotApplicable(f"{chosen.name} was not recorded, as {chosen.problem}")
    if isinstance(model, nn.Module) and shapes.keys().isdisjoint(chosen.state):
        for path, part in model.named_modules():
            if path and type(part).__name__ == chosen.name:
                raise NotApplicable(
                    f"only its parts were recorded, such as {path}; name a MODEL for one"
                )
    return chosen


def inputs_by_label(example: Example) -> dict[str, torch.Tensor]:
    return passes.tensors_in(example.args, "args") | passes.tensors_in(example.kwargs, "kwargs")


class Weights:
    def __init__(self, model: Any, recorded: schema.Model, bench: TargetBench) -> None:
        self._model, self._recorded, self._bench = model, recorded, bench
        self._random: list[str] = []
        self._loaded: list[tuple[nn.Module, dict[str, Any], dict[str, Any]]] = []
        names = [name for name in _state(model) if name in recorded.state]
        self.layers = {name: name.rpartition(".")[0] for name in names}

    def renamed(self, gradients: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
        """A tied weight goes by the first of its names, which may since have become another."""
        model, wanted = self._model, {}
        if isinstance(model, nn.Module):
            weights = dict(model.named_parameters(remove_duplicate=False))
            first = {id(weight): name for name, weight in model.named_parameters()}
            wanted = {first[id(weights[name])]: name for name in names if name in weights}
        return {wanted.get(name, name): gradient for name, gradient in gradients.items()}

    def note_random_attributes(self, another: Callable[[], Any]) -> None:
        """Outside the state dict, only what a seed decides is loaded. The rest is under test."""
        own = passes.attributes(self._model)
        if names := own.keys() & self._recorded.attributes.keys():
            other = passes.attributes(another())
            for name in names & other.keys():
                if not torch.equal(getattr(*own[name]).cpu(), getattr(*other[name]).cpu()):
                    self._random.append(name)

    def _value(self, index: int) -> Any:
        return self._bench.load(msgspec.to_builtins(self._recorded.weights[index]))

    def reset(self, jiggles: bool) -> None:
        """Make the model as `load` left it. Loading anew takes the square of its layers."""
        for layer, fields, held in self._loaded:
            vars(layer).clear()
            vars(layer).update(fields)
            for name, (tensor, values) in held.items():
                if name in layer._buffers:  # A run may have put another in its place.
                    layer._buffers[name] = tensor
                if values is not None and values.shape == tensor.shape:
                    tensor.detach().copy_(rounding.jiggled(values) if jiggles else values)

    def load(self) -> list[tuple[str, str]]:
        """Give the model the recorded weights. Returns what does not fit."""
        state = {name: self._value(i) for name, i in self._recorded.state.items()}
        if not isinstance(self._model, nn.Module):
            problem = "the recorded model has weights, and this one is a function"
            return [("", problem)] if state else []
        own = _state(self._model)
        if problems := [
            (name, f"{name} has shape {describe(own[name].shape)}, not {describe(value.shape)}")
            for name, value in state.items()
            if name in own and own[name].shape != value.shape
        ]:
            return problems
        missing, unexpected = self._model.load_state_dict(state, strict=False)
        held = passes.attributes(self._model)
        formerly_held = [name for name in missing if name in self._recorded.attributes]
        for name in self._random + formerly_held:
            into = own[name] if name in own else getattr(*held[name]).detach()
            into.copy_(self._value(self._recorded.attributes[name]))
        self._loaded = [(each, dict(vars(each)), _held(each)) for each in self._model.modules()]
        lacking = [name for name in missing if name not in formerly_held]
        spare = [name for name in unexpected if name not in held]
        return [
            *((name, f"the recording has no value for {name}") for name in lacking),
            *((name, f"the recorded {name} has no place in the model") for name in spare),
        ]
