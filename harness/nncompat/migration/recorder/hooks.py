"""What rewritten code calls, while one of its lines is looked at."""

import builtins
import functools
import types
from typing import Any

import torch
from torch import nn

from . import operations
from .arguments import holds_objects, is_numerical, is_plain, listed
from .exercise import flatten
from .journal import LOOKS, Journal
from .layers import Layers
from .loading import Loader
from .loops import Turns
from .models import Models
from .objects import NAMES, layer_class
from .operands import Holder, Operand
from .sites import Site
from .snapshot import numpy_types
from .syntax import PREFIX
from .training import Training

# They compute nothing, so it is no gap that they are not replayed.
_PLUMBING = frozenset(
    """Buffer Parameter Variable Size TensorDataset apply backward checkpoint cpu cuda data_ptr dim
    element_size from_pretrained get_device is_pinned is_tensor mark_dirty mark_non_differentiable
    ndimension pin_memory record_stream register_buffer register_hook register_parameter retain_grad
    save save_for_backward scale share_memory_ size storage stride _indices _nnz _values __init__
    __setattr__""".split()  # noqa: SIM905
)
_ROUTINES = (types.FunctionType, types.BuiltinFunctionType, types.MethodType)


class Hooks:
    def __init__(
        self, journal: Journal, loader: Loader, training: Training, models: Models
    ) -> None:
        self._journal, self._loader = journal, loader
        self._training, self._models = training, models
        self._sites, self.looks = journal.table.sites, journal.table.looks
        self._layers = Layers(journal, loader)
        self.entered: set[int] = set()
        self._switches: set[Site] = set()
        self._schedulers: dict[int, Any] = {}

    def install(self) -> None:
        for name in ("looks", "enter", "callee", "operand", "holder", "truth", "attribute"):
            setattr(builtins, f"{PREFIX}{name}__", getattr(self, name))
        setattr(builtins, f"{PREFIX}clause__", self._journal.catching.clause)
        turns = Turns(self.looks)
        for name in ("looked_at", "remaining"):
            setattr(builtins, f"{PREFIX}{name}__", getattr(turns, name))

    def enter(self, guard: int) -> bool:
        self._journal.table.spend_look(guard)
        if self._journal.active:
            self.entered.add(guard)
            return True
        return False

    def operand(self, site: int, value: Any) -> Operand:
        return Operand(functools.partial(self._operate, site), value)

    def holder(self, site: int, value: Any) -> Holder:
        return Holder(functools.partial(self._operate, site), value)

    def truth(self, site: int, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return self._journal.run(self._sites[site], "builtins.bool", bool, (value,), {}, None)

    def attribute(self, number: int, owner: Any, name: str) -> Any:
        value, site = getattr(owner, name), self._sites[number]
        if name != "grad":
            self._journal.pass_on(site, owner, value)
        elif not self._journal.table.files[site.file].get("tests_gradients"):
            cleared = self._training.cleared([owner])
            if cleared:
                self._journal.look(site, operations.CLEARED_GRADIENT, (owner,), {}, cleared)
        return value

    def _operate(self, site: int, name: str, function: Any, args: Any) -> Any:
        numeric = (torch.Tensor, *numpy_types())
        is_indexing = name.endswith("item")
        has_numbers = any(isinstance(each, numeric) for each in args[: 1 if is_indexing else 2])
        if has_numbers and not isinstance(args[0], (str, bytes)) and not holds_objects(args):
            return self._journal.run(self._sites[site], name, function, args, {}, None)
        return function(*args)

    def callee(self, number: int, function: Any) -> Any:
        """What to call in place of `function`: itself, unless there is something to record."""
        site, name = self._sites[number], NAMES.get(id(function))
        if self._journal.table.is_idle(site):
            return function
        if name:
            return functools.partial(self._call, site, name, function, None)
        if isinstance(function, nn.Module):
            return functools.partial(self._call_module, site, function, function)
        if isinstance(function, torch.autograd.Function):
            self._journal.look(site, operations.LEGACY_FUNCTION, (), {})
        if type(function) is functools.partial:
            inner = self.callee(number, function.func)
            return functools.partial(inner, *function.args, **function.keywords)
        if not isinstance(function, (type, *_ROUTINES)):
            self._loader.follow(vars(type(function)).get("__call__"))
            return function
        owner, short = getattr(function, "__self__", None), getattr(function, "__name__", "")
        if isinstance(owner, nn.Module):
            if short == "forward":
                return functools.partial(self._call_module, site, owner, function)
            if short in ("train", "eval"):
                self._switch_mode(site)
        elif short == "step" and id(owner) in self._schedulers:
            return functools.partial(self._schedule, site, owner, function)
        kind = "torch.Tensor" if isinstance(owner, torch.Tensor) else NAMES.get(id(type(owner)))
        if operations.is_allowed(f"{kind}.{short}") and short != "step":
            return functools.partial(self._call, site, f"{kind}.{short}", function, owner)
        home = str(kind or getattr(function, "__module__", None) or "")
        if not home and owner is None and short in vars(torch):  # Old builtins name no module.
            home = "torch"
        if home.split(".")[0] == "torch" and not isinstance(owner, nn.Module):
            return functools.partial(self._call_unlisted, site, f"{home}.{short}", function, owner)
        self._loader.follow(vars(function).get("__init__") if type(function) is type else function)
        return function

    def _call(*given: Any, **kwargs: Any) -> Any:  # No keyword of the user's may clash with a name.
        self, site, name, function, owner, *args = given
        if name.startswith(("builtins.", "numpy.")) and not is_numerical(name, args):
            return function(*args, **kwargs)
        if name.startswith(("torch.optim.", "torch.nn.utils.clip_")) and args:
            args[0] = listed(args[0])
        if name == "torch.nn.ModuleDict":  # Only the order of its keys can change.
            keys = [dict.fromkeys(each) for each in args if type(each) is dict]
            self._journal.look(site, name, keys, {})
            return function(*args, **kwargs)
        result = self._journal.run(site, name, function, args, kwargs, owner)
        if ".lr_scheduler." in name:
            self._schedulers[id(result)] = result, name, args, kwargs
        return result

    def _schedule(*given: Any, **kwargs: Any) -> Any:
        self, site, scheduler, step, *args = given
        _, name, made_with, options = self._schedulers[id(scheduler)]
        if args or kwargs:
            self._journal.skip(site, f"{name}.step", "its rates depend on its arguments")
        elif not site.kept:
            self._journal.look(site, f"{name}.step", made_with, options)
        return step(*args, **kwargs)

    def _call_unlisted(*given: Any, **kwargs: Any) -> Any:
        self, site, name, function, owner, *args = given
        inputs = [each for each in (owner, *args) if isinstance(each, torch.Tensor)]
        try:
            result = function(*args, **kwargs)
        except Exception:
            if inputs:
                self._journal.skip(site, name, "it raised, and replay may not call it")
            raise
        gives_tensors = any(map(torch.is_tensor, flatten(result).values()))
        computes = inputs or gives_tensors or "_foreach_" in name
        computes = computes or name.endswith(".lr_scheduler.step")
        if function is torch.load:
            options = {key: kwargs[key] for key in kwargs if key == "weights_only"}
            self._journal.look(site, operations.LOAD, (not is_plain(result),), options)
        elif computes and name.rpartition(".")[2] not in _PLUMBING:
            self._journal.skip(site, name, "it is not among the operations that replay may call")
        elif inputs:
            self._journal.pass_on(site, inputs[0], result)
        return result

    def _call_module(*given: Any, **kwargs: Any) -> Any:
        self, site, module, function, *args = given
        own_forward = getattr(function, "__func__", None)
        kind: Any
        for kind in type(module).__mro__ if own_forward else ():  # As in `super().forward(x)`.
            if id(kind) in NAMES and kind.forward is own_forward and layer_class(module) is kind:
                name = f"{NAMES[id(kind)]}.forward"
                return self._journal.run(site, name, function, args, kwargs, module)
        with self._models.watching(site, module, args, kwargs), self._layers.watching(site, module):
            return function(*args, **kwargs)

    def _switch_mode(self, site: Site) -> None:
        """Layers act otherwise in evaluation, so every line gets its looks again."""
        if site not in self._switches:
            self._switches.add(site)
            self.looks[:] = [LOOKS] * len(self.looks)
