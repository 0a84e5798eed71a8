"""The base of every layer."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from nncompat.reference.errors import LayerError
from nncompat.reference.flatten import flatten
from nncompat.reference.layout import describe
from nncompat.reference.nn import serialization, sharing, tree
from nncompat.reference.nn.component import Component, join, leaves
from nncompat.reference.parameter import Parameter
from nncompat.reference.tensors import Tensor
from nncompat.reference.update import descend
from nncompat.reference.values import Value, tensors_in


class Call(NamedTuple):
    """One forward pass of one module, with all that its backward pass needs.

    Containers keep their children's calls, so one layer may appear several times in a model.
    """

    module: Module
    input: Value
    output: Value
    saved: Any

    def backward(self, grad_output: Value) -> Value:
        module = self.module
        try:
            grad_input = module.update_gradients(self.input, grad_output, self.saved)
        except Exception as error:
            raise module.located(error) from _first_cause(error)
        vars(module)["grad_input"] = grad_input
        return grad_input


def _first_cause(error: Exception) -> BaseException | None:
    return error.__cause__ if isinstance(error, LayerError) else error


class Module(Component):
    """A layer implements `update_output` and `update_gradients`; its fields are its state.

    A `Parameter` in a field is trained, any other tensor is a buffer, and a module is a child.
    """

    takes: ClassVar[type | tuple[type, ...]] = Tensor
    # Fields that are copied, converted and saved, but are not in the state dict.
    unlisted: ClassVar[frozenset[str]] = frozenset()
    runs_whole_sequences: ClassVar[bool] = False
    rho = 0  # For a recurrent module, how many steps backward can reach.
    train: bool = True
    output: Value = None
    grad_input: Value = None
    history: deque[tuple[Value, Any]] | None = None  # The outputs that await a backward pass.

    def update_output(self, input: Value) -> tuple[Value, Any]:
        """The output, and whatever `update_gradients` will need."""
        raise NotImplementedError

    def update_gradients(self, input: Value, grad_output: Value, saved: Any) -> Value:
        """Add to the parameters' gradients, and return the gradient of the input."""
        raise NotImplementedError

    # Running

    def call(self, input: Value) -> Call:
        """Run forward, as a container runs a child."""
        try:
            if not isinstance(input, self.takes):
                wanted = "a tensor" if self.takes is Tensor else "a list of tensors"
                raise TypeError(f"expected {wanted}, not {type(input).__name__}")
            output, saved = self.update_output(input)
        except Exception as error:
            raise self.located(error) from _first_cause(error)
        vars(self)["output"] = output
        return Call(self, input, output, saved)

    def located(self, error: Exception) -> LayerError:
        """`error`, with the path from this module to the layer that raised it."""
        if not isinstance(error, LayerError):
            problem = f"{type(error).__name__}: {error}"
            for name, member in self.members():
                if isinstance(member, Parameter) and not member.size:
                    problem = f"its {name} has no storage"
            error = LayerError(type(self).__name__, problem)
        else:
            paths = (p for p, m in self.named_modules(step_copies=True) if m is error.raised_by)
            error.layer_path = join(next(paths, ""), error.layer_path)
        error.raised_by = self
        return error

    def forward(self, input: Value) -> Value:
        call = self.call(input)
        depth = max(1, tree.steps_remembered(self) if self.train else 0)
        if self.history is None or self.history.maxlen != depth:
            self.history = deque(maxlen=depth)
        self.history.append((call.output, call.saved))
        return call.output

    def backward(self, input: Value, grad_output: Value) -> Value:
        """Accumulate the gradients of the last `forward`, and return the input's gradient."""
        if not self.history:
            raise RuntimeError("backward needs a forward pass first")
        output, saved = self.history[-1]
        shapes = [[t.shape for t in tensors_in(value)] for value in (output, grad_output)]
        if shapes[0] != shapes[1]:
            made, given = (", ".join(map(describe, each)) for each in shapes)
            raise ValueError(f"the output is {made}, but its gradient is {given}")
        if self.history.maxlen != 1:
            self.history.pop()
        return Call(self, input, output, saved).backward(grad_output)

    def backward_update(self, input: Value, grad_output: Value, learning_rate: float) -> Value:
        """Backward and a gradient step in one, leaving the accumulated gradients as they were."""
        grads = {p.grad.address: p.grad for p in self.named_parameters(step_copies=True).values()}
        accumulated = [(grad, grad.clone()) for grad in grads.values()]
        self.zero_grad_parameters()
        try:
            grad_input = self.backward(input, grad_output)
            self.update_parameters(learning_rate)
        finally:
            for grad, values in accumulated:
                grad.copy_(values)
        return grad_input

    def training(self, mode: bool = True) -> Self:
        for _, module in self.named_modules(step_copies=True):
            module.set_mode(mode)
        return self

    def set_mode(self, training: bool) -> None:
        """Switch this module alone."""
        self.train = training

    def evaluate(self) -> Self:
        return self.training(False)

    def forget(self) -> None:
        """Start a new sequence in every recurrent module."""
        for _, module in self.named_modules():
            module.forget_own_state()

    def forget_own_state(self) -> None:
        if self.history and self.history.maxlen != 1:
            self.history = None

    # Structure

    def fields(self) -> dict[str, Any]:
        """The fields that make up the model, under the names that they have in paths."""
        transient, unlisted = self.transient, self.unlisted
        return {k: v for k, v in vars(self).items() if k not in transient and k not in unlisted}

    def members(self) -> Iterator[tuple[str, Any]]:
        return leaves("", self.fields())

    def named_children(self) -> list[tuple[str, Module]]:
        return [(name, member) for name, member in self.members() if isinstance(member, Module)]

    def step_copies(self) -> list[Module]:
        """The copies that run time steps 2 and later. Only recurrent modules have any."""
        return []

    def named_modules(self, step_copies: bool = False) -> list[tuple[str, Module]]:
        """This module and its descendants, depth first. Step copies come last, as `step@2`."""
        return tree.named_modules(self, step_copies)

    def named_tensors(self, step_copies: bool = False) -> dict[str, Tensor]:
        return {
            join(path, name): member
            for path, module in self.named_modules(step_copies)
            for name, member in module.members()
            if isinstance(member, Tensor)
        }

    def named_parameters(self, step_copies: bool = False) -> dict[str, Parameter]:
        tensors = self.named_tensors(step_copies).items()
        return {name: tensor for name, tensor in tensors if isinstance(tensor, Parameter)}

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("grad_") and isinstance(vars(self).get(name[5:]), Parameter):
            vars(self)[name[5:]].grad.set_(value)
        elif type(value) is Tensor and isinstance(vars(self).get(name), Parameter):
            super().__setattr__(name, Parameter(value))  # Or it would silently stop training.
        else:
            super().__setattr__(name, value)

    @property
    def grad_weight(self) -> Tensor:
        return self._gradient("weight")

    @property
    def grad_bias(self) -> Tensor:
        return self._gradient("bias")

    def _gradient(self, name: str) -> Tensor:
        parameter = vars(self).get(name)
        if not isinstance(parameter, Parameter):
            raise AttributeError(f"{type(self).__name__} has no {name}")
        return parameter.grad

    def __repr__(self) -> str:
        return tree.outline(self)

    # Parameters

    def parameters(self) -> tuple[list[Parameter], list[Tensor]]:
        """The weights and their gradients, depth first. A tied weight appears once a layer."""
        weights = list(self.named_parameters().values())
        return weights, [weight.grad for weight in weights]

    def get_parameters(self) -> tuple[Tensor, Tensor]:
        """Every weight and every gradient, as two vectors that the layers then view."""
        return flatten(self.named_parameters(step_copies=True))

    def zero_grad_parameters(self) -> None:
        for parameter in set(self.named_parameters(step_copies=True).values()):
            parameter.grad.fill_(0)

    def update_parameters(self, learning_rate: float) -> None:
        descend(self.parameters()[0], learning_rate)

    def share(self, other: Module, *names: str) -> Self:
        """Use `other`'s tensors of these names, such as "weight" and "grad_weight", throughout."""
        sharing.share(self, other, names)
        return self

    def clone(self, *shared: str) -> Self:
        """A deep copy, in which the tensors of the given names are shared and not copied."""
        return deepcopy(self, sharing.clone_memo(self, shared))

    # Storing

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves, under the keys that PyTorch would give them."""
        return self.named_tensors()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        tree.load_state(self.state_dict(), state)

    def save(self, path: str | Path) -> None:
        """Write the whole model, with its sharing, for `reference.load`."""
        serialization.save(self, Path(path))
