"""Modules that arrange other modules."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, Self

from nncompat.reference import values
from nncompat.reference.nn.module import Call, Module
from nncompat.reference.values import Value


class Container(Module):
    """Holds modules, which are named "0", "1" and so on."""

    takes = object

    def __init__(self, *modules: Module) -> None:
        self.modules: list[Module] = []
        for module in modules:
            self.add(module)

    def add(self, module: Module) -> Self:
        if not isinstance(module, Module):
            raise TypeError(f"a container holds modules, not {type(module).__name__}")
        self.modules.append(module)
        return self

    def fields(self) -> dict[str, Any]:
        fields = super().fields()
        return {"": fields.pop("modules"), **fields}

    def __getitem__(self, index: int) -> Any:
        return self.modules[index]

    def __iter__(self) -> Iterator[Module]:
        return iter(self.modules)

    def __len__(self) -> int:
        return len(self.modules)


class Sequential(Container):
    def update_output(self, input: Value) -> tuple[Value, list[Call]]:
        calls = []
        for module in self.modules:
            calls.append(module.call(input))
            input = calls[-1].output
        return input, calls

    def update_gradients(self, input: Value, grad_output: Value, saved: list[Call]) -> Value:
        for call in reversed(saved):
            grad_output = call.backward(grad_output)
        return grad_output


class ConcatTable(Container):
    """Gives the same input to every child, and lists their outputs."""

    def update_output(self, input: Value) -> tuple[Value, list[Call]]:
        calls = [module.call(input) for module in self.modules]
        return [call.output for call in calls], calls

    def update_gradients(self, input: Value, grad_output: Value, saved: list[Call]) -> Value:
        return reduce(values.add, backward_each(saved, grad_output))


class ParallelTable(Container):
    """Gives the i-th input to the i-th child, and lists their outputs."""

    def update_output(self, input: Value) -> tuple[Value, list[Call]]:
        if len(input) < len(self.modules):
            raise ValueError(f"{len(self.modules)} children got {len(input)} inputs")
        calls = [module.call(item) for module, item in zip(self.modules, input, strict=False)]
        return [call.output for call in calls], calls

    def update_gradients(self, input: Value, grad_output: Value, saved: list[Call]) -> Value:
        return backward_each(saved, grad_output) + values.zeros_like(list(input)[len(saved) :])


def backward_each(calls: list[Call], grad_outputs: Value) -> list[Value]:
    """Backward through independent calls, last first, as a recurrent module among them needs."""
    pairs = list(zip(calls, grad_outputs, strict=True))
    return [call.backward(grad) for call, grad in reversed(pairs)][::-1]
