"""A cell: one case, on one subject and one target."""

import re
from enum import StrEnum
from functools import cached_property
from typing import Any

from nncompat.results._findings import Finding
from nncompat.results._text import Record

LEGACY = "legacy"
SCAN = "torch:scan"  # The column of a scan, which runs on no target.


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    KNOWN = "known"
    BLOCKED = "blocked"
    NOT_APPLICABLE = "n/a"
    UNAVAILABLE = "unavailable"

    @cached_property
    def fails(self) -> bool:
        return self in (Status.FAIL, Status.CRASH, Status.TIMEOUT)

    @cached_property
    def judged(self) -> bool:
        return self.fails or self in (Status.PASS, Status.KNOWN)


class Position(Record, kw_only=True):
    """A place in the matrix."""

    case: str
    subject: str | None
    target: str
    environment: str = ""  # In merged results, what tells apart the columns of one target.

    @property
    def position(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Position.__struct_fields__}

    @property
    def row(self) -> tuple[str, str | None]:
        return self.case, self.subject

    @property
    def column(self) -> str:
        return column(self.target, self.environment)

    @property
    def key(self) -> tuple[str, str | None, str]:
        return self.case, self.subject, self.column

    @property
    def label(self) -> str:
        return label(self.case, self.subject)


class Cell(Position, kw_only=True):
    status: Status
    reason: str = ""
    findings: list[Finding] = []
    blocked_by: str | None = None  # The case whose finding stops this one.
    rerun: str = ""
    seconds: float = 0.0
    in_baseline: bool = False  # It fails, but in no way that the baseline lacks.

    @property
    def failures(self) -> list[Finding]:
        """The findings that it fails by. A failed cell has at least one."""
        if not self.status.fails:
            return []
        return [finding for finding in self.findings if finding.fails] or [
            Finding(kind="", message=self.reason or self.status.value, in_baseline=self.in_baseline)
        ]

    @property
    def is_legacy(self) -> bool:
        return self.target.startswith(f"{LEGACY}:")

    def shows(self, symptom: str) -> bool:
        """Whether every finding matches the pattern."""
        return all(re.search(symptom, finding.message) for finding in self.findings)


def label(case: str, subject: str | None) -> str:
    return case if subject is None else f"{case}[{subject}]"


def column(target: str, environment: str) -> str:
    return f"{target} ({environment})" if environment else target
