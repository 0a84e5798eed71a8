"""Replacing attributes in a way that can be undone, even for code that kept a reference."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import update_wrapper
from typing import Any

_ABSENT = object()


class Patches:
    def __init__(self) -> None:
        self._wanted: list[tuple[Any, str, Any]] = []
        self._originals: list[tuple[Any, str, Any]] = []

    @property
    def are_applied(self) -> bool:
        return bool(self._originals)

    def value(self, owner: Any, name: str, value: Any) -> None:
        self._wanted.append((owner, name, value))

    def wrap(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        """`replacement` gets the original first. A name that this PyTorch lacks is left out."""
        if (original := getattr(owner, name, None)) is None:
            return

        def patched(*args: Any, **kwargs: Any) -> Any:
            # `from torch.cuda import is_available` outlives the patch.
            if self._originals:
                return replacement(original, *args, **kwargs)
            return original(*args, **kwargs)

        with suppress(AttributeError):
            update_wrapper(patched, original)
        if inspect.isbuiltin(original) and inspect.ismodule(owner):  # So that pickle finds it.
            patched.__module__, patched.__qualname__ = owner.__name__, name
        self.value(owner, name, patched)
        # `torch.cuda.manual_seed` is also called as `torch.cuda.random.manual_seed`.
        home = sys.modules.get(getattr(original, "__module__", None) or "", owner)
        if inspect.isfunction(original) and home is not owner and vars(home).get(name) is original:
            self.value(home, name, patched)

    def function(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        self.wrap(owner, name, lambda _, /, *args, **kwargs: replacement(*args, **kwargs))

    def constructor(self, owner: Any, name: str, make: Callable[..., Any], *kinds: type) -> None:
        """For a class that is written in C. `kinds` count as its subclasses."""
        original, patches = getattr(owner, name), self

        class StandIn(type):
            def __instancecheck__(cls, value: Any) -> bool:
                return isinstance(value, (original, *kinds))

            def __subclasscheck__(cls, kind: type) -> bool:
                return issubclass(kind, (original, *kinds))

            def __call__(cls, *args: Any, **kwargs: Any) -> Any:
                return (make if patches.are_applied else original)(*args, **kwargs)

        self.value(owner, name, StandIn(name, (), {"__module__": owner.__name__}))

    def answer(self, owner: Any, name: str, answer: Any) -> None:
        self.wrap(owner, name, lambda *args, **kwargs: answer)

    def apply(self) -> None:
        for owner, name, value in self._wanted:
            self._originals.append((owner, name, vars(owner).get(name, _ABSENT)))
            setattr(owner, name, value)

    def undo(self) -> None:
        while self._originals:
            owner, name, original = self._originals.pop()
            delattr(owner, name) if original is _ABSENT else setattr(owner, name, original)

    @contextmanager
    def lifted(self) -> Iterator[None]:
        self.undo()
        try:
            yield
        finally:
            self.apply()
