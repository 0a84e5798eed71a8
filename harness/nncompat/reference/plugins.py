"""Loading a class from an entry point, and rejecting a bad one by name."""

from collections.abc import Collection
from importlib.metadata import EntryPoint
from inspect import getattr_static
from types import new_class
from typing import Any


class BadPlugin(Exception):
    def __init__(self, entry: EntryPoint, problem: str) -> None:
        super().__init__(f"the plugin {entry.name!r} ({entry.value}) in {entry.group} {problem}")


def load_plugin(entry: EntryPoint, protocol: type, optional: Collection[str] = ()) -> Any:
    """The entry's class, if it has each method of `protocol`. An inherited stub does not count."""
    try:
        loaded = entry.load()
    except Exception as error:
        raise BadPlugin(entry, f"cannot be loaded: {type(error).__name__}: {error}") from error
    missing = [
        name
        for name, stub in vars(protocol).items()
        if not name.startswith("_") and name not in optional
        if getattr_static(loaded, name, stub) is stub
    ]
    missing += sorted(getattr(loaded, "__abstractmethods__", set()) - set(missing))
    if missing:
        raise BadPlugin(entry, f"is not a {protocol.__name__}: it lacks {', '.join(missing)}")
    # One that is no subclass gets the optional methods too.
    return loaded if protocol in loaded.__mro__ else new_class(entry.name, (loaded, protocol))
