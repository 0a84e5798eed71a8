"""What a case is given: the framework, the subject, and the means to state what must hold."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, Literal, NoReturn, TypeVar, cast
from unittest.mock import patch

import numpy as np
from numpy.typing import ArrayLike

from nncompat import locations
from nncompat.building import Builder, Liberties, has_remarks, reseed
from nncompat.catalog import Case
from nncompat.comparison import first_difference
from nncompat.errors import NotApplicable, UsageError, describe
from nncompat.frameworks import Example, Framework
from nncompat.locations import Blame, Location
from nncompat.results import Finding
from nncompat.simulation import limits
from nncompat.subjects import Fixture, Subject
from nncompat.targets import Target

T = TypeVar("T")

_DEVICE_FIX = "Take the device from the data, as in device=x.device or .to(x.device)."


class Stop(Exception):
    """Ends a case that has recorded its finding."""


class Trial:
    """One run of one case. A case that states no expectation has not passed."""

    def __init__(
        self,
        case: Case,
        subject: Subject | None,
        target: Target,
        framework: Framework,
        seed: int,
        liberties: Liberties,
    ) -> None:
        self.framework = framework
        self.findings: list[Finding] = []
        self.expectations = 0
        self.error: Exception | None = None
        self._case, self._subject, self._target, self._seed = case, subject, target, seed
        self._model: Any = None  # The first one built, in which module paths are looked up.
        self.liberties = liberties
        self._has_run = self._is_unwell = self.has_skipped = False

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    # Models

    @property
    def has_fixture(self) -> bool:
        """Whether the subject is one of the catalog's own models, and not a user's."""
        return isinstance(self._subject, Fixture)

    @property
    def factory(self) -> Any:
        return self._declared_subject().factory(self._target.framework)

    def _declared_subject(self) -> Subject:
        if self._subject is None:
            raise TypeError(f"{self._case.id} builds a model, but declares no subjects")
        return self._subject

    @cached_property
    def _builder(self) -> Builder:
        setting = self._declared_subject(), self._target, self.framework
        return Builder(*setting, self.liberties)

    def reseed(self, seed: int | None = None) -> None:
        """Reset every generator that a model may draw from, by default to this cell's seed."""
        reseed(self.framework, self._seed if seed is None else seed)

    def reused_tensors(self) -> list[str]:
        """The tensors that two calls of the factory have in common."""
        return self._builder.known.reused

    def build(self, variant: int = 0, host: bool = False) -> Example:
        """A new instance of the subject. A variant has other random weights and inputs.

        It is on the target, unless it is asked for on the `host`.
        """
        example = self._builder.build(variant, host)
        if self._model is None:
            self._model = example.model
        self.reseed()
        return example

    def outputs(self, example: Example, training: bool = False) -> dict[str, Any]:
        """The model's outputs, with the same random draws on each call."""
        self.reseed()
        try:
            outputs = self.framework.forward(example, training)
        except Exception:
            self._is_unwell |= not self._has_run  # A later input may be made up.
            raise
        self._has_run = True
        if self.liberties.woken:
            self._is_unwell |= not all((values < np.inf).all() for values in outputs.values())
        return outputs

    def recall(self, experiment: Callable[..., T], *args: Any, key: Hashable = None) -> T:
        """What `experiment(trial, *args)` finds: a few plain facts, under one seed for all cases.

        For a large model, the cases that take copies share one run of it, on the whole batch. If
        the result depends on `args`, the `key` must tell them apart.
        """
        known, liberties = self._builder.known, self.liberties
        uncut = {"copy"}.intersection(liberties.shortcuts)
        results = known.results if known.is_large and uncut else {}
        if (key := (experiment, key, liberties.wakes)) in results:
            liberties.has_copied = True
            return cast(T, results[key])
        with patch.object(self, "_seed", 0), patch.object(liberties, "shortcuts", uncut):
            result = experiment(self, *args)
        if not (self.findings or self._is_unwell or has_remarks(self.framework)):
            results[key] = result
        return result

    @property
    def waking_did_harm(self) -> bool:
        """Whether the model raised or gave NaN with values that it need not take."""
        return bool(self.liberties.woken) and (self._is_unwell or self.error is not None)

    # Expectations

    def skip(self, reason: str) -> NoReturn:
        self.has_skipped = True
        raise NotApplicable(reason)

    def expect(
        self,
        holds: object,
        message: str,
        *,
        fix: str | None = None,
        module: str | None = None,
        inside: str | None = None,
        at: Location | None = None,
        kind: str | None = None,
    ) -> bool:
        """Unless `holds`, record that `message` happened. The case goes on either way.

        `module` is the path of the layer or attribute at fault. `at` is the line, by default the
        one that made `module`. If only a line is at fault, `inside` is the layer that ran it.
        """
        self.expectations += 1
        if holds:
            return True
        blames: Literal["line", "module", "model"] = (
            "module" if module else "line" if at else "model"
        )
        at, fix = at or self.locate(module), fix or self._case.fix
        if self.liberties.woken:
            fix += f" To see it, give random values to constants such as {self.liberties.woken[0]}."
        finding = Finding(
            kind=kind or self._case.kind,
            message=message,
            expected=self._case.summary,
            file=at and locations.display(at.file),
            line=at and at.line,
            module=module or inside or None,
            blames=blames,
            fix=fix,
        )
        if finding not in self.findings:
            self.findings.append(finding)
        return False

    def expect_none(self, problems: Iterable[tuple[str, Blame]]) -> None:
        """Expect a search to come up empty. Each message and cause that it yields is a finding."""
        self.expectations += 1
        for message, cause in problems:
            self.expect(False, message, **cause)

    def fail(self, message: str, **details: Any) -> NoReturn:
        """Record a finding, with the details that `expect` takes, and end the case."""
        self.expect(False, message, **details)
        raise Stop

    def expect_close(
        self,
        actual: ArrayLike | Mapping[str, ArrayLike],
        expected: ArrayLike | Mapping[str, ArrayLike],
        what: str,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        equal_nan: bool = False,
        **details: Any,
    ) -> bool:
        """Expect two arrays, or two dicts of them, to agree. Reports the first that does not."""
        difference = first_difference(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan)
        return self.expect(difference is None, f"{what}: {difference}", **details)

    @contextmanager
    def attempt(self, action: str, **details: Any) -> Iterator[None]:
        """Expect the block not to raise. If it does, that is a finding, and the case ends."""
        with self.catching(action, **details):
            yield
        self.expectations += 1

    @contextmanager
    def catching(self, action: str, **details: Any) -> Iterator[None]:
        """As `attempt`, but getting through the block does not count as having checked anything."""
        try:
            yield
        except (NotApplicable, Stop, UsageError):
            raise
        except Exception as error:
            if reason := self.framework.refusal(error):
                raise NotApplicable(reason) from error
            self.error = error
            blame = getattr(error, "blame", None) or {"at": locations.of_error(error)}
            blame = {} if details.keys() & {"at", "module"} else blame
            if limits.is_about_devices(error):
                details = {**details, "kind": "device", "fix": _DEVICE_FIX}
            if isinstance(error, ModuleNotFoundError) and "." not in (error.name or "."):
                details = {**details, "fix": f"Install {error.name} here, or correct the import."}
            notes = "".join(f" ({note})" for note in getattr(error, "__notes__", []))
            self.fail(f"{action} raises {describe(error)}{notes}", **{**blame, **details})

    def locate(self, module: str | None) -> Location | None:
        """The line that made the layer or attribute at this path, or else the model's own."""
        found = None
        if self._model is not None:
            found = self.framework.locate(self._model, module or "")
        if found is None and self._subject is not None:
            with suppress(Exception):  # The factory's module may be what fails to import.
                found = self._subject.location(self._target.framework)
        return found
