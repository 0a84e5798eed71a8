"""Choosing the calls to keep, and noting which call made each tensor."""

import json
import os
import threading
import weakref
from typing import Any

import torch
from torch import nn

from . import overlaps, precision
from .catching import Catching, description
from .exercise import flatten
from .sites import Site, Table
from .snapshot import Snapshot, numpy_types
from .store import Store, Unrecordable

LOOKS = 24  # Runs of a line that are looked at, after the last one that brought something new.
_SIGNATURES = 128  # Kinds of call that one site may keep: a loop over layers makes many.
# Calls kept of each kind, by the most elements that they take. A first input is often all zeros.
_REPEATS = ((256, 4), (1 << 14, 2))
_FAILURES = 8  # Calls of one site that may raise without taking the place of one that works.


class Journal:
    def __init__(self, table: Table, store: Store) -> None:
        self.table, self.store = table, store
        self.catching = Catching(table)
        self.calls: list[Any] = []
        self.skipped: dict[tuple[int, int, str], str] = {}
        self.on_result: Any = None  # Told of each kept call, its inputs and its results.
        self._origins: dict[int, tuple[Any, Any, str]] = {}
        self._lock, self._process = threading.RLock(), os.getpid()
        self.open = True

    @property
    def active(self) -> bool:
        """Not in a fork, such as a data loader's worker, nor while a graph is being made."""
        return self.open and os.getpid() == self._process and not _is_making_graph()

    def run(self, site: Site, name: str, function: Any, args: Any, kwargs: Any, owner: Any) -> Any:
        """Call `function`, which is the operation `name` or its method on `owner`."""
        if self.table.is_idle(site) or not self.active:
            return function(*args, **kwargs)
        given, kept_before = args if owner is None else (owner, *args), site.kept.copy()
        call, inputs = self.look(site, name, given, kwargs)
        try:
            result = function(*args, **kwargs)
        except Exception as error:  # The script expects it to fail, or is about to end.
            if inputs is not None:
                call["dropped"] = True
                site.failures += 1
                if site.failures <= _FAILURES:
                    site.kept = kept_before
            self._keep_error(site, name, given, kwargs, error)
            raise
        if call is not None and call.get("dropped"):
            self.skip(site, name, "it raised too often before it worked")
        if call is not None:
            results = {path: v for path, v in flatten(result).items() if torch.is_tensor(v)}
            for path, tensor in results.items():
                self._note(site, tensor, call, path)
            self.on_result(call, inputs or [], list(results.values()))
        return result

    def _keep_error(self, site: Site, name: str, args: Any, kwargs: Any, error: Exception) -> None:
        """As a kind of its own, since the values that raise may come after many that do not."""
        try:
            raised = description(error)
        except Exception as reason:
            self.skip(site, name, str(reason)[:200])
            return
        call, _ = self.look(site, name, args, kwargs, raised=raised["type"])
        if call is not None:
            self.catching.follow(error, call.setdefault("raised", raised))

    def look(
        self, site: Site, name: str, args: Any, kwargs: Any, cleared: Any = (), raised: str = ""
    ) -> Any:
        """The call as it is kept, and its tensors; or an earlier call of its kind, and None."""
        with self._lock:
            try:
                traits = self._traits((args, kwargs), 0)
                modes = torch.is_grad_enabled(), *precision.autocast_state().items()
                signature = name, traits, modes, len(cleared), raised
                last, count, most = site.kept.get(signature, (None, 0, 1))
                if count >= most:
                    return last, None
                if not count and len(site.kept) >= _SIGNATURES:
                    raise Unrecordable(f"only its first {_SIGNATURES} kinds of call are kept")
                site.kept[signature] = last, most, most  # A failure is not tried again.
                call, inputs = self._keep(site, name, args, kwargs, cleared)
                size = sum(each.numel() for each in inputs) if inputs else 1 << 14
                most = next((times for limit, times in _REPEATS if size <= limit), 1)
                site.kept[signature] = call, count + 1, most
                self.table.looks[site.guard] = LOOKS
            except Exception as error:  # Nothing that the script passes may stop the script.
                self.skip(site, name, str(error)[:200])
                return None, None
        return call, inputs

    def skip(self, site: Site, name: str, reason: str) -> None:
        self.skipped.setdefault((site.file, site.line, name), reason)

    def _keep(self, site: Site, name: str, args: Any, kwargs: Any, cleared: Any) -> Any:
        self.store.charge(0, share=0.85)  # The rest is for the results.
        of_weights = name.startswith(("torch.optim.", "torch.nn.utils.clip_"))
        snapshot = Snapshot(self.store, gradients=of_weights)
        snapshot.thin = of_weights and not _has_sparse_gradient(args)
        items = [snapshot.value(each, f"argument {i}") for i, each in enumerate(args)]
        overlaps.note(name, snapshot.tensors, snapshot.originals)
        call = {
            "operation": name,
            "file": site.file,
            "line": site.line,
            "args": {"is": "sequence", "kind": "tuple", "items": items},
            "kwargs": snapshot.value(kwargs, ""),
            "tensors": snapshot.tensors,
        }
        for index, tensor in enumerate(snapshot.originals):
            origin = self.origin(tensor)
            if origin and not snapshot.thin:
                snapshot.tensors[index]["origin"] = [origin[0]["id"], origin[1]]
        settings = {
            "no_grad": not torch.is_grad_enabled(),
            "autocast": precision.autocast_state(),
            "default_dtype": str(torch.get_default_dtype())[6:].replace("float32", ""),
            "cleared": [i for i, each in enumerate(snapshot.originals) if id(each) in cleared],
        }
        call.update({key: value for key, value in settings.items() if value}, id=len(self.calls))
        if site.wanted is not None:
            call["wanted"] = list(site.wanted)
        self.store.charge(len(json.dumps(call)))
        self.calls.append(call)
        return call, snapshot.originals

    def _traits(self, value: Any, depth: int) -> Any:
        """What makes a call one of another kind: not its values or sizes, but types and options."""
        if isinstance(value, torch.Tensor):
            origin = None if value.dtype.is_floating_point else self.origin(value)
            source = origin and (origin[0]["file"], origin[0]["line"])
            return value.dtype, value.dim(), value.requires_grad, value.is_cuda, source
        if isinstance(value, numpy_types()):
            return value.dtype.kind, value.dtype.itemsize, value.ndim
        if isinstance(value, (list, tuple)) and depth < 4:
            return tuple(self._traits(item, depth + 1) for item in value[:8])
        if isinstance(value, dict) and depth < 4:
            return tuple(value), self._traits(list(value.values()), depth)
        if isinstance(value, nn.Module):
            return type(value), value.training, value.extra_repr()
        if isinstance(value, torch.optim.Optimizer):
            return id(value), bool(value.state)
        return value if isinstance(value, (bool, str, torch.dtype)) else type(value)

    def origin(self, tensor: Any) -> Any:
        """The call that made it, and its path in that call's result."""
        entry = self._origins.get(id(tensor))
        return entry[1:] if entry and entry[0]() is tensor else None

    def _note(self, site: Site, tensor: Any, call: Any, path: str) -> None:
        if tensor.dtype == torch.uint8:
            self.table.note_mask(site)
        key, origins = id(tensor), self._origins
        origins[key] = weakref.ref(tensor, lambda _: origins.pop(key, None)), call, path

    def pass_on(self, site: Site, source: Any, result: Any) -> None:
        """`result` is `source` in another guise, as `source.data` or `Variable(source)` is."""
        origin = self.origin(source)
        if origin and torch.is_tensor(result) and result.dtype == source.dtype:
            self._note(site, result, *origin)


def _is_making_graph() -> bool:
    """Reading a tensor would end up in TorchScript's trace, and would spoil a CUDA graph."""
    is_capturing = getattr(torch.cuda, "is_current_stream_capturing", bool)
    return bool(torch._C._get_tracing_state() or (torch.cuda._initialized and is_capturing()))


def _has_sparse_gradient(args: Any) -> bool:
    groups = getattr(args[0], "param_groups", None) if args else None
    weights = [weight for group in groups for weight in group["params"]] if groups else args[:1]
    weights = weights[0] if weights and isinstance(weights[0], (list, tuple)) else weights
    gradients = (getattr(weight, "grad", None) for weight in weights)
    return any(gradient is not None and gradient.is_sparse for gradient in gradients)
