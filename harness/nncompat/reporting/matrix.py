"""The arrangement that every report shares."""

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
    cells: dict[str, Cell]  # By column.

    @property
    def differs(self) -> bool:
        """Between targets that it applies to, or between the environments of one target."""
        cells = [cell for cell in self.cells.values() if cell.status is not Status.UNAVAILABLE]
        within = {(cell.target, cell.status) for cell in cells}
        across = {cell.status for cell in cells if not cell.is_legacy} - {Status.NOT_APPLICABLE}
        return len(across) > 1 or len(within) > len({cell.target for cell in cells})


def rows(results: Results) -> list[Row]:
    found: list[Row] = []
    latest: dict[object, Row] = {}
    for cell in results.cells:
        row, column = latest.get(cell.row), cell.column
        if row is None or column in row.cells:  # A cell of the same name must not hide another.
            row = latest[cell.row] = Row(cell.case, cell.subject, {})
            found.append(row)
        row.cells[column] = cell
    return found


def groups(results: Results) -> dict[str, list[Row]]:
    """Rows under headings: by model where a model has several rows, and else by kind."""
    listed = rows(results)
    grouped: dict[str, list[Row]] = {model: [] for model in results.models}
    models = set(grouped) if len(listed) > len(grouped) or len(listed) == 1 else set()
    for row in listed:
        case = results.cases.get(row.case)
        heading = row.subject if row.subject in models else None
        grouped.setdefault(heading or (case.kind if case else "cells"), []).append(row)
    return {heading: members for heading, members in grouped.items() if members}


def columns(results: Results) -> dict[str, tuple[str, str]]:
    """The columns that have cells, each with its target and environment. Unavailable ones last."""
    used = {cell.column: (cell.target, cell.environment) for cell in results.cells}
    names = [name for name in (*results.targets, *used) if name in used]
    first = working(results)
    return {name: used[name] for name in sorted(names, key=lambda name: name not in first)}


def working(results: Results) -> set[str]:
    """The columns that are not unavailable from top to bottom."""
    return {cell.column for cell in results.cells if cell.status is not Status.UNAVAILABLE}
