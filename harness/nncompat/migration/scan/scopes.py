"""Which value each name has, along the branches of a function."""

import builtins
from collections.abc import Sequence
from dataclasses import dataclass, field

from nncompat.migration.scan.facts import Value, common

# What these names mean where nothing binds them, as after `from common import *`.
CUSTOMARY = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "np": "numpy",
    "Variable": "torch.autograd.Variable",
}
_PYTHON_2 = "xrange unicode basestring raw_input unichr long execfile reduce cmp reload"
_BUILTINS = {name: f"builtins.{name}" for name in [*vars(builtins), *_PYTHON_2.split()]}
# Other ways to the same object.
SYNONYMS = {
    "torch.autograd.variable.Variable": "torch.autograd.Variable",
    "torch.autograd.function.Function": "torch.autograd.Function",
    "torch.nn.parameter.Parameter": "torch.nn.Parameter",
    "torch.nn.functional.torch": "torch",
    "torch.optim.adam.Adam": "torch.optim.Adam",
    "torch.serialization.load": "torch.load",
    "torch.utils.data.dataloader.DataLoader": "torch.utils.data.DataLoader",
    "torch.nn.utils.clip_grad.clip_grad_norm": "torch.nn.utils.clip_grad_norm",
    "torchvision.transforms.transforms": "torchvision.transforms",
}

Changes = dict[str, Value]
Undo = dict[str, Value | None] | None  # What the names were before a branch. None outside one.


@dataclass(slots=True)
class Scope:
    parent: "Scope | None" = None
    members: dict[str, Value] | None = None  # In a method, the attributes of `self`.
    is_class: bool = False
    names: dict[str, Value] = field(default_factory=dict)
    returns: list[Value] = field(default_factory=list)
    stars: list[str] = field(default_factory=list)  # The modules of `from module import *`.
    _undo: Undo = None

    def bind(self, name: str, value: Value) -> None:
        if self._undo is not None:
            self._undo.setdefault(name, self.names.get(name))
        self.names[name] = value

    def find(self, name: str) -> Value:
        scope = self
        while (value := scope.names.get(name)) is None:
            if scope.parent is None:
                return scope._unbound(name)
            scope = scope.parent
        return value

    def _unbound(self, name: str) -> Value:
        if name in CUSTOMARY:
            return CUSTOMARY[name]
        if self.stars and not hasattr(builtins, name) and name not in ("xrange", "raw_input"):
            # With several, or with one of the user's own, it could be from any of them.
            only = len(self.stars) == 1 and name not in _BUILTINS
            return f"{self.stars[0]}.{name}" if only else 0
        return _BUILTINS.get(name, 0)

    def fork(self) -> Undo:
        """Start a branch. What it returns is for `undo`."""
        outer, self._undo = self._undo, {}
        return outer

    def undo(self, outer: Undo) -> Changes:
        """End a branch, and return what it bound. The scope is as it was before it."""
        changes = {}
        for name, value in (self._undo or {}).items():
            changes[name] = self.names[name]
            if value is None:
                del self.names[name]
            else:
                self.names[name] = value
        self._undo = outer
        return changes

    def join(self, branches: Sequence[Changes]) -> None:
        """Go on with what holds after any one of these branches."""
        if not any(branches):
            return
        for name in {name for branch in branches for name in branch}:
            before = self.names.get(name)
            values = [v for branch in branches if (v := branch.get(name, before)) is not None]
            value = values[0]
            for other in values[1:]:
                value = common(value, other)
            self.bind(name, value)
