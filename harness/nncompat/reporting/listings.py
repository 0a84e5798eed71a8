"""What `nncompat list` prints."""

from collections.abc import Iterable, Mapping

from rich.text import Text

from nncompat.catalog import Case
from nncompat.reporting.terminal import print_lines
from nncompat.results import TargetInfo


def print_cases(cases: Iterable[Case]) -> None:
    listed = sorted(cases, key=lambda case: case.kind)
    width = max(len(case.id) for case in listed) + 2
    print_lines(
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
    print_lines(lines)
