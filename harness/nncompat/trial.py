"""What a case is given: the framework, the subject, and the means to state what must hold."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from nncompat import inputs, locations, registry
from nncompat.catalog import Case
from nncompat.comparison import compare
from nncompat.errors import NotApplicable, UsageError, describe
from nncompat.frameworks import Example, Framework
from nncompat.locations import Location
from nncompat.results import Finding
from nncompat.subjects import Subject
from nncompat.targets import Target


class Stop(Exception):
    """Ends a case that has recorded its finding."""


class Trial:
    """One run of one case. A case that states no expectation has not passed."""

    def __init__(
        self, case: Case, subject: Subject | None, target: Target, framework: Framework, seed: int
    ) -> None:
        self.framework = framework
        self.rng = np.random.default_rng(seed)
        self.findings: list[Finding] = []
        self.expectations = 0
        self.error: Exception | None = None  # The exception that ended it, for a debugger.
        self._case, self._subject, self._target, self._seed = case, subject, target, seed
        self._model: Any = None

    def reseed(self, seed: int | None = None) -> None:
        """Reset every generator that a model may draw from, by default to this cell's seed."""
        seed = self._seed if seed is None else seed
        random.seed(seed)
        np.random.seed(seed)
        self.framework.seed(seed)

    def build(self, variant: int = 0, host: bool = False) -> Example:
        """A new instance of the subject. A variant has other random weights and inputs.

        It is on the target, unless it is asked for on the `host`.
        """
        subject, framework = self._subject, self.framework
        if subject is None:
            raise TypeError(f"{self._case.id} builds a model, but declares no subjects")
        self.reseed(variant)
        example = subject.make(self._target.framework)
        if not framework.owns(example):
            if any(other.owns(example) for other in registry.frameworks().values()):
                raise NotApplicable(f"it is not a {self._target.framework} model")
            raise TypeError(f"no framework takes a {type(example.model).__name__} as a model")
        if example.args is None and subject.inputs:
            ranges = *framework.input_ranges(example.model), np.random.default_rng(variant)
            made = (inputs.make(spec, *ranges) for spec in subject.inputs)
            example = Example(example.model, tuple(map(framework.tensor, made)))
        example = framework.place(example, host)
        if self._model is None:
            self._model = example.model
        self.reseed()
        return example

    def outputs(self, example: Example, training: bool = False) -> dict[str, Any]:
        """The model's outputs, with the same random draws on each call."""
        self.reseed()
        return self.framework.forward(example, training)

    def skip(self, reason: str) -> NoReturn:
        raise NotApplicable(reason)

    def expect(
        self,
        holds: object,
        message: str,
        *,
        fix: str | None = None,
        module: str | None = None,
        at: Location | None = None,
    ) -> bool:
        """Unless `holds`, record that `message` happened. The case goes on either way.

        `module` is the path of the layer or tensor at fault, from which `at` is found.
        """
        self.expectations += 1
        if not holds:
            at = at or self._locate(module)
            finding = Finding(
                kind=self._case.kind,
                message=message,
                expected=self._case.summary,
                file=at and locations.display(at.file),
                line=at and at.line,
                module=module or None,
                fix=fix or self._case.fix,
            )
            if finding not in self.findings:
                self.findings.append(finding)
        return bool(holds)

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
        **details: Any,
    ) -> bool:
        """Expect two arrays, or two dicts of them, to agree. Reports the first that does not."""
        difference = first_difference(actual, expected, rtol=rtol, atol=atol)
        return self.expect(difference is None, f"{what}: {difference}", **details)

    @contextmanager
    def attempt(self, action: str, **details: Any) -> Iterator[None]:
        """Expect the block not to raise. If it does, that is a finding, and the case ends."""
        try:
            with self.framework.isolated():
                yield
        except (NotApplicable, Stop, UsageError):
            raise
        except Exception as error:
            self.record_error(error, action, **details)
            raise Stop from None
        self.expectations += 1

    def record_error(self, error: Exception, action: str, **details: Any) -> None:
        self.error = error
        details.setdefault("at", locations.of_error(error))
        details.setdefault("module", getattr(error, "layer_path", None))
        self.expect(False, f"{action} raises {describe(error)}", **details)

    def _locate(self, module: str | None) -> Location | None:
        found = None
        if module is not None and self._model is not None:
            found = self.framework.locate(self._model, module)
        if found is None and self._subject is not None:
            with suppress(Exception):  # The factory's module may be what fails to import.
                found = self._subject.location(self._target.framework)
        return found


def first_difference(actual: Any, expected: Any, **tolerances: Any) -> str | None:
    """How two arrays, or two dicts of them, first disagree. None if they agree."""
    if not isinstance(expected, Mapping):
        comparison = compare(actual, expected, **tolerances)
        return None if comparison else str(comparison)
    if odd := [name for name in (*expected, *actual) if (name in actual) != (name in expected)]:
        return f"{odd[0]} is {'missing' if odd[0] in expected else 'unexpected'}"
    for name, values in expected.items():
        if difference := first_difference(actual[name], values, **tolerances):
            return f"in {name}, {difference}"
    return None
