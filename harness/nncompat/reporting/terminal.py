"""The matrix and the findings in a terminal. Users' text is never read as markup."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from nncompat.catalog import Case
from nncompat.reporting import matrix
from nncompat.results import Cause, Cell, Results, Status, TargetInfo, label, printable
from nncompat.settings import waiver_for

_STYLES = {
    Status.PASS: "green",
    Status.FAIL: "bold red",
    Status.CRASH: "bold magenta",
    Status.TIMEOUT: "bold magenta",
    Status.KNOWN: "cyan",
    Status.BLOCKED: "yellow",
    Status.NOT_APPLICABLE: "dim",
    Status.UNAVAILABLE: "dim",
}
_LOG_INTERVAL = 5.0


def _print(lines: Iterable[Text | str]) -> None:
    # Lines are never wrapped: paths stay clickable and commands can be pasted.
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    for line in lines:
        console.print(line)


@contextmanager
def progress(total: Callable[[], int]) -> Iterator[Callable[[Cell], None]]:
    """A bar on a terminal. In a log, a line every few seconds."""
    console, lock = Console(stderr=True), Lock()
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    counts: Counter[bool] = Counter()
    logged = 0.0
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("starting workers", total=total() or None)

        def advance(cell: Cell) -> None:
            nonlocal logged
            with lock:
                counts[cell.status.fails] += 1
                bar.update(task, advance=1, total=total(), description=f"{counts[True]} failed")
                if not console.is_terminal and time.monotonic() - logged > _LOG_INTERVAL:
                    logged = time.monotonic()
                    print(
                        f"{counts.total()}/{total()} cells, {counts[True]} failed", file=sys.stderr
                    )

        yield advance


def print_results(results: Results, page: Path | None) -> None:
    _print(render(results))
    if page:
        _print([f"Report: {printable(str(page))}"])


def describe_failure(cell: Cell) -> list[str]:
    """The findings of one cell, as plain lines."""
    alone = Results(cells=[cell], models=[cell.subject or ""])
    return [line.plain for cause in alone.causes() for line in _cause(cause, alone)][1:]


def render(results: Results, findings: bool = True) -> Iterator[Text]:
    yield from _matrix(results)
    for cause in results.causes() if findings else ():
        yield from _cause(cause, results)
    yield Text()
    for name, target in results.targets.items():
        if not target.available and (target.requested or not name.startswith("legacy:")):
            yield Text(f"{name} is unavailable: {target.reason}. {target.remedy}")
    if results.models:
        skipped = Counter(c.reason for c in results.cells if c.status is Status.NOT_APPLICABLE)
        for reason, count in skipped.most_common():
            yield Text(f"n/a ({count}): {reason}", "dim")
    yield from (Text(f"Warning: {warning}", "yellow") for warning in results.warnings)
    yield from map(Text, matrix.summary(results))
    yield Text(matrix.verdict(results), "bold green" if results.ok else "bold red")


def _matrix(results: Results) -> Iterator[Text]:
    # A column that is unavailable from top to bottom is told in one line below.
    targets = [name for name in matrix.columns(results) if results.targets[name].available]
    if not targets:
        return
    groups = matrix.groups(results)

    def name(row: matrix.Row) -> str:
        return row.case if row.subject in results.models else label(row.case, row.subject)

    indent = 4 + max(len(name(row)) for members in groups.values() for row in members)
    widths = [max(7, *map(len, target.split(":"))) + 1 for target in targets]
    for part in (0, 2):
        cells = (t.partition(":")[part].ljust(w) for t, w in zip(targets, widths, strict=True))
        yield Text((" " * indent + "".join(cells)).rstrip(), "bold")
    for heading, members in groups.items():
        yield Text(heading, "bold")
        for row in members:
            line = Text(f"  {name(row)}".ljust(indent))
            for target, width in zip(targets, widths, strict=True):
                cell = row.cells.get(target)
                shown, style = (cell.status, _STYLES[cell.status]) if cell else ("", "")
                line.append(shown.ljust(width), style)
            line.rstrip()
            yield line


def _cause(cause: Cause, results: Results) -> Iterator[Text]:
    finding, cell = cause.finding, cause.cells[0]
    targets = ", ".join(dict.fromkeys(each.target for each in cause.cells))
    yield Text()
    yield Text.assemble((cell.status.upper(), _STYLES[cell.status]), f" {cell.label} on {targets}")
    yield Text(f"  {finding.message}", "bold")
    blocked = {
        other.case
        for other in results.cells
        if (other.blocked_by, other.subject) == (cell.case, cell.subject)
    }
    details = {
        "where": finding.where,
        "expected": finding.expected,
        "fix": finding.fix,
        "blocks": f"{len(blocked)} other {'case' if len(blocked) == 1 else 'cases'}"
        if blocked
        else "",
        "rerun": cell.rerun,
    }
    yield from (Text(f"  {key + ':':<10}{value}") for key, value in details.items() if value)
    if cell.subject in results.models:
        yield Text("  If it is intended, add to pyproject.toml:", "dim")
        yield from (Text(f"    {line}", "dim") for line in waiver_for(cell, finding).splitlines())


def print_cases(cases: Iterable[Case]) -> None:
    listed = sorted(cases, key=lambda case: case.kind)
    width = max(len(case.id) for case in listed) + 2
    _print(
        Text.assemble(
            (case.id.ljust(width), "bold"),
            case.kind.ljust(14),
            "check  " if case.any_model else "       ",
            case.summary,
        )
        for case in listed
    )


def print_targets(targets: Mapping[str, TargetInfo]) -> None:
    width = max(map(len, targets)) + 2
    lines = []
    for name, target in targets.items():
        versions = ", ".join(f"{key} {value}" for key, value in target.versions.items())
        state = ("available    ", "green") if target.available else ("unavailable  ", "yellow")
        detail = (
            f"{target.device} ({versions})"
            if target.available
            else f"{target.reason}. {target.remedy}"
        )
        lines.append(Text.assemble((name.ljust(width), "bold"), state, detail))
    _print(lines)
