"""Comparing what passes through each layer of a migrated model with the recording."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map

from nncompat import locations
from nncompat.locations import Location
from nncompat.migration import differences, rounding, schema
from nncompat.migration.differences import Seen
from nncompat.migration.recorder import passes, precision, tensors

Key = tuple[str, int, str]  # A layer, which of its runs, and the path of a tensor in or out.


class Sighting(NamedTuple):
    new: Seen
    old: Seen
    caller: Location | None
    replaced: bool  # By the recorded values, so that no error in it spreads.


class _Replace(torch.autograd.Function):
    """Other values, with the gradient of the first."""

    @staticmethod
    def forward(context: Any, computed: torch.Tensor, recorded: torch.Tensor) -> torch.Tensor:
        return torch.empty_like(computed).copy_(recorded)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradients[0], None


_replace: Any = _Replace.apply


class Comparing(passes.Pass):
    """The layers in `isolated` hand on their recorded outputs, so each is judged by itself."""

    def __init__(
        self,
        model: Any,
        recorded: schema.Pass,
        read: Callable[[int], bytes],
        compiler: Any = None,
        isolated: frozenset[str] = frozenset(),
        jiggles: bool = False,
    ) -> None:
        super().__init__(model, recorded.mode, compiler)
        self._read, self._isolated, self._jiggles = read, isolated, jiggles
        self._expected = {(e.layer, e.run, e.path): e.value for e in recorded.events}
        self.allows_autocast = recorded.allows_autocast
        self.imaginary = recorded.imaginary
        self.through = precision.coarsest(event.value.dtype for event in recorded.events)
        self.sightings: dict[Key, Sighting] = {}
        self.gradients: Mapping[str, torch.Tensor] = {}

    def see(self, layer: str, run: int, side: str, value: Any) -> Any:
        replacements = {}
        for path, tensor in passes.tensors_in(value, side).items():
            if result := self._expected.get((layer, run, path)):
                new = differences.seen(tensor, result.most)
                old = differences.recorded(result, self._read, self.through)
                if self.first_random is not None:
                    old.values = None
                if (old.type, new.type) == ("uint8", "bool"):
                    old.type = "bool"  # As a migration leaves a mask.
                can = layer in self._isolated and _is_whole(old, new) and not tensor.is_sparse
                # An input is left alone where it can be, for a layer that works in place.
                if can and (side == "output" or differences.difference(new, old)):
                    whole = torch.tensor(old.values).view(old.shape)
                    if self._jiggles:
                        whole = rounding.jiggled(whole.to(tensor.dtype))
                    replacements[id(tensor)] = _replace(tensor, whole.to(tensor.device))
                caller = locations.caller() if side == "input" else None
                self.sightings[layer, run, path] = Sighting(new, old, caller, can)
        if not replacements:
            return None
        return tree_map(lambda leaf: replacements.get(id(leaf), leaf), value)


def _is_whole(old: Seen, new: Seen) -> bool:
    is_whole = old.values is not None and old.values.size == tensors.count(old.shape)
    return is_whole and old.shape == new.shape
