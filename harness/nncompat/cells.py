"""Running one cell. The commands, `nncompat.check` and pytest all come through `run_cell`."""

import random
import re
import shlex
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from nncompat import locations, registry
from nncompat.catalog import Case, Fault
from nncompat.errors import NotApplicable, Unavailable, UsageError, describe
from nncompat.frameworks import Framework
from nncompat.results import Cell, Finding, Status, label
from nncompat.settings import Waiver, apply_waivers
from nncompat.subjects import CallableModel, Fixture, Subject
from nncompat.targets import Target, open_target
from nncompat.trial import Stop, Trial


class CellKey(NamedTuple):
    case_id: str
    subject: Subject | None
    target: Target

    @property
    def case(self) -> Case:
        return registry.cases()[self.case_id]

    @property
    def label(self) -> str:
        return label(self.case_id, self.subject.name if self.subject else None)

    def sibling(self, case: Case) -> "CellKey":
        """Another case's cell for this subject, on this target with no fault applied."""
        return CellKey(case.id, self.subject, self.target.sound)

    def cell(self, status: Status, reason: str = "", **fields: Any) -> Cell:
        return Cell(
            case=self.case_id,
            subject=self.subject.name if self.subject else None,
            target=str(self.target),
            status=status,
            reason=reason,
            rerun=self._rerun(),
            **fields,
        )

    def died(self, status: Status, message: str, at: locations.Location | None) -> Cell:
        """The cell of a case that exited, crashed or hung."""
        finding = Finding(
            kind=self.case.kind,
            message=message,
            expected=self.case.summary,
            file=at and locations.display(at.file),
            line=at and at.line,
            fix="Make it finish, or raise --timeout."
            if status is Status.TIMEOUT
            else "Raise an exception in place of exiting. For a signal, look at native code.",
        )
        return self.cell(status, message, findings=[finding])

    def _rerun(self) -> str:
        subject, options = self.subject, ["-t", str(self.target), "-k"]
        if isinstance(subject, CallableModel):
            return ""
        if subject is None or isinstance(subject, Fixture):
            return shlex.join(["nncompat", "run", *options, self.label])
        inputs = [f"--input={spec}" for spec in subject.inputs]
        model = ["--", subject.name] if subject.name.startswith("-") else [subject.name]
        return shlex.join(["nncompat", "check", *options, self.case_id, *inputs, *model])


@dataclass
class Session:
    """What cells in one process have in common. `done` only saves work: no status depends on it."""

    waivers: Sequence[Waiver] = ()
    done: dict[CellKey, Cell] = field(default_factory=dict)
    healthy: bool = True  # False once a cell has left a device unusable.
    errors: dict[CellKey, Exception] | None = None  # Kept only if a debugger may want them.


def run_cell(key: CellKey, session: Session) -> Cell:
    if key not in session.done:
        session.done[key] = _decide(key, session)
    return session.done[key]


def _decide(key: CellKey, session: Session) -> Cell:
    try:
        framework = open_target(key.target)
    except Unavailable as error:
        return key.cell(Status.UNAVAILABLE, f"{error.reason}. {error.remedy}")
    if reason := why_inapplicable(key):
        return key.cell(Status.NOT_APPLICABLE, reason)
    if blocked := _blocked(key, key.case.requires, session):
        return blocked
    started = time.perf_counter()
    cell = _execute(key, framework, session)
    cell.seconds = round(time.perf_counter() - started, 4)
    if key.target.legacy and key.case.fault:
        return _judge_fault(cell, key.case.fault)
    if cell.status is Status.FAIL:
        cell = _apply_limits(key, cell, framework)
    if cell.status is Status.FAIL:
        cell = _blocked(key, key.case.explained_by, session) or cell
    return apply_waivers(cell, session.waivers)


