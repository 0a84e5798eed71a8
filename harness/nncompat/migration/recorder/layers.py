"""Recording the layers that PyTorch itself calls: a module's own, or those of a container."""

import contextlib
import functools
import re
import threading
from typing import Any

import torch
from torch import nn

from .draws import patch
from .journal import Journal
from .loading import Loader
from .objects import NAMES, layer_class
from .sites import Site

# These only call other modules, or have no `forward` of their own.
_CONTAINERS = re.compile(r"Sequential|\w*DataParallel|AveragedModel|Module\w*\.|_forward_unimpl")


class Layers:
    def __init__(self, journal: Journal, loader: Loader) -> None:
        self._journal, self._loader = journal, loader
        self._patching = threading.RLock()

    @contextlib.contextmanager
    def watching(self, site: Site, module: Any) -> Any:
        """For one call of `module`. It is `forward` that is recorded, so hooks stay outside."""
        layers = self._find(site, module)
        with contextlib.ExitStack() as stack:
            if layers and self._patching.acquire(blocking=False):
                stack.callback(self._patching.release)
                for kind, forward in {kind: kind.forward for kind in layers.values()}.items():
                    patch(stack, kind, "forward", self._recording(site, kind, forward, layers))
            elif layers:
                self._journal.skip(site, type(module).__name__, "another thread was being recorded")
            yield

    def _find(self, site: Site, module: Any) -> "dict[int, Any]":
        layers, pending = {}, [module]
        while pending:
            each = pending.pop()
            kind = layer_class(each)
            if kind is not None and kind is not nn.ModuleDict:
                layers[id(each)] = kind
            elif isinstance(each, torch.jit.ScriptModule):
                self._journal.skip(site, type(each).__name__, "TorchScript runs it")
            elif str(getattr(type(each).forward, "__module__", "")).startswith("torch."):
                pending += each.children()
                if not _CONTAINERS.match(type(each).forward.__qualname__):
                    reason = "it is not among the layers that replay may call"
                    inside = ". Those inside it were" if each._modules else ""
                    self._journal.skip(site, type(each).__name__, reason + inside)
            else:
                self._loader.follow(type(each).forward)
        return layers

    def _recording(self, site: Site, kind: Any, forward: Any, layers: Any) -> Any:
        @functools.wraps(forward)
        def recording(layer: Any, *args: Any, **kwargs: Any) -> Any:
            bound, name = functools.partial(forward, layer), f"{NAMES[id(kind)]}.forward"
            if layers.get(id(layer)) is not kind:
                return bound(*args, **kwargs)
            return self._journal.run(site, name, bound, args, kwargs, layer)

        return recording
