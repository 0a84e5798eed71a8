"""Making recorded values again on a target, as this release would have handed them over."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from nncompat.frameworks import Framework
from nncompat.migration import adam
from nncompat.migration.recorder.precision import HALVES
from nncompat.migration.recorder.rebuild import Bench
from nncompat.migration.rounding import jiggled
from nncompat.migration.verdicts import Carried


@dataclass
class TargetBench(Bench):
    read: Callable[[int], bytes]
    target: torch.device
    # If the recording used a device, what it kept on the host stays there.
    moves_all: bool = True
    carried: Mapping[str, Carried] = field(default_factory=dict)  # By the label of a tensor.
    on_host: frozenset[str] = frozenset()  # The labels of those that stay there in any case.
    is_gpu: bool = False  # A real one.
    jiggles: bool = False
    rounds_to: str = ""  # The type whose roundings jiggle float32, as autocast would round it.
    widens: bool = False  # Whether half precision is computed in float32, and rounded afterwards.
    has_old_eps: bool = False  # For Adam.

    @classmethod
    def on(cls, framework: Framework, read: Callable[[int], bytes], moves_all: bool) -> Self:
        device = framework.tensor(np.zeros(1, np.float32)).device
        return cls(read, device, moves_all, is_gpu="cuda" in framework.versions)

    def host(self) -> Self:
        return self.but(target=torch.device("cpu"), is_gpu=False)

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def device(self, recorded: str) -> torch.device:
        return self.target if self.moves_all or recorded != "cpu" else torch.device("cpu")

    def prepare(self, tensor: Any, node: Any) -> Any:
        if carried := self.carried.get(node["label"]):
            if carried.dtype:
                tensor = tensor.to(getattr(torch, carried.dtype))
            if carried.strides and carried.shape == node["shape"]:
                node = {**node, "strides": carried.strides}
        if self.jiggles:
            tensor = jiggled(tensor)
            if self.rounds_to and tensor.dtype == torch.float32:
                tensor = tensor.to(getattr(torch, self.rounds_to)).float()
        if self.widens and node["dtype"] in HALVES:
            tensor = tensor.float()
        return Bench.prepare(self.host() if node["label"] in self.on_host else self, tensor, node)

    def adjust(self, optimizer: Any) -> Any:
        if self.has_old_eps:
            adam.with_old_eps(optimizer)
        return optimizer

    def compute(self, leaf: Any, node: Any) -> Any:
        computed, carried = super().compute(leaf, node), self.carried.get(node["label"])
        return computed.chunk(1)[0] if carried and carried.one_of_views and leaf.dim() else computed