def why_inapplicable(key: CellKey) -> str | None:
    """The reason, if the declarations alone say that a cell is `n/a`."""
    case, subject, (framework, backend, legacy) = key.case, key.subject, key.target
    if not case.runs_on(framework, backend):
        return f"it is a case for {' and '.join(case.frameworks or ())}"
    if isinstance(subject, Fixture) and framework not in subject.factories:
        return f"{framework} has no {subject.name} model"
    if not legacy:
        return None
    if case.fault is None:
        return "the case has no fault"
    if case.fault.backends is not None and backend not in case.fault.backends:
        return f"the fault breaks only {' and '.join(case.fault.backends)}"
    if case.fault.subjects is not None and subject not in case.fault.subjects:
        return "the fault is in a part that this model does not have"
    return None


def _blocked(key: CellKey, earlier_cases: Sequence[Case], session: Session) -> Cell | None:
    for case in earlier_cases:
        earlier = run_cell(key.sibling(case), session)
        if earlier.status is Status.BLOCKED:
            return key.cell(Status.BLOCKED, earlier.reason, blocked_by=earlier.blocked_by)
        if earlier.findings:
            reason = f"blocked by {case.id}: {earlier.findings[0].message}"
            return key.cell(Status.BLOCKED, reason, blocked_by=case.id)
    return None


@contextmanager
def _own_randomness() -> Iterator[None]:
    """Cells seed the global generators. A caller in the same process gets its own back."""
    states = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _execute(key: CellKey, framework: Framework, session: Session) -> Cell:
    case, subject = key.case, key.subject
    trial = Trial(case, subject, key.target, framework, zlib.crc32(case.id.encode()))
    fault = case.fault if key.target.legacy and case.fault else nullcontext
    try:
        if subject is not None and subject.home:
            with suppress(Exception):  # Building it will report that.
                subject.factory(key.target.framework)  # What its import sets must outlast the cell.
        with _own_randomness(), framework.isolated(), fault():
            trial.reseed()
            case.function(trial)
    except Stop:
        pass
    except NotApplicable as reason:
        if not trial.findings:
            return key.cell(Status.NOT_APPLICABLE, str(reason))
    except SystemExit as error:
        return key.died(Status.CRASH, f"it exits with {error.code!r}", locations.of_error(error))
    except UsageError:
        raise
    except Exception as error:
        trial.record_error(error, "the case")
    if not trial.expectations:
        fix = "State what must hold with trial.expect, or say why not with trial.skip."
        trial.expect(False, "the case ended without checking anything", fix=fix)
    if trial.error and session.errors is not None:
        session.errors[key] = trial.error
    try:
        framework.verify()
    except Exception as error:
        session.healthy = False
        at = locations.of_error(trial.error)
        return key.died(Status.CRASH, f"it leaves the device unusable: {describe(error)}", at)
    return key.cell(Status.FAIL if trial.findings else Status.PASS, findings=trial.findings)


def _shows(cell: Cell, symptom: str) -> bool:
    return all(re.search(symptom, finding.message) for finding in cell.findings)


def _judge_fault(cell: Cell, fault: Fault) -> Cell:
    """Under its fault a case must fail, and in the way that the fault is known for."""
    if cell.status is Status.FAIL and _shows(cell, fault.symptom):
        return replace(cell, status=Status.KNOWN, reason=fault.description)
    if cell.status not in (Status.PASS, Status.FAIL):
        return cell
    outcome = "fails in another way" if cell.findings else "passes"
    finding = Finding(
        kind="fault",
        message=f"the case {outcome} with its fault applied",
        expected=f"A finding that matches {fault.symptom!r}.",
        fix="Make the case detect its fault, or correct the fault.",
    )
    return replace(cell, status=Status.FAIL, findings=[finding, *cell.findings])


def _apply_limits(key: CellKey, cell: Cell, framework: Framework) -> Cell:
    if key.subject is not None and not isinstance(key.subject, Fixture):
        return cell  # In a user's model, running into the limit is the bug.
    for limit in key.case.limits:
        if limit.framework == key.target.framework and _shows(cell, limit.symptom):
            version = framework.versions.get(limit.framework, "0")
            if SpecifierSet(limit.versions).contains(version, prereleases=True):
                return replace(cell, status=Status.KNOWN, reason=limit.reason)
    return cell
