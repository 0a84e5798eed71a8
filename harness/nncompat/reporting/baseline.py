"""Comparing results with older ones, so that only what got worse fails."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product, takewhile
from operator import eq
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from nncompat.reporting import loading, matching
from nncompat.reporting.columns import Column, RowKey, split
from nncompat.reporting.merge import merge
from nncompat.reporting.wording import some
from nncompat.results import Baseline, Cell, Change, Results, Status, plural

_COMMAND = re.compile(r"(pytest|nncompat (run|exec|replay|scan)) ")


@dataclass
class Old:
    source: str
    results: Results

    @staticmethod
    def load(path: Path, out: Path, new: Sequence[Path] = ()) -> "Old":
        files = loading.load([path], out, new)
        if loading.is_replaced(path, out):
            files = {name: _without_regressions(each) for name, each in files.items()}
        return Old(path.as_posix(), merge(files))

    def compare(self, results: Results, asked: Callable[[Cell], bool] | None = None) -> None:
        """Record the changes in `results`, and mark the failures that were there before.

        Without `asked`, `results` must cover all of the baseline. With it, they are from one
        command, and must cover those of its cells that `asked` accepts.
        """
        changes: list[Change] = []
        grown: list[str] = []
        olds, news = split(self.results), split(results)
        left_out = _drop_other_commands(olds, news) if asked else 0
        for old, new, is_extra in _pairs(olds, news, asked is not None):
            before, after = (each.cells if each else {} for each in (old, new))
            label = next(each.label for each in (new, old) if each)
            for row, cell in (before | after).items():
                was, now = before.get(row), after.get(row) or self._implied(cell, after)
                grown += [f"{cell.label} on {cell.column} {how}" for how in _mark(was, now)]
                if now is None and asked and not asked(cell):
                    left_out += cell.status.judged
                elif (kind := _change(was, now)) and (kind == "broke" or not is_extra):
                    position = cell.position | {"environment": label}
                    old_status, new_status = (c.status if c else None for c in (was, now))
                    changes.append(Change(**position, kind=kind, was=old_status, now=new_status))
        notes = [f"In the baseline, {gap}" for gap in self.results.gaps()]
        if grown:
            notes.append(f"Differences that grew: {some(grown, separator='; ')}")
        if left_out:
            notes.append(f"This run was not asked for {plural(left_out, 'cell')} of the baseline")
        results.baseline = Baseline(source=self.source, changes=changes, notes=notes)

    def _implied(self, cell: Cell, present: dict[RowKey, Cell]) -> Cell | None:
        case = self.results.cases.get(cell.case)
        proxy = present.get((case.implied_by or "", cell.subject, 1)) if case else None
        return proxy if proxy and proxy.status is Status.PASS else None


def forget(files: dict[str, Results], merged: Results) -> None:
    """Merging drops each file's comparison. What only that shows to be worse must still fail."""
    gaps = merged.unfinished.splitlines()
    for name, results in files.items():
        if lost := sum(change.is_lost_pass for change in results.changes):
            gaps.append(f"{name} no longer judges {plural(lost, 'cell')} of its baseline")
    merged.unfinished = "\n".join(gaps)
    if any(results.baseline for results in files.values()):
        merged.warnings.append("every failure counts here, as no --baseline was given")


def _command(cell: Cell) -> str:
    found = _COMMAND.match(cell.rerun)
    return found[1] if found else "nncompat check"


def _drop_other_commands(olds: list[Column], news: list[Column]) -> int:
    """Take out the cells that only another command made, and count those that were judged.

    The rerun command tells, where the case does not: one that is no longer installed is lost.
    """
    present = {(each.target, row) for each in news for row in each.cells}
    own = {_command(cell) for each in news for cell in each.cells.values()}
    judged = 0
    for each in olds:
        for row, cell in list(each.cells.items()):
            if _command(cell) not in own and (each.target, row) not in present:
                judged += each.cells.pop(row).status.judged
    return judged


def _pairs(
    before: list[Column], after: list[Column], one_environment: bool
) -> Iterator[tuple[Column | None, Column | None, bool]]:
    """Each column with its counterpart. An extra environment borrows the most similar one."""
    sides: defaultdict[str, tuple[list[Column], list[Column]]] = defaultdict(lambda: ([], []))
    for side, columns in ((1, after), (0, before)):
        for each in columns:
            if each.cells:
                sides[each.target][side].append(each)
    for olds, news in sides.values():
        # Renaming the only environment is an upgrade. Among several, it would hide a lost one.
        any_name = len(news) == 1 and (one_environment or len(olds) == 1)
        partners: dict[Column, Column] = {}
        nearest: dict[Column, Column] = {}
        spare = dict.fromkeys(olds)
        for old, new in sorted(product(olds, news), key=_likeness, reverse=True):
            nearest.setdefault(new, old)
            renamed = old.name and new.name and old.name != new.name
            if old in spare and new not in partners and (any_name or not renamed):
                partners[new] = old
                del spare[old]
        yield from ((partners.get(n) or nearest.get(n), n, n not in partners) for n in news)
        if not (one_environment and news):
            yield from ((old, None, False) for old in spare)


def _likeness(pair: tuple[Column, Column]) -> tuple[bool, bool, float, bool]:
    """By name, then by how far the versions agree: 3.11.7 is nearer to 3.11.9 than to 3.12.1.

    Columns with no row in common, as from `check` and `replay`, come after those with one.
    """
    old, new = pair
    facts, shares = new.facts, []
    for key, value in old.facts.items():
        parts, others = value.split("."), facts.get(key, "").split(".")
        shares.append(sum(takewhile(bool, map(eq, parts, others))) / len(parts))
    overlap = not old.cells.keys().isdisjoint(new.cells.keys())
    return old.name == new.name, overlap, sum(shares), old.label == new.label


def _mark(was: Cell | None, now: Cell | None) -> list[str]:
    """Mark what fails as it did before. Returns how its differences grew."""
    if not (now and now.status.fails):
        return []
    failures = now.failures
    earlier = was.failures if was and now.status in (was.status, Status.FAIL) else []
    grown = matching.mark(failures, earlier)
    now.in_baseline = all(finding.in_baseline for finding in failures)
    return grown


def _change(was: Cell | None, now: Cell | None) -> Literal["broke", "fixed", "lost"] | None:
    if now is None or not now.status.judged:
        return "lost" if was and was.status.judged else None
    earlier = was.failures if was else []
    if not now.status.fails:
        return "fixed" if earlier and now.status is Status.PASS else None
    if not now.in_baseline:
        return "broke"
    return "fixed" if len(now.findings or now.failures) < len(earlier) else None


def _without_regressions(results: Results) -> Results:
    """A report that is its own baseline must not accept what got worse by being run twice."""
    cells = []
    worse = {change.key: change for change in results.changes if change.kind != "fixed"}
    findings = {cell.key: cell.findings for cell in results.cells}
    for key, change in worse.items():
        if change.was:
            earlier = [finding for finding in findings.get(key, []) if finding.in_baseline]
            cells.append(Cell(**change.position, status=change.was, findings=earlier))
    return replace(results, cells=[cell for cell in results.cells if cell.key not in worse] + cells)
