"""The adapter for the reference framework."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncompat import reference
from nncompat.errors import Refused, Unavailable
from nncompat.frameworks import Example, Framework, Sharing
from nncompat.locations import Blame
from nncompat.reference import Tensor, Value, nn
from nncompat.reference.backends import probe, registered_backends
from nncompat.reference.nn.component import leaves


class ReferenceFramework(Framework):
    package = "nncompat.reference"

    def __init__(self, backend: str) -> None:
        try:
            self.backend = reference.get_backend(backend)
        except reference.BackendUnavailable as error:
            raise Unavailable(error.reason, error.remedy) from error
        self.device = self.backend.device
        self.versions = {"numpy": np.__version__, **self.backend.versions}

    @staticmethod
    def backends() -> dict[str, bool]:
        return dict.fromkeys(registered_backends(), True)

    @staticmethod
    def owns(example: Example) -> bool:
        return isinstance(example.model, nn.Module)

    def verify(self) -> None:
        probe(self.backend)

    def isolated(self) -> AbstractContextManager[None]:
        return nullcontext()

    def refusal(self, error: BaseException | None) -> str | None:
        if isinstance(error, reference.UnsupportedType):
            return str(error)
        return self.refusal(error.__cause__) if error else None

    def seed(self, seed: int) -> None:
        reference.manual_seed(seed)

    def tensor(self, values: NDArray[Any]) -> Tensor:
        return Tensor.upload(values, self.backend)

    def numpy(self, tensor: Tensor) -> NDArray[Any]:
        return tensor.numpy()

    def place(self, example: Example, host: bool = False) -> Example:
        if example.kwargs:
            raise TypeError("a reference model takes no keyword arguments")
        backend = "numpy" if host else self.backend
        args = example.args and tuple(reference.tensor(arg, backend) for arg in example.args)
        return Example(example.model.to(backend), args)

    def input_ranges(self, model: nn.Module) -> tuple[str, range]:
        floats = (t.dtype.name for t in model.all_tensors() if t.dtype.kind == "f")
        tables = [m for _, m in model.named_modules() if isinstance(m, nn.LookupTable)]
        last = min((table.last_index for table in tables), default=2)
        return next(floats, "float64"), range(1, last + 1)

    def locate(self, model: nn.Module, path: str) -> None:
        return None

    def addresses(self, model: nn.Module) -> dict[str, Hashable]:
        return {name: tensor.storage for name, tensor in model.state_dict().items()}

    def find_nan(self, example: Example, backward: bool) -> Blame:
        layers = [
            (path, m) for path, m in example.model.named_modules() if not m.named_modules()[1:]
        ]
        for path, layer in layers[::-1] if backward else layers:
            values = [layer.grad_input, layer.parameters()[1]] if backward else [layer.output]
            tensors = (t for _, t in leaves("", values) if t is not None)
            if any(np.isnan(tensor.numpy()).any() for tensor in tensors):
                return {"module": path}
        return {}

    @staticmethod
    def input(example: Example) -> Value:
        """A module takes one value, so several arguments are a Lua table."""
        args, _ = example.inputs()
        return args[0] if len(args) == 1 else list(args)

    def _run(self, example: Example, training: bool) -> Value:
        x, model = self.input(example), example.model.training(training)
        model.forget()
        return model.forward(x)

    def forward(self, example: Example, training: bool = False) -> dict[str, NDArray[Any]]:
        return {name: t.numpy() for name, t in leaves("output", self._run(example, training))}

    def backward(self, example: Example) -> None:
        generator = np.random.default_rng(0)

        def direction(output: Tensor) -> Tensor:
            return Tensor.upload(
                generator.normal(size=output.shape).astype(output.dtype), output.backend
            )

        grad_output = reference.map_tensors(direction, self._run(example, training=True))
        example.model.backward(self.input(example), grad_output)

    def parameters(self, model: nn.Module) -> dict[str, Any]:
        return model.named_parameters(step_copies=True)

    def gradients(self, model: nn.Module) -> dict[str, Any]:
        return {name: weight.grad for name, weight in self.parameters(model).items()}

    def update(self, model: nn.Module, learning_rate: float) -> None:
        model.update_parameters(learning_rate)

    def state_dict(self, model: nn.Module) -> dict[str, Any]:
        return model.state_dict()

    def load_state_dict(self, model: nn.Module, state: dict[str, Any]) -> None:
        model.load_state_dict(state)

    def clone(self, model: nn.Module, share: Sharing = "nothing") -> nn.Module:
        names = {name.rpartition(".")[2] for name in model.named_parameters()}
        grads = {f"grad_{name}" for name in names}
        shared = {"nothing": set(), "weights": names, "weights and gradients": names | grads}
        return model.clone(*shared[share])

    def flatten(self, models: Sequence[nn.Module]) -> tuple[Tensor, Tensor]:
        try:
            return (models[0] if len(models) == 1 else nn.Container(*models)).get_parameters()
        except reference.SharingError as error:
            raise Refused(str(error)) from error

    def cast(self, example: Example, dtype: str) -> Example:
        def convert(tensor: Tensor) -> Tensor:
            return tensor.to(dtype=dtype) if tensor.dtype.kind == "f" else tensor

        args = example.args and tuple(reference.map_tensors(convert, example.args))
        return Example(example.model.to(dtype=dtype), args)

    def reload(self, model: nn.Module) -> Any:
        with TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model.safetensors"))
            return reference.load(path, self.backend)
