"""Targets: a framework on a backend, written `framework:backend`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from nncompat import registry
from nncompat.errors import Unavailable, UsageError, describe
from nncompat.frameworks import Framework
from nncompat.results import LEGACY, TargetInfo

REFERENCE = "reference"


class Target(NamedTuple):
    framework: str
    backend: str
    legacy: bool = False  # The reference framework with each case's own fault applied.

    def __str__(self) -> str:
        return f"{LEGACY if self.legacy else self.framework}:{self.backend}"

    @property
    def is_simulated(self) -> bool:
        """A module sees another machine there, so one that was imported elsewhere will not do."""
        return self == SIMULATED

    @property
    def sound(self) -> "Target":
        """This target with no fault applied."""
        return self._replace(legacy=False) if self.legacy else self


SIMULATED = Target("torch", "cuda-sim")


def known_targets(legacy: bool) -> dict[Target, bool]:
    """Every target, and whether it is used without being asked for."""
    targets = {
        Target(name, backend): default
        for name, adapter in registry.frameworks().items()
        for backend, default in adapter.backends().items()
    }
    faulty = {t._replace(legacy=True): d for t, d in targets.items() if t.framework == REFERENCE}
    return targets | faulty if legacy else targets


def choose_targets(patterns: Sequence[str], legacy: bool) -> list[Target]:
    """The targets that `-t` names, each a name or a glob. With none, the default ones."""
    known = known_targets(legacy)
    if not patterns:
        return [target for target, default in known.items() if default]
    chosen: list[Target] = []
    for pattern in patterns:
        matches = [target for target in known if fnmatchcase(str(target), pattern)]
        if not matches and not legacy and pattern.startswith(f"{LEGACY}:"):
            raise UsageError(f"{pattern} exists only in `nncompat run`")
        if not matches:
            raise UsageError(
                f"unknown target {pattern!r}; choose from {', '.join(map(str, known))}"
            )
        chosen += matches
    return list(dict.fromkeys(chosen))


@cache
def _open(framework: str, backend: str) -> Framework | tuple[str, str]:
    """Or the reason and the remedy. A cached exception would keep its callers' models alive."""
    try:
        return registry.frameworks()[framework](backend)
    except Unavailable as error:
        return error.reason, error.remedy
    except Exception as error:
        return describe(error), f"Reinstall what {framework}:{backend} depends on."


def open_target(target: Target) -> Framework:
    opened = _open(target.framework, target.backend)
    if isinstance(opened, tuple):
        raise Unavailable(*opened)
    return opened


def inspect_target(target: Target) -> TargetInfo:
    try:
        framework = open_target(target)
    except Unavailable as error:
        return TargetInfo(available=False, reason=error.reason, remedy=error.remedy)
    return TargetInfo(device=framework.device, versions=framework.versions)
