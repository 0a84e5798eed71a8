"""A wrapper that gives a compiler plain tensors to return."""

from typing import Any

from torch import Tensor, nn

from nncompat.frameworks.torch import trees


class FlatOutput(nn.Module):
    """torch.export refuses output classes that are not registered with it."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        return trees.tensors(self.model(*args, **kwargs), "output")
