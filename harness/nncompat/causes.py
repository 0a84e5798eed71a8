"""Telling when two findings are one: on two targets, in two environments or in two runs."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from nncompat.results import Cell, Finding, plural

FLOAT = r"-?\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]?\d+)"
PERCENT = r"(?<![\w.])(\d+(?:\.\d+)?)%"
# What changes from run to run, or from machine to machine, while the bug stays the same.
_NOISE = re.compile(
    rf"""(?<![\d,])[\d,]+\ of\ [\d,]+\ values\ differ.{{0,200}}?\ is\ due
    | {PERCENT}
    | (?<![\w.]){FLOAT}(?!\w|\.\w)
    | \b0x[0-9a-f]+
    | (?:(?<=\.py:)|(?<=\bline\ )|(?<=\.py\()|(?<=\.cpp:))\d+
    | (?<![^\s'"(])[^\s'"(]*[/\\](?:site|dist)-packages(?=[/\\])""",
    re.VERBOSE,
)
_INDEX = re.compile(r"(?<!\w)\d+(?!\w)")


def gist(message: str) -> str:
    """A message without its measurements, addresses, line numbers and install folders."""
    return _NOISE.sub("#", message)


def portable(file: str | None) -> str | None:
    """A path as it reads in any environment."""
    return file and file.replace("\\", "/").rpartition("-packages/")[2]


@dataclass
class Cause:
    finding: Finding
    cells: list[Cell]
    # Other wordings of it, as from another device, each with the first column that gave it.
    wordings: dict[str, str] = field(default_factory=dict)


def gather(cells: Iterable[Cell], findings_of: Callable[[Cell], list[Finding]]) -> list[Cause]:
    """Findings on one subject merge if they have one place, and one message or one case."""
    causes: list[Cause] = []
    known: dict[object, Cause] = {}
    for cell in cells:
        if not (findings := _once_a_line(findings_of(cell))):
            continue
        seen: Counter[object] = Counter()
        for finding in findings:
            # Two findings of one cell are two causes, so each is matched by its rank.
            names = _names(cell, finding)
            seen.update(names)
            keys = [(name, seen[name]) for name in names]
            matches = (known[key] for key in keys if key in known)
            if cause := next((each for each in matches if each.cells[-1] is not cell), None):
                cause.cells.append(cell)
                if finding.message != cause.finding.message:
                    cause.wordings.setdefault(finding.message, cell.column)
            else:
                causes.append(cause := Cause(finding, [cell]))
            for key in keys:
                known.setdefault(key, cause)
    return causes


def _once_a_line(findings: list[Finding]) -> list[Finding]:
    """A block that the model repeats has its bug in every copy, and one line to change."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        key: object = id(finding)
        if finding.line and finding.module and _INDEX.search(finding.module):
            words = (gist(_INDEX.sub("*", text)) for text in (finding.module, finding.message))
            key = finding.file, finding.line, finding.in_baseline, *words
        groups.setdefault(key, []).append(finding)
    return [group[0] if len(group) == 1 else _summary(group) for group in groups.values()]


def _summary(group: list[Finding]) -> Finding:
    """Its module is a glob, as a waiver takes."""
    columns = zip(*(f"{finding.module}".split(".") for finding in group), strict=True)
    module = ".".join(parts[0] if len(set(parts)) == 1 else "*" for parts in columns)
    more = f"and likewise in {plural(len(group) - 1, 'more layer')}"
    return replace(group[0], module=module, message=f"{group[0].message} ({more})")


def _names(cell: Cell, finding: Finding) -> list[object]:
    owner = cell.subject or cell.case, finding.in_baseline
    place = portable(finding.file), finding.line, finding.module
    words = gist(finding.message) if finding.blames == "model" else None  # Its place says little.
    names: list[object] = [(owner, place, finding.message), (owner, place, cell.case, words)]
    # Code that is tied to one device fails on each of the others, and there in another case.
    is_on_a_line = finding.kind == "device" and finding.blames == "line"
    return [*names, (owner, place[:2], "device")] if is_on_a_line else names
