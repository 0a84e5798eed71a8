"""A scan in the terminal: each message once, with the lines that it is about."""

from collections.abc import Iterator

from rich.text import Text

from nncompat.migration.scan.examining import FIXABLE
from nncompat.results import Finding, Results, Status, plural

_NOTES_SHOWN = 5  # Places for each advisory message. Every failing place is shown.


def _place(finding: Finding) -> str:
    return finding.where + ("  [--fix]" if finding.fix.endswith(FIXABLE) else "")


def listing(results: Results, every_note: bool = False) -> Iterator[Text]:
    """What fails comes last, where the eye is."""
    groups: dict[tuple[bool, str, str], list[Finding]] = {}
    waived = 0
    for cell in results.cells:
        if cell.status is Status.NOT_APPLICABLE:
            yield Text(f"n/a {cell.subject}: {cell.reason}", "dim")
        for finding in cell.findings:
            waived += bool(finding.waived)
            if not finding.waived:
                key = not finding.advisory, cell.case, finding.message
                groups.setdefault(key, []).append(finding)
    for (fails, rule, message), findings in sorted(groups.items()):
        yield Text.assemble(
            ("FAIL", "bold red") if fails else ("note", "yellow"),
            (f" {rule}", "bold"),
            f": {message}",
        )
        yield Text(f"  fix: {findings[0].fix.removesuffix(FIXABLE)}", "dim")
        shown = findings if fails or every_note else findings[:_NOTES_SHOWN]
        yield from (Text(f"  {_place(finding)}") for finding in shown)
        if more := len(findings) - len(shown):
            yield Text(f"  and {more} more, which --all lists", "dim")
        yield Text()
    yield from (Text(f"Warning: {warning}", "yellow") for warning in results.warnings)
    everything = [finding for findings in groups.values() for finding in findings]
    failing = sum(not finding.advisory for finding in everything)
    fixable = sum(finding.fix.endswith(FIXABLE) for finding in everything)
    counts = [plural(failing, "break"), plural(len(everything) - failing, "note")]
    counts += [
        f"{n} {what}" for what, n in [("ignored", waived), ("that --fix rewrites", fixable)] if n
    ]
    files = plural(len({cell.subject for cell in results.cells}), "file")
    versions = "PyTorch {from} to {to}".format_map(next(iter(results.targets.values())).versions)
    verdict = f"{'OK' if results.ok else 'Not OK'}: {', '.join(counts)} in {files}, {versions}."
    yield Text(verdict, "bold green" if results.ok else "bold red")
