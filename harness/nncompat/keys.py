"""What identifies a cell: a case, a subject and a target."""

import shlex
from pathlib import Path
from typing import Any, NamedTuple

from nncompat import locations, registry
from nncompat.catalog import Case
from nncompat.results import Cell, Finding, Status, label
from nncompat.subjects import CallableModel, Fixture, Subject
from nncompat.targets import Target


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

    @property
    def is_users(self) -> bool:
        return self.subject is not None and not isinstance(self.subject, Fixture)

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
            blames="line",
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
        command = shlex.join(["nncompat", "check", *options, self.case_id, *inputs, *model])
        return (
            command
            if Path(subject.folder).samefile(".")
            else f"cd {shlex.quote(subject.folder)} && {command}"
        )
