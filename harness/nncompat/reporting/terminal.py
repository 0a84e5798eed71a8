"""The matrix and the findings in a terminal. Users' text is never read as markup."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from threading import Lock

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from nncompat import excerpts
from nncompat.causes import Cause
from nncompat.reporting import matrix, wording
from nncompat.results import Cell, Results, Status, label, plural, printable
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
_INDENT = 12  # Of the values under a finding.
# Past these sizes the terminal abridges, and the page has the rest. Failures are never left out.
_ROWS, _WIDTH, _LIST, _WAIVERS = 500, 120, 20, 10


def print_lines(lines: Iterable[Text | str]) -> None:
    # Lines are never wrapped: paths stay clickable and commands can be pasted.
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    styled = console.color_system is not None
    for line in lines:
        if styled:
            console.print(line)
        else:  # A log may be long, and this is many times faster.
            console.file.write(f"{line}\n")
    console.file.flush()


@contextmanager
def progress(total: Callable[[], int]) -> Iterator[Callable[[Cell], None]]:
    """A bar on a terminal. In a log, a line every few seconds."""
    console, lock = Console(stderr=True), Lock()
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    counts: Counter[bool] = Counter()
    logged, is_log = 0.0, not console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=is_log) as bar:
        task = bar.add_task("starting workers", total=total() or None)

        def advance(cell: Cell) -> None:
            nonlocal logged
            with lock:
                counts[cell.status.fails] += 1
                failed = f"{counts[True]} failed"
                if not is_log:
                    bar.update(task, advance=1, total=total(), description=failed)
                elif time.monotonic() - logged > _LOG_INTERVAL:
                    logged = time.monotonic()
                    print(f"{counts.total()}/{total()} cells, {failed}", file=sys.stderr)

        yield advance


def print_results(results: Results, page: Path | None) -> None:
    print_lines(render(results))
    if page:
        print_lines([f"Report: {printable(str(page))}"])


def describe_failure(cell: Cell) -> list[str]:
    """The findings of one cell, as plain lines."""
    excerpts.attach([cell])
    _blank, *lines = _findings(Results(cells=[cell], models=[cell.subject or ""]))
    return [line.plain for line in lines]


def render(results: Results, findings: bool = True) -> Iterator[Text]:
    yield from _matrix(results)
    if findings:
        yield from _findings(results)
    for title, changes in wording.changes(results).items():
        yield Text()
        yield Text(f"{title}:", "bold")
        yield from (Text(f"  {wording.describe_change(change)}") for change in changes[:_LIST])
        if len(changes) > _LIST:
            yield Text(f"  and {len(changes) - _LIST:,} more", "dim")
    yield Text()
    yield from map(Text, wording.unavailable(results))
    if results.models:
        skipped = [each for each in wording.not_judged(results) if each[0] is Status.NOT_APPLICABLE]
        yield from (Text(f"n/a ({count}): {why}", "dim") for _, why, count in skipped[:_LIST])
    yield from (Text(f"Warning: {warning}", "yellow") for warning in results.warnings)
    yield from (Text(f"Problem: {each}", "red") for each in wording.further_problems(results))
    yield from map(Text, wording.summary(results))
    yield Text(wording.verdict(results), "bold green" if results.ok else "bold red")


def _matrix(results: Results) -> Iterator[Text]:
    working = matrix.working(results)  # Each of the others is told in one line below.
    columns = {name: parts for name, parts in matrix.columns(results).items() if name in working}
    if sum(max(9, len(environment)) for _, environment in columns.values()) > _WIDTH:
        yield from _column_counts(results, list(columns))
    elif columns:
        yield from _table(matrix.groups(results), columns)


def _column_counts(results: Results, columns: list[str]) -> Iterator[Text]:
    counts = wording.counts_by_column(results)
    width = max(map(len, columns)) + 2
    for name in columns:
        yield Text.assemble((name.ljust(width), "bold"), wording.tally(counts[name]))


def _table(
    groups: dict[str, list[matrix.Row]], columns: dict[str, tuple[str, str]]
) -> Iterator[Text]:
    rows = [
        (heading, row.case if row.subject == heading else label(row.case, row.subject), row.cells)
        for heading, members in groups.items()
        for row in members
        if not row.cells.keys().isdisjoint(columns)
    ]
    total = len(rows)
    if total > _ROWS:
        rows = [row for row in rows if any(cell.status.fails for cell in row[2].values())][:_ROWS]
    if rows:
        indent = 4 + max(len(name) for _, name, _ in rows)
        titles = [(*target.partition(":")[::2], place) for target, place in columns.values()]
        widths = [max(7, *map(len, title)) + 1 for title in titles]
        for parts in filter(any, zip(*titles, strict=True)):
            yield Text((" " * indent + "".join(map(str.ljust, parts, widths))).rstrip(), "bold")
    for heading, members in groupby(rows, key=itemgetter(0)):
        yield Text(heading, "bold")
        for _, name, cells in members:
            line = Text(f"  {name}".ljust(indent))
            for column, width in zip(columns, widths, strict=True):
                cell = cells.get(column)
                shown, style = (cell.status, _STYLES[cell.status]) if cell else ("", "")
                line.append(f"{shown} ".ljust(width), style)
            line.rstrip()
            yield line
    if len(rows) < total:
        yield Text(f"The page has {plural(total - len(rows), 'more row')}.", "dim")


def _findings(results: Results) -> Iterator[Text]:
    """Advice comes first, so that what fails the run is nearest to the prompt."""
    advisories = results.advisories()
    for cause in advisories[:_LIST]:
        yield from _cause(cause, ("ADVISORY", "yellow"))
    if len(advisories) > _LIST:
        yield Text(f"\nThe page has all {len(advisories):,} advisories.", "dim")
    blocking, models = wording.blocking(results.cells), set(results.models)
    causes = [cause for cause in results.causes() if not cause.finding.in_baseline]
    for position, cause in enumerate(causes):
        cell = cause.cells[0]
        tag = cell.status.upper(), _STYLES[cell.status]
        yield from _cause(cause, tag, blocking.get(cell.row, ""))
        if cell.subject in models and position < _WAIVERS:
            yield Text("  If it is intended, add to pyproject.toml:", "dim")
            waiver = waiver_for(cell, cause.finding)
            yield from (Text(f"    {line}", "dim") for line in waiver.splitlines())


def _cause(cause: Cause, tag: tuple[str, str], blocks: str = "") -> Iterator[Text]:
    yield Text()
    yield Text.assemble(tag, f" {wording.heading(cause)}")
    yield from (Text(f"  {line}", "bold") for line in cause.finding.message.splitlines())
    for name, value in wording.details(cause, blocks):
        start = f"  {name}:".ljust(_INDENT - 1) + " " if name else " " * (_INDENT + 2)
        yield Text(start + value.replace("\n", "\n" + " " * _INDENT), "" if name else "cyan")
