"""How Torch7's sharing clone treated time-step copies, before and after nn commit 8a7a318."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

from nncompat import fault
from nncompat.reference import Tensor, nn


def sharing_misses_step_copies(fill: Callable[[Tensor], Tensor]) -> AbstractContextManager[Any]:
    """`share` followed only `modules`, so step copies kept whatever `fill` says clone gave them."""
    sound_clone = nn.Module.clone

    def clone(self: nn.Module, *shared: str) -> nn.Module:
        twin = sound_clone(self, *shared)
        reached = {id(module) for _, module in twin.named_modules()}
        private: dict[Tensor, nn.Parameter] = {}
        for _, module in twin.named_modules(step_copies=bool(shared)):
            for name in shared if id(module) not in reached else ():
                if isinstance(weight := vars(module).get(name), nn.Parameter):
                    setattr(module, name, private.setdefault(weight, nn.Parameter(fill(weight))))
        return twin

    return patch.object(nn.Module, "clone", clone)


@fault(symptom="no storage")
def step_copies_lose_storage() -> Iterator[None]:
    """A sharing clone leaves the weights of its time-step copies with no storage."""
    with sharing_misses_step_copies(lambda weight: weight.new_empty(0)):
        yield


@fault(symptom="keeps? weights of (its|their) own|the clone's output")
def step_copies_stay_private() -> Iterator[None]:
    """In a sharing clone, time steps 2 and later silently keep private weights."""
    with sharing_misses_step_copies(Tensor.clone):
        yield
