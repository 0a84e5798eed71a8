"""Deciding a cell's status. The commands, `nncompat.check` and pytest all call `run_cell`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from nncompat import registry
from nncompat.catalog import Fault
from nncompat.execution import Execution, execute, restoring_generators
from nncompat.keys import CellKey
from nncompat.results import Cell, Finding, Status, TargetInfo
from nncompat.settings import Waiver, apply_waivers
from nncompat.subjects import Fixture
from nncompat.targets import Target, inspect_target


@dataclass
class Session:
    """Runs cases in this process. `done` only saves work: no status depends on what is in it."""

    waivers: Sequence[Waiver] = ()
    done: dict[CellKey, Cell] = field(default_factory=dict)
    targets: dict[Target, TargetInfo] = field(default_factory=dict)
    ran_through: set[CellKey] = field(default_factory=set)  # In spite of their findings.

    def inspect(self, target: Target) -> TargetInfo:
        return inspect_target(target)

    def execute(self, key: CellKey) -> Execution:
        with restoring_generators():
            return execute(key)

    def target_info(self, target: Target) -> TargetInfo:
        if target.sound not in self.targets:
            self.targets[target.sound] = self.inspect(target)
        return self.targets[target.sound]


def run_cell(key: CellKey, session: Session) -> Cell:
    if key not in session.done:
        session.done[key] = _decide(key, session)
    return session.done[key]


def _decide(key: CellKey, session: Session) -> Cell:
    target = session.target_info(key.target)
    if not target.available:
        return key.cell(Status.UNAVAILABLE, f"{target.reason}. {target.remedy}")
    if reason := _why_inapplicable(key):
        return key.cell(Status.NOT_APPLICABLE, reason)
    for case in (*key.case.requires, *key.case.spoiled_by):
        earlier = run_cell(key.sibling(case), session)
        is_broken = earlier.findings or (
            earlier.status is Status.BLOCKED and case in key.case.requires
        )
        if is_broken and key.sibling(case) not in session.ran_through:
            return _blocked(key, earlier)
    execution = session.execute(key)
    cell = execution.cell
    if execution.ran_through:
        session.ran_through.add(key)
    if key.target.legacy and key.case.fault:
        return _judge_fault(cell, key.case.fault)
    if cell.status is Status.FAIL:
        cell = (
            _drop_repeats(key, cell, session) if key.is_users else _apply_limits(key, cell, target)
        )
    return apply_waivers(cell, session.waivers)


def _why_inapplicable(key: CellKey) -> str | None:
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


def _blocked(key: CellKey, by: Cell) -> Cell:
    if by.status is Status.BLOCKED:
        return key.cell(Status.BLOCKED, by.reason, blocked_by=by.blocked_by)
    reason = f"blocked by {by.case}: {by.findings[0].message}"
    return key.cell(Status.BLOCKED, reason, blocked_by=by.case)


def _drop_repeats(key: CellKey, cell: Cell, session: Session) -> Cell:
    """One bug fails several cases. The first in the catalog reports it, and blocks the others."""
    findings = cell.findings
    for case in registry.cases().values():
        if case is key.case:
            break
        if case.any_model:
            earlier = run_cell(key.sibling(case), session)
            findings = [f for f in findings if not any(_repeats(f, e) for e in earlier.findings)]
            if not findings:
                return _blocked(key, earlier)
    return replace(cell, findings=findings)


def _repeats(finding: Finding, earlier: Finding) -> bool:
    if finding.blames == "model":
        return earlier.waived is None  # With no cause of its own, it waits for the one we know.
    if earlier.blames == "model":
        return False
    if finding.line is None and earlier.line is None:
        return f"{finding.module}.".startswith(f"{earlier.module}.")
    if finding.blames == earlier.blames == "module":
        is_inside = finding.kind == "device" and f"{finding.module}".startswith(
            f"{earlier.module}."
        )
        if is_inside or finding.module == earlier.module:
            return True
    return (finding.file, finding.line) == (earlier.file, earlier.line)


def _judge_fault(cell: Cell, fault: Fault) -> Cell:
    """Under its fault a case must fail, and in the way that the fault is known for."""
    if cell.status is Status.FAIL and cell.shows(fault.symptom):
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


def _apply_limits(key: CellKey, cell: Cell, target: TargetInfo) -> Cell:
    """Only for the catalog's own models: in a user's, running into a limit is the bug."""
    for limit in key.case.limits:
        if limit.framework == key.target.framework and cell.shows(limit.symptom):
            version = target.versions.get(limit.framework, "0")
            if SpecifierSet(limit.versions).contains(version, prereleases=True):
                return replace(cell, status=Status.KNOWN, reason=limit.reason)
    return cell
