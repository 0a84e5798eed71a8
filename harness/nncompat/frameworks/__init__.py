"""What a case may ask of any framework."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from nncompat.errors import NotApplicable

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from nncompat.catalog import Shortcut
    from nncompat.locations import Blame, Location
    from nncompat.results import Finding

Sharing = Literal["nothing", "weights", "weights and gradients"]


@dataclass(frozen=True)
class Example:
    """A model, and if they are known, the arguments to call it with."""

    model: Any
    args: tuple[Any, ...] | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)

    def inputs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self.args is None:
            raise NotApplicable("it needs an input: give one with --input, such as --input 2x3")
        return self.args, self.kwargs

    def on(self, model: Any) -> Example:
        """The same inputs with another model."""
        return Example(model, self.args, self.kwargs)


Copier = Callable[[Callable[[], Example]], Example]  # It is given the factory, to fall back on.


class Framework(Protocol):
    """One framework on one backend. Importing the adapter must not import the framework.

    Tensors are the framework's own. Cases use only what PyTorch's have in common with the
    reference framework's: arithmetic, `shape`, `copy_`, `fill_`, `add_`, `sum` and the like.
    """

    package: ClassVar[str] = ""  # What a module imports if its models belong to this framework.
    device: str
    versions: dict[str, str]

    def __init__(self, backend: str) -> None:
        """Raise `Unavailable` unless the backend works here."""

    @staticmethod
    def backends() -> dict[str, bool]:
        """Each backend's name, and whether it is used without being asked for."""

    @staticmethod
    def owns(example: Example) -> bool:
        """Whether this is a model of this framework."""

    def verify(self) -> None:
        """Raise if the device no longer works."""

    def isolated(self) -> AbstractContextManager[None]:
        """Surrounds a cell, and undoes what it did to the framework's global settings."""

    def is_large(self, example: Example) -> bool:
        """Optional. Whether a user's model is worth shortcuts, which the next three provide."""
        return False

    def copier(self, first: Example, build_again: Callable[[], Example]) -> Copier | None:
        """Optional. A way to make instances that no case can tell from the factory's."""
        return None

    def sound_cuts(self, example: Example, build: Callable[[], Example]) -> set[Shortcut]:
        """Optional. The shortcuts that `cut` gives. `build` makes models to try it on."""
        return set()

    def cut(self, example: Example) -> Example:
        """Optional. The example with two samples of its batch."""
        return example

    def take_process(self) -> None:
        """Optional. Called in a worker that will serve only this target, before users' imports."""

    def limit_threads(self, most: int) -> None:
        """Optional. Called in a worker before each cell, with its share of the cores."""

    def findings(self) -> list[Finding]:
        """Optional. What the target itself saw go wrong, and went on from, in the latest cell."""
        return []

    def unjudged(self) -> str | None:
        """Optional. What the target refused in the latest cell, even if the model caught that."""
        return None

    def caveats(self) -> list[str]:
        """Optional. What ran in the latest cell without the target fully judging it."""
        return []

    def refusal(self, error: Exception) -> str | None:
        """The reason, if `error` is the framework declining by design. The cell is then `n/a`."""

    def seed(self, seed: int) -> None: ...

    def tensor(self, values: NDArray[Any]) -> Any:
        """A copy on the backend."""

    def numpy(self, tensor: Any) -> NDArray[Any]:
        """A copy on the host."""

    def peek(self, tensor: Any) -> NDArray[Any]:
        """Optional. As `numpy`, for reading at once, so it need not be a copy."""
        return self.numpy(tensor)

    def extent(self, tensor: Any) -> range | None:
        """Optional. The addresses that a tensor's elements lie within, if they are known."""
        return None

    def place(self, example: Example, host: bool = False) -> Example:
        """Move a model and its inputs to the backend, or to the host."""

    def wake(self, example: Example, seed: int) -> tuple[Example, list[str]]:
        """Optional. Give values to weights that start at zero and to a dummy input. Names them."""
        return example, []

    def input_ranges(self, model: Any) -> tuple[str, range]:
        """For making up an input: the model's floating-point type, and integers that it takes."""

    def locate(self, model: Any, path: str) -> Location | None:
        """The line that made the layer or tensor at `path`."""

    def addresses(self, model: Any) -> dict[str, Hashable]:
        """For each parameter and buffer, what identifies the memory that it is in."""

    def find_nan(self, example: Example, backward: bool) -> Blame:
        """Where NaN first appears in the forward pass, or the backward one."""

    def forward(self, example: Example, training: bool = False) -> dict[str, NDArray[Any]]:
        """Each tensor in the output, by its path there."""

    def backward(self, example: Example) -> None:
        """Run forward in training mode, and accumulate the gradients of a fixed, arbitrary loss."""

    def parameters(self, model: Any) -> dict[str, Any]:
        """Writable weights, under every name that they have, in time-step copies too."""

    def gradients(self, model: Any) -> dict[str, Any]:
        """Writable gradients of the weights that are trained, under the same names."""

    def zero_gradients(self, model: Any) -> None:
        """Optional."""
        for gradient in self.gradients(model).values():
            gradient.fill_(0)

    def update(self, model: Any, learning_rate: float) -> None:
        """One plain gradient step."""

    def state_dict(self, model: Any) -> dict[str, Any]: ...

    def load_state_dict(self, model: Any, state: dict[str, Any]) -> None: ...

    def clone(self, model: Any, share: Sharing = "nothing") -> Any: ...

    def flatten(self, models: Sequence[Any]) -> tuple[Any, Any]:
        """A vector that the weights then view, and their gradients as a vector. May refuse."""

    def cast(self, example: Example, dtype: str) -> Example:
        """Convert the model in place, and its floating-point inputs."""

    def reload(self, model: Any) -> Any:
        """Save the whole model and load it again."""
