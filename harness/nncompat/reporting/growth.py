"""Whether a numerical difference has grown by more than noise would explain.

Sizes are read from the message, since that is all that an older baseline holds of them.
"""

import math
import re
from typing import NamedTuple

from nncompat.causes import FLOAT, PERCENT
from nncompat.results import Finding

# Of two draws of noise, one is ten times the other 6% of the time. The worst of many is steady.
_MANY = 8
_FACTOR, _FACTOR_FOR_FEW = 10, 100

_WORST = re.compile(rf"of (\d[\d,]{{0,25}}) values differ, the worst by ({FLOAT}|\d+|inf) ")
_PAIR = re.compile(rf"(?<![\w.])({FLOAT})(?:, not| where the slope is) ({FLOAT})")
_PERCENT = re.compile(PERCENT)


class Size(NamedTuple):
    """Each is 0 where the finding does not tell."""

    error: float
    worst_layer: float  # Only the first wrong layer has a finding, so later bugs show just here.
    factor: int

    def growth_from(self, old: "Size") -> str:
        """In words, or empty if it has not grown."""
        for was, now in (old.error, self.error), (old.worst_layer, self.worst_layer):
            if was and now > was * max(old.factor, self.factor):
                return f"from {was:.3g} to {now:.3g}"
        return ""


def size(finding: Finding) -> Size:
    error, is_steady = 0.0, False
    if found := _WORST.search(finding.message):
        error, is_steady = float(found[2]), int(found[1].replace(",", "")) >= _MANY
    elif found := _PAIR.search(finding.message):
        error = abs(float(found[1]) - float(found[2]))
    elif found := _PERCENT.search(finding.message):
        error, is_steady = float(found[1]) / 100, True
    layers = (math.inf if each.error is None else each.error for each in finding.layers)
    return Size(error, max(layers, default=0.0), _FACTOR if is_steady else _FACTOR_FOR_FEW)
