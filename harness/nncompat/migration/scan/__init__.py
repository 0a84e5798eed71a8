"""Finding what a newer PyTorch breaks in source code, without running it.

A file goes through these modules:

    discovery, documents     which files there are, and the pieces of code in each
    parsing                  a tree for each piece, with Python 2's syntax repaired
    statements, expressions  one walk, which infers `facts` and tries the rules' `patterns`
    conditions, doubts       whether a hit stands, and whether it is a break or a note
    examining, files         its findings, and their cells
    rewriting, saving        what --fix does
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nncompat.migration.rules.table import rules
from nncompat.migration.rules.versions import NEWEST, spell
from nncompat.migration.scan.discovery import discover
from nncompat.migration.scan.files import Job
from nncompat.migration.scan.selection import Window
from nncompat.migration.scan.waiving import Waivers
from nncompat.migration.scan.workers import scanning
from nncompat.results import SCAN, Results, TargetInfo


class Scan(NamedTuple):
    results: Results
    diffs: list[bytes]  # One for each file that was rewritten, or would be.


def scan(
    *paths: str | Path, start: str | None = None, end: str | None = None, jobs: int = 1
) -> Results:
    """What changes between PyTorch `start` and `end` for the code in these files and folders."""
    job = Job(Window.between(start, end), waivers=Waivers.load())
    return run(discover(paths), job, jobs).results


def run(files: Sequence[Path], job: Job, jobs: int) -> Scan:
    with scanning(files, job, jobs) as finish:
        from nncompat.planning import assemble  # Slow to import, so the workers go ahead.

        scanned = finish()
    cells = [cell for each in scanned for cell in each.cells]
    window = job.window
    versions = {"from": spell(window.start) if window.start else "0.x", "to": spell(window.end)}
    warnings = [each.error for each in scanned if each.error] + job.waivers.stale(cells)
    if earlier := sum(each.earlier for each in scanned):
        warnings.append(
            f"{earlier} more broke by {versions['from']}; leave out --from to list them"
        )
    if window.end > NEWEST:
        warnings.append(f"the rules know of no change after PyTorch {spell(NEWEST)}")
    targets = {SCAN: TargetInfo(device="source code", versions=versions)}
    cases = {case: rules()[case].info() for case in dict.fromkeys(cell.case for cell in cells)}
    results = assemble(cells, targets, [], warnings, cases)
    if any(each.error for each in scanned):
        results.unfinished = "some files could not be rewritten"
    return Scan(results, [each.diff for each in scanned if each.diff])
