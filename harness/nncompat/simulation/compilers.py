"""`torch.compile` and `torch.export`, which would take code out of the mode's sight."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from nncompat.frameworks.torch.trees import tensors_in
from nncompat.simulation import mode, session
from nncompat.simulation.marks import HOST, device_of
from nncompat.simulation.patching import Patches

_DYNAMO = "torch._dynamo"
_COMPILE_NOTE = "torch.compile was left out: its code ran eagerly."


def _compile(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    session.current().note(_COMPILE_NOTE)
    import_module(_DYNAMO)
    return original(*args, **kwargs, **({} if _can_force_eager() else {"disable": True}))


def _can_force_eager() -> bool:
    return hasattr(torch.compiler, "set_stance")


def _export(original: Callable[..., Any], module: Any, *args: Any, **kwargs: Any) -> Any:
    weights = module.parameters() if isinstance(module, torch.nn.Module) else ()
    tensors = tensors_in([*weights, *tree_leaves((args, kwargs))])
    if any(device_of(tensor) is not HOST for tensor in tensors):
        session.current().refuse("torch.export from a GPU")
    return original(module, *args, **kwargs)


def install(patches: Patches) -> None:
    patches.wrap(torch.export, "export", _export)
    patches.wrap(torch, "compile", _compile)


class _DynamoFinder:
    """Dynamo builds tables of PyTorch's functions as it is imported, and must get the real ones."""

    def __init__(self, patches: Patches, loaded: Callable[[], None]) -> None:
        self.patches, self.loaded = patches, loaded

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == _DYNAMO else None
        if spec:
            execute = spec.loader.exec_module

            def execute_unpatched(module: Any) -> None:
                with self.patches.lifted(), mode.looking_away():
                    execute(module)
                self.loaded()

            spec.loader.exec_module = execute_unpatched
        return spec  # type: ignore[no-any-return]


@contextmanager
def running_eagerly(patches: Patches) -> Iterator[None]:
    """Without importing Dynamo, which takes a second, unless the program does."""
    with ExitStack() as stack:

        def force_eager() -> None:
            if _can_force_eager():
                stack.enter_context(sys.modules[_DYNAMO].set_stance("force_eager"))

        if _DYNAMO in sys.modules:
            force_eager()
        else:
            sys.meta_path.insert(0, finder := _DynamoFinder(patches, force_eager))
            stack.callback(sys.meta_path.remove, finder)
        yield
