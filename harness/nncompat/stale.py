"""The stale waivers of `run`, `check` and pytest, which share their list with other commands."""

from collections.abc import Sequence

from nncompat import registry
from nncompat.results import SCAN, Cell
from nncompat.settings import Waiver, stale_waivers


def stale_in_the_catalog(
    waivers: Sequence[Waiver], cells: Sequence[Cell], whole: bool
) -> list[str]:
    own = [waiver for waiver in waivers if not _is_for_another_command(waiver)]
    return stale_waivers(own, cells, registry.cases(), whole)


def _is_for_another_command(waiver: Waiver) -> bool:
    """Whether only `exec`, `replay` or `scan` can test it."""
    if waiver.names_any(registry.cases()):
        return waiver.target == SCAN
    from nncompat.migration import call_cells, model_cases
    from nncompat.migration.rules.table import rules
    from nncompat.running import script

    return waiver.names_any([script.CASE, *call_cells.CASES, *model_cases.CASES, *rules()])
