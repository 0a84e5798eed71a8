"""Building and running a MODEL, in place of a script."""

import functools
import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

from . import passes, tensors
from .models import Models


class BadModel(Exception):
    """The MODEL, or the module, names nothing that can be recorded."""


def _by_name(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise BadModel(f"there is no module named {name}") from None
        raise


def _import(name: str) -> Any:
    sys.path.insert(0, str(Path.cwd()))
    if not name.endswith(".py"):
        return _by_name(name)
    path = Path(name).resolve()
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    spec: Any = importlib.util.spec_from_file_location(".".join(parts), str(path))
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module


def main_module(name: str) -> Any:
    """The spec of what `python -m name` runs. Its packages are imported."""
    package = name.rpartition(".")[0]
    has_home = not package or hasattr(_by_name(package), "__path__")
    spec = importlib.util.find_spec(name) if has_home else None
    if spec and spec.submodule_search_locations is not None:
        return main_module(f"{name}.__main__")
    if not (spec and spec.has_location):
        raise BadModel(f"there is no module named {name}")
    return spec


def _factories(job: Any) -> "dict[str, Any]":
    module = _import(job["module"])
    try:
        found = functools.reduce(getattr, job["attribute"].split("."), module)
    except AttributeError:
        raise BadModel(f"{job['module']} has no {job['attribute']}") from None
    if not isinstance(found, dict):
        return {job["attribute"]: found}
    entries = {str(key): value for key, value in found.items() if job["key"] in (None, str(key))}
    if not entries:
        raise BadModel(f"{job['attribute']} has no entry {job['key'] or ''}")
    return entries


def _example(name: str, factory: Any, inputs: Any) -> "tuple[Any, Any, Any]":
    if not callable(factory) or isinstance(factory, nn.Module):
        raise BadModel(f"{name} is a {type(factory).__name__}, not a function or a class")
    made = factory()
    if callable(made):
        if not inputs:
            raise BadModel(f"{name} needs an input: give one with --input, such as --input 2x3")
        flat = [
            tensors.from_bytes(Path(each["path"]).read_bytes(), each["dtype"]) for each in inputs
        ]
        return made, tuple(flat[i].view(each["shape"]) for i, each in enumerate(inputs)), {}
    if not (isinstance(made, (tuple, list)) and len(made) in (2, 3) and callable(made[0])):
        raise BadModel(f"{name} must return the model, (model, args) or (model, args, kwargs)")
    if not isinstance(made[1], (tuple, list)):
        raise BadModel(f"the args that {name} returns must be a tuple, as in (model, (x,))")
    args = (made[1],) if hasattr(made[1], "_fields") else made[1]
    return made[0], args, dict(made[2]) if len(made) == 3 else {}


def record(job: Any, models: Models, calling: Any) -> None:
    """`calling(model, factory)` gives the model as rewritten code would call it."""
    models.watches = False
    for name, factory in _factories(job).items():
        model, args, kwargs = _example(name, factory, job["inputs"])
        if isinstance(getattr(model, "__self__", None), nn.Module):
            raise BadModel(f"{name} returns a method; return a module whose forward calls it")
        models.add(name, model, args, kwargs)
        for mode in passes.MODES:
            if isinstance(model, nn.Module):
                model.train(mode == "training")
            try:
                with torch.enable_grad():
                    calling(model, factory)(*args, **kwargs)
            except ValueError:  # Batch normalisation cannot train on one sample.
                if mode != "training":
                    raise
