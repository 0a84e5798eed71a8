"""`[tool.nncompat]` in `pyproject.toml`."""

import json
import os
import re
import sys
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from nncompat.errors import UsageError
from nncompat.results import Cell, Finding, Status

DEFAULT_TIMEOUT = 300.0
# A scheduler may allow fewer cores than the machine has.
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
DEFAULT_JOBS = min(8, CORES)


def _glob(pattern: str, text: str | None) -> bool:
    """Only `*` and `?` are special: subjects and module paths have brackets of their own."""
    expression = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
    return re.fullmatch(expression, text or "", re.DOTALL) is not None


class Waiver(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    reason: str
    case: str = "*"
    subject: str = "*"
    target: str = "*"
    module: str = "*"

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("a waiver's `reason` is empty; say why the finding is intended")

    def names_any(self, case_ids: Collection[str]) -> bool:
        return any(_glob(self.case, case_id) for case_id in case_ids)

    def concerns(self, cell: Cell) -> bool:
        pairs = (self.case, cell.case), (self.subject, cell.subject), (self.target, cell.target)
        return not cell.is_legacy and all(_glob(*pair) for pair in pairs)

    def covers(self, cell: Cell, finding: Finding) -> bool:
        """A waiver for a module covers all that is inside it."""
        inside = _glob(self.module, finding.module) or _glob(f"{self.module}.*", finding.module)
        return inside and self.concerns(cell)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    models: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    timeout: Annotated[float, msgspec.Meta(gt=0)] = DEFAULT_TIMEOUT
    waivers: tuple[Waiver, ...] = ()


def load_settings(start: Path | None = None) -> tuple[Settings, Path]:
    """The settings of the nearest `pyproject.toml` at or above `start`, and its folder."""
    start = start or Path.cwd()
    for folder in (start, *start.parents):
        if (path := folder / "pyproject.toml").is_file():
            try:
                document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
                tools = msgspec.convert(document.get("tool", {}), dict)
                return msgspec.convert(tools.get("nncompat", {}), Settings), folder
            except msgspec.ValidationError as error:
                raise UsageError(f"{path}, under [tool.nncompat]: {error}") from error
            except (OSError, ValueError, RecursionError) as error:
                raise UsageError(f"{path} cannot be read: {error}") from error
    return Settings(), start


def apply_waivers(cell: Cell, waivers: Sequence[Waiver]) -> Cell:
    """Mark the findings that are intended. A cell with no others is `known`."""
    if cell.status.fails:
        for finding in cell.findings:
            finding.waived = next((w.reason for w in waivers if w.covers(cell, finding)), None)
        if reason := why_known(cell.findings):
            return msgspec.structs.replace(cell, status=Status.KNOWN, reason=reason)
    return cell


def why_known(findings: Sequence[Finding]) -> str:
    """The reason of a `known` cell. Empty if one of these fails, or none is waived."""
    reasons = dict.fromkeys(finding.waived for finding in findings if finding.waived)
    is_known = reasons and not any(finding.fails for finding in findings)
    return f"waived: {'; '.join(reasons)}" if is_known else ""


def stale_waivers(
    waivers: Sequence[Waiver], cells: Sequence[Cell], case_ids: Collection[str], whole: bool
) -> list[str]:
    """The waivers that covered nothing though the run tested them, or that nothing could test.

    A `whole` run is one of every case on every model in the settings.
    """
    stale = []
    for waiver in waivers:
        scope = [cell for cell in cells if waiver.concerns(cell)]
        used = any(waiver.covers(cell, finding) for cell in scope for finding in cell.findings)
        tested = any(cell.status.judged for cell in scope)
        no_case = not waiver.names_any(case_ids)
        no_model = whole and not any(_glob(waiver.subject, cell.subject) for cell in cells)
        if not used and (tested or no_case or no_model):
            fields = msgspec.structs.asdict(waiver).items()
            shown = ", ".join(f"{key} = {_quote(value)}" for key, value in fields if value != "*")
            stale.append(f"this waiver no longer matches any finding: {shown}")
    return stale


def waiver_for(cell: Cell, finding: Finding) -> str:
    """The TOML that would waive a finding. It is refused until the reason is filled in."""
    fields = {"case": cell.case, "subject": cell.subject, "module": finding.module}
    lines = [f"{key} = {_quote(value)}" for key, value in fields.items() if value]
    return "\n".join(["[[tool.nncompat.waivers]]", *lines, 'reason = ""  # Say why.'])


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # JSON's string escapes are valid TOML.
