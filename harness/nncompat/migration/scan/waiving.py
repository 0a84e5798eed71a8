"""Findings that the user accepts: by a comment, or by a waiver in `pyproject.toml`."""

import os
import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from nncompat.migration.rules.table import PARSES, rules
from nncompat.migration.scan.parsing import Parsed
from nncompat.migration.scan.text import comments
from nncompat.results import SCAN, Cell, Finding, Status
from nncompat.settings import Waiver, load_settings, stale_waivers

_IGNORE = re.compile(r"nncompat: *ignore(?P<file>-file)?(?![\w-]) *(?:\[(?P<rules>[^\]]*)\])?")
_EVERY_RULE, _WHOLE_FILE = "*", None


class Ignores:
    """The ignore comments of one file."""

    def __init__(self, pieces: Sequence[Parsed]) -> None:
        self._rules: dict[object, set[str]] = {}  # By piece and line.
        for number, parsed in enumerate(pieces):
            for comment in comments(parsed.code) if "nncompat:" in parsed.code else ():
                if said := _IGNORE.search(comment[0]):
                    line = bisect(parsed.starts, comment.start())
                    place = _WHOLE_FILE if said["file"] else (number, line)
                    named = said["rules"]
                    self._rules.setdefault(place, set()).update(
                        [_EVERY_RULE] if named is None else re.findall(r"[\w-]+", named)
                    )

    def cover(self, rule: str, piece: int, lines: Iterable[int | None]) -> bool:
        places = [_WHOLE_FILE, *((piece, line) for line in lines)]
        return any({_EVERY_RULE, rule} & self._rules.get(place, set()) for place in places)


class Waivers(NamedTuple):
    """To them, a rule is a case, and a file's path from `folder` is its subject."""

    entries: Sequence[Waiver] = ()
    folder: Path = Path()

    @staticmethod
    def load() -> "Waivers":
        settings, folder = load_settings()
        return Waivers(settings.waivers, folder)

    def reason(self, rule: str, finding: Finding) -> str | None:
        if not self.entries:
            return None
        cell = self._cell(rule, finding.file, [finding])
        return next((each.reason for each in self.entries if each.covers(cell, finding)), None)

    def stale(self, cells: Sequence[Cell]) -> list[str]:
        """A warning for each waiver that is meant for a scan, and covers nothing in its files."""
        cases = {each.case for each in self.entries if _is_for_scan(each)}
        if not cases:
            return []
        # A rule that finds nothing has no cell, and its waivers have been tested all the same.
        read = [cell.subject for cell in cells if cell.case == PARSES and not cell.findings]
        tested = [self._cell(case, file, []) for case in cases for file in read]
        tested += [self._cell(c.case, c.subject, c.findings) for c in cells if c.findings]
        return stale_waivers(list(filter(_is_for_scan, self.entries)), tested, cases, whole=False)

    def _cell(self, case: str, file: str | None, findings: list[Finding]) -> Cell:
        path = Path(os.path.abspath(file or ""))  # noqa: PTH100 (`resolve` would follow links)
        subject = (
            path.relative_to(self.folder) if self.folder in path.parents else path
        ).as_posix()
        return Cell(case=case, subject=subject, target=SCAN, status=Status.FAIL, findings=findings)


def _is_for_scan(waiver: Waiver) -> bool:
    return waiver.target == SCAN or waiver.case in rules()
