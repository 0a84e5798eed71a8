"""The sentences that every report shares. They are plain text, which each report escapes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from nncompat.causes import Cause
from nncompat.reporting import matrix
from nncompat.results import LEGACY, Cell, Change, Results, Status, column, plural

MEANINGS = {
    Status.PASS: "The property held.",
    Status.FAIL: "The property did not hold.",
    Status.CRASH: "The worker died.",
    Status.TIMEOUT: "The worker hung.",
    Status.KNOWN: "It failed as expected: under its fault, a waiver or a declared limit.",
    Status.BLOCKED: "Not judged: another finding stops it.",
    Status.NOT_APPLICABLE: "Not judged: it does not apply here.",
    Status.UNAVAILABLE: "Not judged: the target does not work on that machine.",
}
_IN_VERDICT = 4
CHANGES = {"broke": "Broke", "lost": "No longer judged", "fixed": "Fixed"}


def some(names: Sequence[str], limit: int = 6, separator: str = ", ") -> str:
    rest = f"{separator}and {len(names) - limit:,} more" if len(names) > limit else ""
    return separator.join(names[:limit]) + rest


def tally(counts: Counter[Status]) -> str:
    return ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])


def counts_by_column(results: Results) -> dict[str, Counter[Status]]:
    counts = {name: Counter[Status]() for name in matrix.columns(results)}
    for cell in results.cells:
        counts[cell.column][cell.status] += 1
    return counts


def verdict(results: Results) -> str:
    if problems := results.problems():
        return f"Not OK: {some(problems, _IN_VERDICT, '; ')}."
    shard = f" in shard {results.shard.index}/{results.shard.count}" if results.shard else ""
    return f"OK: nothing {'got worse' if results.baseline else 'failed'}{shard}."


def further_problems(results: Results) -> list[str]:
    """Those that the verdict only counts."""
    return results.problems()[_IN_VERDICT:]


def summary(results: Results) -> list[str]:
    """The counts. Those of the legacy columns stand apart, as they are meant to fail."""
    lines = []
    if counts := results.counts():
        lines.append(tally(counts))
    if counts := results.counts(legacy=True):
        lines.append(f"With each case's fault applied (legacy): {tally(counts)}")
    if baseline := results.baseline:
        kinds = Counter[str](change.kind for change in baseline.changes)
        parts = [f"{kinds[kind]} {title.lower()}" for kind, title in CHANGES.items()]
        same = sum(cell.in_baseline for cell in results.cells)
        lines.append(f"Against {baseline.source}: {', '.join(parts)}, {same} failing as before")
        lines += baseline.notes
    return lines


def not_judged(results: Results) -> list[tuple[Status, str, int]]:
    """Each reason with its count, the commonest first."""
    reasons = Counter(
        (cell.status, f"by {cell.blocked_by}" if cell.blocked_by else cell.reason)
        for cell in results.cells
        if not (cell.status.judged or cell.is_legacy)
    )
    return [(*reason, count) for reason, count in reasons.most_common()]


def unavailable(results: Results) -> list[str]:
    return [
        f"{name} is unavailable: {target.reason}. {target.remedy}"
        for name, target in results.targets.items()
        if not target.available and (target.requested or not name.startswith(f"{LEGACY}:"))
    ]


def changes(results: Results) -> dict[str, list[Change]]:
    """The differences from the baseline under their titles, the worst first."""
    grouped = {
        title: [c for c in results.changes if c.kind == kind] for kind, title in CHANGES.items()
    }
    return {title: members for title, members in grouped.items() if members}


def transition(change: Change) -> str:
    if change.was == change.now:
        findings = "a new or larger finding" if change.kind == "broke" else "fewer findings"
        return f"{change.now}, with {findings}"
    return f"{change.was or 'no cell'} -> {change.now or 'no cell'}"


def describe_change(change: Change) -> str:
    return f"{change.label} on {change.column}: {transition(change)}"


def places(cause: Cause) -> str:
    """Each target once, with its environments."""
    targets: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for cell in cause.cells:
        targets[cell.target][cell.environment] = None
    return some(
        [column(name, some([*filter(None, each)], 4, "; ")) for name, each in targets.items()]
    )


def heading(cause: Cause) -> str:
    return f"{cause.cells[0].label} on {places(cause)}"


def blocking(cells: Iterable[Cell]) -> dict[tuple[str, str | None], str]:
    """How many cases each row stops from being judged."""
    blocked = defaultdict(set)
    for cell in cells:
        if cell.blocked_by:
            blocked[cell.blocked_by, cell.subject].add(cell.case)
    return {row: plural(len(cases), "other case") for row, cases in blocked.items()}


def details(cause: Cause, blocks: str = "") -> list[tuple[str, str]]:
    """What follows a finding's message. A line of source has no name."""
    finding = cause.finding
    cause_text = finding.excerpt.text(finding.line) if finding.excerpt else ""
    failed_text = finding.failed_excerpt.text(finding.failed_line) if finding.failed_excerpt else ""
    others = [f"on {column}, {message}" for message, column in cause.wordings.items()]
    pairs = [
        ("also", some(others, 3, "\n")),
        ("where", finding.where),
        ("", cause_text),
        ("failed at", finding.failed_at),
        ("", failed_text),
        ("expected", finding.expected),
        ("fix", finding.fix),
        ("blocks", blocks),
        ("rerun", cause.cells[0].rerun),
    ]
    return [(name, value) for name, value in pairs if value]


def plain(cause: Cause) -> str:
    lines = (f"{name}: {value}" if name else f"    {value}" for name, value in details(cause))
    return "\n".join([cause.finding.message, *lines])
