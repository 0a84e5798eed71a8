"""Will this deep-learning code still work, and give the same numbers, on that backend?

Names load on first use, so that importing this package imports neither NumPy nor PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nncompat.api import check as check
    from nncompat.catalog import Case as Case
    from nncompat.catalog import Fault as Fault
    from nncompat.catalog import Limit as Limit
    from nncompat.catalog import Shortcut as Shortcut
    from nncompat.catalog import case as case
    from nncompat.catalog import fault as fault
    from nncompat.comparison import Comparison as Comparison
    from nncompat.comparison import compare as compare
    from nncompat.comparison import first_difference as first_difference
    from nncompat.errors import NotApplicable as NotApplicable
    from nncompat.errors import NotSimulated as NotSimulated
    from nncompat.errors import Refused as Refused
    from nncompat.errors import Unavailable as Unavailable
    from nncompat.errors import UsageError as UsageError
    from nncompat.frameworks import Example as Example
    from nncompat.frameworks import Framework as Framework
    from nncompat.lazy import lazy_import as lazy_import
    from nncompat.locations import Blame as Blame
    from nncompat.locations import Location as Location
    from nncompat.locations import caller as caller
    from nncompat.pytest_plugin import parametrize_with_checks as parametrize_with_checks
    from nncompat.results import Cell as Cell
    from nncompat.results import Finding as Finding
    from nncompat.results import LayerError as LayerError
    from nncompat.results import Results as Results
    from nncompat.results import Status as Status
    from nncompat.simulation.session import Simulation as Simulation
    from nncompat.simulation.session import simulate_cuda as simulate_cuda
    from nncompat.subjects import Fixture as Fixture
    from nncompat.trial import Trial as Trial

_EXPORTS = {
    "api": ("check",),
    "catalog": ("Case", "Fault", "Limit", "Shortcut", "case", "fault"),
    "comparison": ("Comparison", "compare", "first_difference"),
    "errors": ("NotApplicable", "NotSimulated", "Refused", "Unavailable", "UsageError"),
    "frameworks": ("Example", "Framework"),
    "lazy": ("lazy_import",),
    "locations": ("Blame", "Location", "caller"),
    "pytest_plugin": ("parametrize_with_checks",),
    "results": ("Cell", "Finding", "LayerError", "Results", "Status"),
    "simulation.session": ("Simulation", "simulate_cuda"),
    "subjects": ("Fixture",),
    "trial": ("Trial",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}


def __dir__() -> list[str]:
    return sorted(_HOMES)


if not TYPE_CHECKING:  # Or a type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'nncompat' has no attribute {name!r}")
        return getattr(import_module(f"nncompat.{_HOMES[name]}"), name)
