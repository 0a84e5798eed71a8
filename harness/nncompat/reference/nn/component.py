"""What modules and criterions have in common: fields that are found, copied and converted."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, ClassVar, Self

from numpy.typing import DTypeLike

from nncompat.reference.backends import Backend
from nncompat.reference.parameter import Parameter
from nncompat.reference.storage import DOUBLE, FLOAT, Storage
from nncompat.reference.tensors import Tensor
from nncompat.reference.view import View

# Loading a file looks classes up here. It never imports anything.
CLASSES: dict[str, type[Component]] = {}

_NESTING = (list, tuple, dict)


def join(path: str, name: object) -> str:
    return f"{path}.{name}" if path and name != "" else f"{path}{name}"


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What a field holds, looking inside any nesting of lists, tuples and dicts."""
    if not isinstance(value, _NESTING):
        yield name, value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, _NESTING):
            yield from leaves(join(name, key), item)
        else:
            yield join(name, key), item


class Component:
    """Nothing is registered: members are read from the fields each time, so none can be missed."""

    # Results of the last call. They are not copied, converted or saved.
    transient: ClassVar[frozenset[str]] = frozenset({"output", "grad_input", "history"})
    saved_name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        built_in = cls.__module__.startswith(f"{__package__}.")
        cls.saved_name = (
            f"nn.{cls.__name__}" if built_in else f"{cls.__module__}.{cls.__qualname__}"
        )
        CLASSES[cls.saved_name] = cls

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self.transient}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def all_components(self) -> list[Component]:
        """This component and each one that it holds, time-step copies included."""
        found: list[Component] = [self]
        seen = {id(self)}
        for component in found:
            for _, value in leaves("", component.__getstate__()):
                if isinstance(value, Component) and id(value) not in seen:
                    seen.add(id(value))
                    found.append(value)
        return found

    def all_tensors(self) -> list[Tensor]:
        """Every parameter, gradient, buffer and carried state, each once."""
        fields = leaves("", [component.__getstate__() for component in self.all_components()])
        held = [value for _, value in fields if isinstance(value, Tensor)]
        grads = [value.grad for value in held if isinstance(value, Parameter)]
        return list(dict.fromkeys(held + grads))

    def clone(self) -> Self:
        return deepcopy(self)

    def to(self, backend: str | Backend | None = None, dtype: DTypeLike | None = None) -> Self:
        """Move to a backend, or convert the floating-point tensors, in place.

        Each storage is converted once and its views follow, in clones and flat vectors too.
        """
        converted: dict[Storage, Storage] = {}
        views: set[View] = set()
        for tensor in self.all_tensors():
            if tensor.storage not in converted:
                floating = tensor.dtype.kind == "f"
                moved = tensor.whole().to(backend, dtype if floating else None)
                converted[tensor.storage] = moved.storage
                views.update(tensor.storage.followers())
            views.add(tensor)
        for view in views:
            if converted[view.storage] is not view.storage:
                view.rebind(converted[view.storage], view.offset, view.shape, view.strides)
        return self

    def double(self) -> Self:
        return self.to(dtype=DOUBLE)

    def float(self) -> Self:
        return self.to(dtype=FLOAT)
