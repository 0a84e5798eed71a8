"""Finding the line of the user's code that is responsible."""

import inspect
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, TypedDict

# A failure inside one of these is the fault of whoever called it.
_LIBRARIES = {
    *("nncompat", "nncompat_cases", "numpy", "torch", "cupy", "pyopencl"),
    *("_pytest", "pluggy", "xdist", "execnet", "typing_extensions.py"),
}
root: Path | None = None  # What paths are shown relative to, if not the working directory.


class Location(NamedTuple):
    file: str
    line: int | None = None


class Blame(TypedDict, total=False):
    """Where a failure comes from. An adapter may set it on an exception, as its `blame`."""

    at: Location | None
    module: str | None  # The layer or attribute at fault.
    inside: str | None  # Or, where a line is at fault, the layer that ran it.


@cache
def is_user_code(file: str) -> bool:
    path = Path(file)
    if file.startswith("<") or path.suffix in (".pyx", ".pxd"):
        return file.startswith(("<ipython", "<stdin", "<string"))
    for name in _LIBRARIES.intersection(path.parts):
        home = getattr(sys.modules.get(name), "__file__", None)
        if home and path.is_relative_to(Path(home).parent):
            return False
    if installed := [i for i, part in enumerate(path.parts) if part.endswith("-packages")]:
        return path.parts[installed[-1] + 1] not in _LIBRARIES
    return not path.is_relative_to(sysconfig.get_path("stdlib"))


def innermost(frames: Iterable[Location]) -> Location | None:
    """The first of `frames`, given innermost first, that is in the user's code."""
    return next((frame for frame in frames if is_user_code(frame.file)), None)


def caller() -> Location | None:
    """The line of the user's code that is running now, unless the harness has called since."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_user_code(frame.f_code.co_filename):
        if frame.f_globals.get("__name__") == "nncompat.execution":
            return None  # Beyond lies the test or script that asked for the check.
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno) if frame else None


def of_error(error: BaseException | None) -> Location | None:
    """The deepest line of the user's code on the way to `error`, or else to its cause."""
    if error is None:
        return None
    steps = traceback.walk_tb(error.__traceback__)
    frames = [Location(frame.f_code.co_filename, line) for frame, line in steps]
    return innermost(reversed(frames)) or of_error(error.__cause__)


def of_definition(thing: Any) -> Location | None:
    """Where the user defined a function or a class."""
    try:
        thing = inspect.unwrap(getattr(thing, "func", thing))
        code = getattr(thing, "__code__", None) or getattr(thing.__init__, "__code__", None)
    except (ValueError, AttributeError):
        return None
    return innermost([Location(code.co_filename, code.co_firstlineno)] if code else [])


def display(file: str) -> str:
    """Relative to the working directory if it is inside, so that reports travel well."""
    path = Path(os.path.abspath(file))  # noqa: PTH100 (`resolve` would follow links)
    base = root or Path.cwd()
    return str(path.relative_to(base)) if path.is_relative_to(base) else file
