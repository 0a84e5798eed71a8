"""The arrangement and wording that every report shares."""

from collections import Counter
from dataclasses import dataclass

from nncompat.results import Cell, Results, Status

SYMBOLS = {
    Status.PASS: "✓",
    Status.FAIL: "✗",
    Status.CRASH: "‼",
    Status.TIMEOUT: "…",
    Status.KNOWN: "≈",
    Status.BLOCKED: "»",
    Status.NOT_APPLICABLE: "·",
    Status.UNAVAILABLE: "○",
}


@dataclass
class Row:
    case: str
    subject: str | None
    cells: dict[str, Cell]  # By target.


def rows(results: Results) -> list[Row]:
    found: dict[tuple[str, str | None], Row] = {}
    for cell in results.cells:
        row = found.setdefault((cell.case, cell.subject), Row(cell.case, cell.subject, {}))
        row.cells[cell.target] = cell
    return list(found.values())


def groups(results: Results) -> dict[str, list[Row]]:
    """Rows under headings: by model for users' models, and by kind for the catalog."""
    grouped: dict[str, list[Row]] = {model: [] for model in results.models}
    for row in rows(results):
        heading = row.subject if row.subject in grouped and results.models else None
        grouped.setdefault(heading or results.cases[row.case].kind, []).append(row)
    return {heading: members for heading, members in grouped.items() if members}


def columns(results: Results) -> list[str]:
    used = {cell.target for cell in results.cells}
    return [target for target in results.targets if target in used]


def tally(counts: Counter[Status]) -> str:
    return ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])


def verdict(results: Results) -> str:
    problems = results.problems()
    return f"Not OK: {'; '.join(problems)}." if problems else "OK: nothing failed."


def summary(results: Results) -> list[str]:
    """The counts. Those of the legacy columns stand apart, as they are meant to fail."""
    lines = []
    if counts := results.counts():
        lines.append(tally(counts))
    if counts := results.counts(legacy=True):
        lines.append(f"With each case's fault applied (legacy): {tally(counts)}")
    return lines
