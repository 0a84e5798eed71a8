"""All commands share one list of waivers, so `run`, `check` and pytest pass over some."""

from collections.abc import Sequence

from nncompat import registry
from nncompat.settings import Waiver


def waivers_for_the_catalog(waivers: Sequence[Waiver]) -> list[Waiver]:
    """All but those that only `exec`, `replay` or `scan` can test."""
    if not waivers:
        return []
    from nncompat.migration import call_cells, model_cases
    from nncompat.migration.rules.table import rules
    from nncompat.migration.scan.selection import TARGET
    from nncompat.running import script

    def is_theirs(waiver: Waiver) -> bool:
        if waiver.names_any(registry.cases()):
            return waiver.target == TARGET
        return waiver.names_any([script.CASE, *call_cells.CASES, *model_cases.CASES, *rules()])

    return [waiver for waiver in waivers if not is_theirs(waiver)]
