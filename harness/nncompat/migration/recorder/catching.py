"""Following the error of a call through the `except` clauses that it meets."""

import contextlib
import re
import sys
from typing import Any

from .sites import CLAUSES, Table
from .store import Unrecordable

_ROUTE = "__nncompat_route__"  # On the error, as holding that would keep its frames' tensors alive.
_PATIENCE = 1000  # Clauses that other errors may meet, before clauses run at full speed again.
_CIRCUMSTANCES = re.compile(
    r"cuda|cudnn|nvidia|\b(gpu|mps|xpu|xla)\b|out of memory|allocat|MemoryError"
    r"|deterministic|FloatingPointError|Warning:",
    re.IGNORECASE,
)


def class_name(kind: Any) -> str:
    """Without its module, as releases move an error and make a private one public."""
    return str(kind.__name__).lstrip("_")


def description(error: BaseException) -> "dict[str, Any]":
    name, message = class_name(type(error)), " ".join(str(error).split())
    if _CIRCUMSTANCES.search(f"{name}: {message}"):
        raise Unrecordable(f"its {name} may come of the machine or a setting")
    return {"type": name, "message": message[:400], "routes": []}


def ends_script(error: BaseException) -> None:
    vars(error).get(_ROUTE, {})["is_fatal"] = True


def caught_routes(raised: Any) -> "list[Any]":
    """The clauses that its errors met, each list once."""
    routes = [route["clauses"] for route in raised["routes"] if not route.get("is_fatal")]
    return [route for index, route in enumerate(routes) if route not in routes[:index]]


class Catching:
    def __init__(self, table: Table) -> None:
        self._looks = table.looks

    def install(self) -> None:
        plain = contextlib.suppress.__exit__

        def leave(manager: Any, kind: Any, error: Any, traceback: Any) -> Any:
            if kind is None:
                return None
            if self._looks[CLAUSES]:
                self._meet(error, manager._exceptions)
            return plain(manager, kind, error, traceback)

        contextlib.suppress.__exit__ = leave  # type: ignore[method-assign]

    def follow(self, error: BaseException, raised: Any) -> None:
        raised["routes"].append(vars(error).setdefault(_ROUTE, {"clauses": []}))
        self._looks[CLAUSES] = _PATIENCE

    def clause(self, kinds: Any) -> Any:
        """Python evaluates the `kinds` of `except kinds` just as an error gets there."""
        self._meet(sys.exc_info()[1], kinds)
        return kinds

    def _meet(self, error: Any, kinds: Any) -> None:
        route = getattr(error, "__dict__", {}).get(_ROUTE)
        if route is None:
            self._looks[CLAUSES] = max(0, self._looks[CLAUSES] - 1)
        elif len(route["clauses"]) < _PATIENCE:  # A stored error may be raised for ever.
            classes = _classes(kinds)
            names = list(map(class_name, classes))
            route["clauses"].append({"types": names, "catches": isinstance(error, classes)})


def _classes(kinds: Any) -> "tuple[type, ...]":
    if isinstance(kinds, tuple):
        return tuple(each for part in kinds for each in _classes(part))
    return (kinds,) if isinstance(kinds, type) else ()
