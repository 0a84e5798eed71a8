"""Scanning one file into cells, and rewriting it. This is what a worker does."""

import gc
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from nncompat.errors import NotApplicable
from nncompat.locations import display
from nncompat.migration.rules.table import PARSES, Rule, rules
from nncompat.migration.rules.versions import spell
from nncompat.migration.scan import documents, saving
from nncompat.migration.scan.examining import Examination
from nncompat.migration.scan.selection import Window
from nncompat.migration.scan.waiving import Waivers
from nncompat.results import SCAN, Cell, Finding, Status
from nncompat.settings import why_known

_PASSES = 6  # A rewrite inside another one waits for the next pass.
_RECURSION_LIMIT = 5000  # Enough for a chain of several hundred elifs.


class Mode(Enum):
    REPORT = auto()
    DIFF = auto()
    FIX = auto()


class Job(NamedTuple):
    window: Window
    mode: Mode = Mode.REPORT
    waivers: Waivers = Waivers()


class Scanned(NamedTuple):
    cells: list[Cell]
    diff: bytes = b""  # What was rewritten, or would be.
    error: str = ""  # Why it could not be.
    earlier: int = 0  # How many breaks came before the window.


@contextmanager
def _tuned() -> Iterator[None]:
    """Syntax trees have no cycles, and looking for some takes a third of the time."""
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


@_tuned()
def scan_file(path: Path, job: Job) -> Scanned:
    name, (window, mode, waivers) = display(str(path)), job
    try:
        document = documents.read(path)
        before = Examination(document.pieces, name, window, waivers)
        after = before if mode is Mode.REPORT else rewritten(before)
    except NotApplicable as why:
        status = Status.NOT_APPLICABLE
        return Scanned(
            [Cell(case=PARSES, subject=name, target=SCAN, status=status, reason=str(why))]
        )
    except (documents.Unreadable, RecursionError) as error:
        rule, deep = rules()[PARSES], isinstance(error, RecursionError)
        message = rule.describe("it is nested too deeply" if deep else str(error))
        fix = "Correct the file, or list it in .gitignore."
        finding = Finding(kind=rule.kind, message=message, file=name, fix=fix)
        finding.waived = waivers.reason(PARSES, finding)
        return Scanned(_cells(name, window, [(rule, finding)]))
    if after is before:
        return Scanned(_cells(name, window, before.findings()), earlier=before.earlier)
    try:
        if document.encode([piece.text for piece in before.pieces]) != document.data:
            raise OSError("its encoding does not give the same bytes back")
        data = document.encode([piece.text for piece in after.pieces])
        if mode is Mode.FIX:
            saving.save(path.resolve(), document.data, data)
    except (OSError, UnicodeError) as error:
        reason = f"{name} was not rewritten: {getattr(error, 'strerror', None) or error}"
        return Scanned(_cells(name, window, before.findings()), error=reason)
    shown = after if mode is Mode.FIX else before
    diff = saving.diff(name, document.data, data)
    return Scanned(_cells(name, window, shown.findings()), diff, earlier=before.earlier)


def rewritten(examination: Examination) -> Examination:
    for _ in range(_PASSES):
        pieces = examination.rewritten()
        if pieces == examination.pieces:
            break
        examination = examination.again(pieces)
    return examination


def _cells(name: str, window: Window, found: Iterable[tuple[Rule, Finding]]) -> list[Cell]:
    """One for each rule that found something, and always one that says whether the file parses."""
    by_rule: dict[str, list[Finding]] = {PARSES: []}
    for rule, finding in found:
        by_rule.setdefault(rule.id, []).append(finding)
    start = ["--from", spell(window.start)] if window.start else []
    path = f"./{name}" if name.startswith("-") else name
    rerun = shlex.join(["nncompat", "scan", *start, "--to", spell(window.end), path])
    cells = []
    for case, findings in by_rule.items():
        breaks = [finding for finding in findings if not finding.advisory]
        reason = why_known(breaks)
        status = Status.KNOWN if reason else Status.FAIL if breaks else Status.PASS
        cells.append(
            Cell(
                case=case,
                subject=name,
                target=SCAN,
                status=status,
                reason=reason,
                findings=findings,
                rerun=rerun,
            )
        )
    return cells
