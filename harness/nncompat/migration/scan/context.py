"""What is known of a whole file, such as the oldest release that it can have been written for."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nncompat.migration.rules.releases import releases
from nncompat.migration.rules.versions import Release, span
from nncompat.migration.scan.holes import Values

# Syntax, with the first measured release that ran on a Python that has it.
_SYNTAX = {
    "annotations such as list[int]": (r"[:>] (?:Optional\[)?(?:list|dict|tuple)\[", (1, 7)),
    "annotations such as `int | None`": (r" \| None\b", (1, 10)),
}
_PYTHON_3 = (  # An f-string, an annotated result, or super without arguments.
    r"""(?m)[ (=]f["'][^"'\n]*\{|\) -> .+:$|\bsuper\(\)\."""
)
_ADDED_IN_0_4 = dict.fromkeys(["torch.no_grad", "torch.device", "torch.tensor"], "0.4")
_FRAMEWORKS = {"chainer", "jax", "mindspore", "mxnet", "paddle", "pandas", "tensorflow", "theano"}


class Era(NamedTuple):
    release: Release
    sign: str


@dataclass(eq=False)
class Context:
    text: str
    values: Values
    used: set[str]  # The qualified names.
    python_2: bool = False
    start: Release | None = None
    _found: dict[str, set[str]] = field(default_factory=dict)

    def mentions(self, expression: str) -> set[str]:
        """What a regular expression, or its one group, matches in the text."""
        if expression not in self._found:
            self._found[expression] = set(re.findall(expression, self.text))
        return self._found[expression]

    @property
    def has_variables(self) -> bool:
        return "torch.autograd.Variable" in self.used

    @cached_property
    def has_torch(self) -> bool:
        return any(name.startswith("torch") for name in self.used)

    @property
    def has_true_division(self) -> bool:
        """Whether it was written for Python 3's `/`. Beside a Variable, it may be half ported."""
        if self.python_2 or self.has_variables:
            return False
        futures = ("__future__.division", "__future__.annotations")
        return not self.used.isdisjoint(futures) or bool(self.mentions(_PYTHON_3))

    @cached_property
    def is_foreign(self) -> bool:
        """Whether what looks like a tensor is that of another library."""
        return not (self.has_torch or _FRAMEWORKS.isdisjoint(self.used))

    @cached_property
    def era(self) -> Era | None:
        """None beside a Variable, where new names only show that a migration is under way."""
        if self.has_variables:
            return None
        added = releases().added | _ADDED_IN_0_4
        signs = [Era(span(added[name]).first, name) for name in self.used if name in added]
        signs += [
            Era(first, sign) for sign, (text, first) in _SYNTAX.items() if self.mentions(text)
        ]
        return max(signs, default=None)

    def is_newer(self, release: Release) -> bool:
        return self.era is not None and self.era.release >= release
