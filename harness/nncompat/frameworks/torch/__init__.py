"""The adapter for PyTorch 2.0 and later. PyTorch itself is imported on first use."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from nncompat.errors import Unavailable, describe
from nncompat.frameworks import Copier, Example, Framework, Sharing
from nncompat.frameworks.torch import refusals
from nncompat.lazy import lazy_import
from nncompat.simulation import limits, session

if TYPE_CHECKING:
    import torch
    from numpy.typing import NDArray

    from nncompat.catalog import Shortcut
    from nncompat.frameworks.torch import (
        blame,
        calling,
        cutting,
        origins,
        placing,
        precision,
        structure,
        templates,
        trees,
        waking,
    )
    from nncompat.locations import Blame, Location
    from nncompat.results import Finding
else:
    torch = lazy_import("torch")
    blame = lazy_import(f"{__name__}.blame")
    calling = lazy_import(f"{__name__}.calling")
    cutting = lazy_import(f"{__name__}.cutting")
    origins = lazy_import(f"{__name__}.origins")
    placing = lazy_import(f"{__name__}.placing")
    precision = lazy_import(f"{__name__}.precision")
    structure = lazy_import(f"{__name__}.structure")
    templates = lazy_import(f"{__name__}.templates")
    trees = lazy_import(f"{__name__}.trees")
    waking = lazy_import(f"{__name__}.waking")

_COMPILERS = ("compile", "export")
_SIMULATED = "cuda-sim"
_LARGE = 1 << 20  # Bytes. Below this, shortcuts save less than it takes to prove them sound.


class TorchFramework(Framework):
    package = "torch"

    def __init__(self, backend: str) -> None:
        session.require_pytorch("2.1" if backend == "export" else "2.0")
        self.backend = backend
        self.where = torch.device("cuda" if backend in ("cuda", _SIMULATED) else "cpu")
        self._simulation, self._for_good = session.Simulation(), ExitStack()
        self.versions = {"torch": str(torch.__version__), "numpy": sys.modules["numpy"].__version__}
        self._threads = self._own_threads = torch.get_num_threads()
        self.device = "CPU"
        if backend == _SIMULATED:
            with session.simulate_cuda():  # It rests on private parts, which a release may change.
                torch.ones(1, device="cuda", requires_grad=True).sum().backward()
            self.device = "CUDA, simulated on the CPU"
        if backend == "cuda":
            if not torch.cuda.is_available():
                reason = "no GPU is visible" if torch.version.cuda else "PyTorch is a CPU build"
                raise Unavailable(reason, "Use a CUDA build of PyTorch, on an NVIDIA GPU.")
            self.device = torch.cuda.get_device_name()
            self.versions["cuda"] = str(torch.version.cuda)
        self.verify()
        if backend == "compile":
            try:
                torch.compile(lambda x: x.sin() + 1)(torch.ones(2))
            except Exception as error:
                reason = f"torch.compile fails on one line: {describe(error, 200)}"
                raise Unavailable(reason, "Install a C++ compiler.") from error

    @staticmethod
    def backends() -> dict[str, bool]:
        return {"cpu": True, "cuda": True, _SIMULATED: True, **dict.fromkeys(_COMPILERS, False)}

    @staticmethod
    def owns(example: Example) -> bool:
        if "torch" not in sys.modules:
            return False
        model = example.model
        return isinstance(model, torch.nn.Module) or (
            callable(model) and not hasattr(model, "forward")
        )

    def verify(self) -> None:
        (torch.ones(1, device="cuda" if self.backend == "cuda" else "cpu") + 1).item()

    def is_large(self, example: Example) -> bool:
        return structure.size_in_bytes(example) >= _LARGE

    def copier(self, first: Example, build_again: Callable[[], Example]) -> Copier | None:
        return templates.copier(first, build_again)

    def sound_cuts(self, example: Example, build: Callable[[], Example]) -> set[Shortcut]:
        return cutting.sound_cuts(example, build)

    def cut(self, example: Example) -> Example:
        return cutting.cut(example)

    def take_process(self) -> None:
        if self.backend == _SIMULATED and not session.active:
            self._for_good.enter_context(session.simulate_cuda())

    def limit_threads(self, most: int) -> None:
        if (current := torch.get_num_threads()) != self._threads:
            self._own_threads = current  # PyTorch's default, or what the user's code has set.
        self._threads = min(most, self._own_threads)
        if self._threads != current:
            torch.set_num_threads(self._threads)

    def findings(self) -> list[Finding]:
        return self._simulation.findings

    def unjudged(self) -> str | None:
        return next(iter(self._simulation.not_simulated), None)

    def caveats(self) -> list[str]:
        return self._simulation.notes

    @contextmanager
    def isolated(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.backend == _SIMULATED:
                self._simulation = session.Simulation(keep_going=True)
                # The caller's other tests share what is imported here.
                stack.enter_context(session.simulating(self._simulation, imports_see_it=False))
            if self.backend == "cuda":
                stack.enter_context(precision.without_tf32())
            gpus = [torch.cuda.current_device()] if self.where.type == "cuda" else []
            stack.enter_context(torch.random.fork_rng(gpus))
            stack.enter_context(torch.enable_grad())
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            # A compiler would trace into the patches that record origins.
            stack.enter_context(
                nullcontext() if self.backend in _COMPILERS else origins.recording()
            )
            yield

    def refusal(self, error: Exception) -> str | None:
        is_simulated = self.backend == _SIMULATED
        return (limits.beyond_simulation(error) if is_simulated else None) or refusals.reason(error)

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` takes 100 times as long.
        if self.where.type == "cuda":
            torch.cuda.manual_seed(seed)

    def tensor(self, values: NDArray[Any]) -> torch.Tensor:
        return torch.tensor(values, device=self.where)

    def numpy(self, tensor: torch.Tensor) -> NDArray[Any]:
        return trees.to_numpy(tensor)

    def peek(self, tensor: torch.Tensor) -> NDArray[Any]:
        return trees.to_numpy(tensor, copy=False)

    def extent(self, tensor: torch.Tensor) -> range | None:
        return structure.extent(tensor)

    def place(self, example: Example, host: bool = False) -> Example:
        example = example.on(calling.as_module(example.model))
        calling.materialise(example)
        return placing.move(example, "cpu" if host else self.where)

    def wake(self, example: Example, seed: int) -> tuple[Example, list[str]]:
        return waking.wake(example, seed)

    def input_ranges(self, model: Any) -> tuple[str, range]:
        module = calling.as_module(model)
        tables = (m for m in module.modules() if isinstance(m, torch.nn.Embedding))
        dtype = str(structure.float_type(module)).removeprefix("torch.")
        words = next((table.num_embeddings for table in tables), 2)
        return "float32" if dtype == "bfloat16" else dtype, range(words)

    def locate(self, model: torch.nn.Module, path: str) -> Location | None:
        return origins.locate(model, path)

    def addresses(self, model: Any) -> dict[str, Hashable]:
        return structure.addresses(calling.as_module(model))

    def find_nan(self, example: Example, backward: bool) -> Blame:
        return blame.first_nan_gradient(example) if backward else blame.first_nan(example)

    def forward(self, example: Example, training: bool = False) -> dict[str, NDArray[Any]]:
        with blame.explaining(example, training):
            return trees.arrays(calling.call(example, training))

    def backward(self, example: Example) -> None:
        with blame.explaining(example, training=True):
            calling.backward(example, calling.call(example, training=True))

    def parameters(self, model: torch.nn.Module) -> dict[str, Any]:
        return structure.writable(model, lambda weight: weight.detach())

    def gradients(self, model: torch.nn.Module) -> dict[str, Any]:
        return structure.writable(model, structure.dense_gradient)

    def zero_gradients(self, model: torch.nn.Module) -> None:
        structure.require_materialised(model)
        for weight in model.parameters():
            weight.grad = None

    def update(self, model: torch.nn.Module, learning_rate: float) -> None:
        with torch.no_grad():
            for name, weight in model.named_parameters():
                if weight.grad is not None:
                    with blame.on_error(name):
                        weight.add_(weight.grad, alpha=-learning_rate)

    def state_dict(self, model: torch.nn.Module) -> dict[str, Any]:
        structure.require_materialised(model)
        return {key: value for key, value in model.state_dict().items() if torch.is_tensor(value)}

    def load_state_dict(self, model: torch.nn.Module, state: dict[str, Any]) -> None:
        model.load_state_dict(state)

    def clone(self, model: Any, share: Sharing = "nothing") -> Any:
        return structure.clone(calling.as_module(model), share)

    def flatten(self, models: Sequence[torch.nn.Module]) -> tuple[Any, Any]:
        return structure.flatten(models)

    def cast(self, example: Example, dtype: str) -> Example:
        return structure.cast(example, getattr(torch, dtype))

    def reload(self, model: torch.nn.Module) -> Any:
        return structure.reload(model)
