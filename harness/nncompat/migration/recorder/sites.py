"""The places in the source whose operations are recorded."""

import collections
from typing import Any

_MASKS_ONLY = -1  # In place of a number of looks.
# The guard of all `except` clauses. Guard 0 is of the sites that no rewritten code has.
CLAUSES = 1


class Site:
    """One operation in the source."""

    def __init__(self, file: int, line: int, guard: int, wanted: Any) -> None:
        self.file, self.line, self.guard = file, line, guard
        self.wanted = wanted  # The positions in its result that the code takes, if not all.
        self.kept: dict[Any, Any] = {}  # By signature: the last call, their number, its limit.
        self.makes_masks = False
        self.failures = 0  # Calls that were kept, and then raised.


class _Looks(list):  # type: ignore[type-arg]  # No subscript before Python 3.9.
    def __reduce__(self) -> Any:
        """Code that is pickled whole, as joblib does it, has no looks where it arrives."""
        return collections.defaultdict, (int,)


class Table:
    """The sites of all files, and the guards that they are behind."""

    def __init__(self) -> None:
        self.files: list[dict[str, Any]] = []
        self.sites: list[Site] = []
        self.guards: list[tuple[int, int]] = [(-1, 0)] * 2  # The file and the line of each.
        self.looks: list[int] = _Looks([0, 0])  # By guard, how many more runs will be looked at.
        # Where a mask came from must never be lost, so these guards stay open for its sites.
        self.with_masks: set[int] = set()

    def spend_look(self, guard: int) -> None:
        if self.looks[guard] > 0:
            self.looks[guard] -= 1
        if not self.looks[guard] and guard in self.with_masks:
            self.looks[guard] = _MASKS_ONLY

    def note_mask(self, site: Site) -> None:
        site.makes_masks = True
        self.with_masks.add(site.guard)
        self.looks[site.guard] = self.looks[site.guard] or _MASKS_ONLY

    def is_idle(self, site: Site) -> bool:
        return self.looks[site.guard] == _MASKS_ONLY and not site.makes_masks
