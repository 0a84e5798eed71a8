"""Recording whole models: their weights, an input, and what each layer then does."""

import contextlib
import io
from typing import Any

import torch
from torch import nn

from . import passes, precision, tensors
from .expectations import kept
from .journal import Journal
from .objects import layer_class
from .rebuild import Bench
from .sites import Site
from .snapshot import Snapshot
from .store import Store, Unrecordable

_MOST = 4  # Models of one script.
_EVENTS = 20000  # Tensors of one pass.


def _contents(buffer: Any) -> bytes:
    return tensors.to_bytes(tensors.sample(buffer, tensors.WHOLE_RESULT))


class _Keeping(passes.Pass):
    def __init__(self, model: Any, mode: str, store: Store) -> None:
        super().__init__(model, mode)
        self._store = store
        self.events: list[Any] = []
        self.buffers: dict[str, Any] = {}  # Those of its state dict, as they are before the run.

    def keep(self, tensor: Any, whole: bool) -> Any:
        fits = self._store.has_room(tensor.numel() * tensor.element_size(), 0.75)
        most = max(1, tensor.numel()) if whole and fits else tensors.SAMPLE
        return kept(tensor, self._store, self.first_random is None, most)

    def has_changed(self, name: str, buffer: Any) -> bool:
        return name in self.buffers and _contents(buffer) != self.buffers[name]

    def see(self, layer: str, run: int, side: str, value: Any) -> None:
        if side == passes.BUFFER:  # A table that never changes may be large.
            value = {k: v for k, v in value.items() if self.has_changed(k, v)}
        for path, tensor in passes.tensors_in(value, side).items():
            if len(self.events) < _EVENTS or not layer:
                self._store.charge(200)
                node = self.keep(tensor, whole=True)
                self.events.append({"layer": layer, "run": run, "path": path, "value": node})


class Models:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._store = journal, journal.store
        self._found: list[tuple[Any, Any, Any]] = []
        self._seen: dict[int, Any] = {}
        self._forms: set[Any] = set()
        self.watches = True  # Whether the script's outermost modules are taken for its models.

    @contextlib.contextmanager
    def watching(self, site: Site, module: Any, args: Any, kwargs: Any) -> Any:
        if self.watches and id(module) not in self._seen and len(self._found) < _MOST:
            self._seen.update({id(each): each for each in module.modules()})
            model = module
            while type(model).__name__.endswith(("DataParallel", "OptimizedModule")):
                model = next(model.children())
            form = type(model), tuple(weight.shape for weight in model.parameters())
            if layer_class(model) is None and form[1] and form not in self._forms:
                self._forms.add(form)
                self.add(type(model).__name__, model, args, kwargs)
        yield

    def add(self, name: str, model: Any, args: Any, kwargs: Any) -> None:
        """Keep it as it is now. It is run at the end, where that cannot disturb the script."""
        entry: dict[str, Any] = {"name": name}
        layers = list(model.modules()) if isinstance(model, nn.Module) else []
        self._found.append((entry, model, [(layer, dict(vars(layer))) for layer in layers]))
        try:
            inputs, weights = Snapshot(self._store, whole=True), Snapshot(self._store, whole=True)
            state = model.state_dict() if layers else {}
            held = {path: getattr(*place) for path, place in passes.attributes(model).items()}
            if precision.autocast_state():
                types = {
                    tensors.dtype_name(each) for each in state.values() if torch.is_tensor(each)
                }
                inputs.widens = types.isdisjoint(precision.HALVES)  # It will run without autocast.
            entry.update(
                args=inputs.value(tuple(args), "args"),
                kwargs=inputs.value(kwargs, "kwargs"),
                tensors=inputs.tensors,
                state={k: weights.tensor(v, k) for k, v in state.items() if torch.is_tensor(v)},
                attributes={path: weights.tensor(value, path) for path, value in held.items()},
                weights=weights.tensors,
                settings=passes.settings(model),
            )
        except Exception as error:
            entry["problem"] = str(error)[:300]

    def finish(self) -> "list[Any]":
        for entry, model, fields in self._found:
            if "problem" not in entry:
                given = entry["tensors"]
                # The gradients of its inputs are compared too, unless it refuses to have any.
                for nodes in ([dict(n, requires_grad=True, computed=True) for n in given], given):
                    entry["tensors"] = nodes
                    entry["passes"] = [self._run(entry, model, fields, m) for m in passes.MODES]
                    if "problem" not in entry["passes"][0]:
                        break
        return [entry for entry, _, _ in self._found]

    def _run(self, entry: Any, model: Any, fields: Any, mode: str) -> Any:
        bench, run = Bench(self._store.read), _Keeping(model, mode, self._store)
        try:
            for layer, saved in fields:
                vars(layer).clear()
                vars(layer).update(saved)
            state = model.state_dict() if fields else {}
            for name, index in entry["state"].items():
                state[name].copy_(bench.load(entry["weights"][index]))
            if fields:
                run.buffers = {
                    k: _contents(v)
                    for k, v in model.named_buffers()
                    if k in entry["state"] and not v.is_sparse
                }
            with contextlib.redirect_stdout(io.StringIO()):  # These runs are not the script's.
                found = run.run(entry, bench)
            gradients = {name: run.keep(each, whole=False) for name, each in found.items()}
        except Exception as error:
            kind = "" if isinstance(error, Unrecordable) else f"{type(error).__name__}: "
            return {"mode": mode, "problem": f"{kind}{str(error)[:300]}"}
        return {
            "mode": mode,
            "allows_autocast": run.allows_autocast,
            "imaginary": run.imaginary,
            "events": run.events,
            "runs": dict(run.runs),
            "first_random": run.first_random,
            "sampled": sorted(run.draws.sampled),
            "dropout": sorted(run.draws.rates),
            "gradients": gradients,
        }
