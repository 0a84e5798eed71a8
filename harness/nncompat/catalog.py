"""How cases and their faults are declared."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from nncompat.results import CaseInfo

if TYPE_CHECKING:
    from nncompat.subjects import Fixture
    from nncompat.trial import Trial

Shortcut = Literal["copy", "two samples", "two typical samples"]


@dataclass(frozen=True)
class Fault:
    """The bug behind a case, as a patch on the reference framework. `with fault():` applies it."""

    patch: Callable[[], AbstractContextManager[None]]
    description: str
    symptom: str
    backends: Sequence[str] | None
    subjects: Sequence[Fixture] | None

    def __call__(self) -> AbstractContextManager[None]:
        return self.patch()


def fault(
    *,
    symptom: str,
    backends: Sequence[str] | None = None,
    subjects: Sequence[Fixture] | None = None,
    constructed: bool = False,
) -> Callable[[Callable[[], Iterator[None]]], Fault]:
    """Declare a fault from a generator that patches, yields once, and restores.

    Each finding under the fault must match the pattern `symptom`. It breaks the given `backends`
    and `subjects`, by default all. A fault that no report shows is `constructed`.
    """

    def declare(generator: Callable[[], Iterator[None]]) -> Fault:
        description = _first_line(generator) + (" (constructed)" if constructed else "")
        return Fault(contextmanager(generator), description, symptom, backends, subjects)

    return declare


@dataclass(frozen=True)
class Limit:
    """A framework is known to fail a case on the built-in fixtures, with this symptom."""

    framework: str
    symptom: str
    reason: str
    versions: str = ""  # A specifier such as ">=2.1", for the framework's own version.


@dataclass(frozen=True, eq=False)
class Case:
    id: str
    function: Callable[[Trial], None]
    summary: str
    kind: str
    source: str
    fix: str
    subjects: Sequence[Fixture]
    any_model: bool
    frameworks: Sequence[str] | None
    requires: Sequence[Case]
    fault: Fault | None
    limits: Sequence[Limit]
    spoiled_by: Sequence[Case] = ()
    compares_outputs: bool = False
    shortcuts: Sequence[Shortcut] = ()

    def runs_on(self, framework: str, backend: str) -> bool:
        return self.frameworks is None or not {framework, f"{framework}:{backend}"}.isdisjoint(
            self.frameworks
        )

    def info(self) -> CaseInfo:
        fault = self.fault.description if self.fault else None
        return CaseInfo(kind=self.kind, summary=self.summary, source=self.source, fault=fault)


def case(
    *,
    kind: str,
    source: str,
    fix: str,
    id: str | None = None,
    subjects: Sequence[Fixture] = (),
    any_model: bool = False,
    frameworks: Sequence[str] | None = None,
    requires: Sequence[Case] = (),
    spoiled_by: Sequence[Case] = (),
    compares_outputs: bool = False,
    shortcuts: Sequence[Shortcut] = (),
    fault: Fault | None = None,
    limits: Sequence[Limit] = (),
) -> Callable[[Callable[[Trial], None]], Case]:
    """Declare a case. The function's name gives its id, and its docstring the summary.

    `run` examines each of `subjects`, and `check` runs the cases that hold for `any_model`.
    `frameworks` lists frameworks or whole targets, by default all. The cell is blocked if a case
    that it `requires` fails or is blocked, and if one that it is `spoiled_by` fails. `fix` is for
    the findings that give none of their own. If it `compares_outputs`, weights that start at zero
    and a dummy input get random values, or the outputs might agree whatever the model does.
    For a large model, `shortcuts` lets a build or a recalled result be a "copy" of an earlier one,
    and its batch just "two samples" that take the batch's path, or "two typical samples", whose
    outputs show as much. A case that then fails is run again without them.
    """

    def declare(function: Callable[[Trial], None]) -> Case:
        name = id or function.__name__.replace("_", "-")
        if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
            raise ValueError(f"the case id {name!r} is not lower-case words joined by hyphens")
        return Case(
            id=name,
            function=function,
            summary=_first_line(function),
            kind=kind,
            source=source,
            fix=fix,
            subjects=subjects,
            any_model=any_model,
            frameworks=frameworks,
            requires=requires,
            spoiled_by=spoiled_by,
            compares_outputs=compares_outputs,
            shortcuts=shortcuts,
            fault=fault,
            limits=limits,
        )

    return declare


def _first_line(function: Callable[..., object]) -> str:
    text = inspect.getdoc(function)
    if not text:
        raise ValueError(f"{function.__name__} needs a docstring: its first line is the summary")
    return text.splitlines()[0]
