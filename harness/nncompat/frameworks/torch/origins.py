"""Which line of the user's code made each layer, and set each attribute."""

import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from itertools import count
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import nn

from nncompat import locations
from nncompat.locations import Location

_SETTERS = ("__setattr__", "register_buffer", "register_parameter", "add_module")
_HOOKS = {
    "register_forward_hook": "_forward_hooks",
    "register_forward_pre_hook": "_forward_pre_hooks",
    "register_full_backward_hook": "_backward_hooks",
}


class _Origin(NamedTuple):
    order: int
    at: Location
    first_at: Location


# For a module, by attribute name, with "" for the module itself. For a parameter, only "".
# Owners go by their ids, as a WeakIdKeyDictionary takes a third of the time to build a layer.
_origins: dict[int, dict[str, _Origin]] = {}
_clock = count()


def _origins_of(owner: Any) -> dict[str, _Origin]:
    if id(owner) not in _origins:
        weakref.finalize(owner, _origins.pop, id(owner))
    return _origins.setdefault(id(owner), {})


def _note(owner: Any, name: str, direct: bool) -> None:
    """A line that sets it `direct`ly replaces an earlier one. A library doing so later does not."""
    known = _origins_of(owner)
    if (direct or name not in known) and (at := locations.caller()):
        known[name] = _Origin(next(_clock), at, known[name].first_at if name in known else at)


def _called_by_user() -> bool:
    return locations.is_user_code(sys._getframe(2).f_code.co_filename)


def _noting_setter(original: Callable[..., None]) -> Callable[..., None]:
    @wraps(original)
    def setter(self: nn.Module, name: str, *args: Any, **kwargs: Any) -> None:
        # `self.count += 1` assigns the same tensor again, and does not make it.
        if name != "training" and not (args and _held(self, name) is args[0]):
            _note(self, name, _called_by_user())
        original(self, name, *args, **kwargs)

    return setter


def _held(module: nn.Module, name: str) -> Any:
    fields = vars(module)
    stores = (fields, *(fields.get(store, {}) for store in ("_parameters", "_buffers", "_modules")))
    return next((store[name] for store in stores if name in store), _held)


def _noting(original: Callable[..., Any], name: str) -> Callable[..., Any]:
    @wraps(original)
    def method(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        _note(self, name, _called_by_user())
        return original(self, *args, **kwargs)

    return method


def _set_data(parameter: nn.Parameter, value: torch.Tensor) -> None:
    plain: Any = torch.Tensor.data
    # Copying values in, as `w.data *= 2` does, changes neither its memory nor its layout.
    if _called_by_user() and (nn.parameter.is_lazy(parameter) or not parameter.is_set_to(value)):
        _note(parameter, "", direct=True)
    plain.__set__(parameter, value)


@contextmanager
def recording() -> Iterator[None]:
    with ExitStack() as stack:
        for name in _SETTERS:
            stack.enter_context(
                patch.object(nn.Module, name, _noting_setter(vars(nn.Module)[name]))
            )
        for name, field in {"__init__": "", **_HOOKS}.items():
            stack.enter_context(
                patch.object(nn.Module, name, _noting(vars(nn.Module)[name], field))
            )
        plain: Any = torch.Tensor.data
        stack.enter_context(patch.object(nn.Parameter, "data", property(plain.__get__, _set_data)))
        yield


def made(module: nn.Module) -> Location | None:
    origin = _origins.get(id(module), {}).get("")
    return origin.at if origin else None


def _origin(model: nn.Module, path: str) -> _Origin | None:
    found, owner = None, model
    for name in path.split("."):
        found = _origins.get(id(owner), {}).get(name, found)
        member = _held(owner, name)
        if isinstance(member, nn.Parameter):
            found = max(filter(None, (found, _origins.get(id(member), {}).get(""))), default=None)
        if not isinstance(member, nn.Module):
            break
        owner = member
    return found


def locate(model: nn.Module, path: str) -> Location | None:
    """The line that set `path`, or the nearest thing that holds it. For "", the model's forward."""
    if origin := _origin(model, path):
        return origin.at
    return locations.of_definition(vars(model).get("function", type(model).forward))


def declared(model: nn.Module, path: str) -> Location | None:
    """The line that first set `path`, which is where it could be made a buffer."""
    origin = _origin(model, path)
    return origin.first_at if origin else None


def carrier(original: nn.Module) -> Callable[[nn.Module], None]:
    """A function that gives a copy the origins of `original`, and does not keep that alive."""
    noted = [_origins_of(module) for module in original.modules()]

    def carry_over(copy: nn.Module) -> None:
        for known, twin in zip(noted, copy.modules(), strict=False):
            _origins_of(twin).update(known)

    return carry_over


def latest(model: nn.Module, paths: list[str]) -> str:
    """The path that was set last. Of two tied tensors, that is the one that made the tie."""
    return max(paths, key=lambda path: origin.order if (origin := _origin(model, path)) else -1)


def defined(function: Any) -> Location | None:
    """Where the user defined a function or a class. None if it is a library's."""
    if isinstance(function, type):
        with suppress(OSError, TypeError):
            file, line = inspect.getfile(function), inspect.getsourcelines(function)[1]
            return locations.innermost([Location(file, line)])
    return locations.of_definition(function)


def returning(function: Any) -> Location | None:
    """The last line of a function of the user's, which is where it returns its result."""
    start = defined(function)
    lines = [line for _, _, line in inspect.unwrap(function).__code__.co_lines() if line]
    return start and start._replace(line=max(lines))
