"""A call with operands on several devices. It is judged one ATen operation at a time."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._python_dispatch import TorchDispatchMode

from nncompat.frameworks.torch.trees import tensors_in
from nncompat.simulation import kernels, marks, rules, strays
from nncompat.simulation.marks import HOST, Place, place_of
from nncompat.simulation.rules import Operand

# An operation makes its temporaries on its operand's device, but here that is "cpu" for all.
_EITHER = Place(torch.device("meta"))
_COMPOSITES = ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


def _has_kernel(op: Any, key: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key))


def _is_placed(tensor: Tensor) -> bool:
    return place_of(tensor) is not _EITHER and not tensor.is_meta


def _operands(op: Any, named: dict[str, Any]) -> list[Operand]:
    return [
        Operand(argument.name, tensor, bool(argument.alias_info and argument.alias_info.is_write))
        for argument in op._schema.arguments
        for tensor in tensors_in([named.get(argument.name)])
        if _is_placed(tensor)
    ]


def agree(what: str, tensors: list[Tensor], message: str | None = None) -> Place:
    """Where tensors that must share a device are. If they do not, that is reported."""
    places = [place_of(tensor) for tensor in tensors]
    if any(place.device is not places[0].device for place in places):
        return strays.report_mixed(what, tensors, message)
    return places[0]


class _Rules(TorchDispatchMode):
    def __init__(self, what: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.what, self.mixed_operations = what, 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Which would import Dynamo, and take a second.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            return self._run(op, args, kwargs)

    def _run(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        named = dict(zip((a.name for a in op._schema.arguments), args, strict=False)) | kwargs
        operands = _operands(op, named)
        is_mixed = len({id(marks.device_of(each.tensor)) for each in operands}) > 1
        if _has_kernel(op, "CompositeImplicitAutograd"):  # Seen whole under inference mode.
            with self:
                return op.decompose(*args, **kwargs)
        if is_mixed and self._breaks_up(op, operands):
            seen = self.mixed_operations
            with self:
                result = op.redispatch(DispatchKeySet(DispatchKey.CPU), *args, **kwargs)
            if self.mixed_operations == seen and not op.name().startswith("aten::_foreach"):
                agree(self.what, [each.tensor for each in operands])  # It called a kernel directly.
            return result
        self.mixed_operations += is_mixed
        place = _EITHER
        if bound := rules.binding(op, operands, named) if is_mixed else operands:
            # A tensor's origin says more than that of a number beside it.
            place = agree(
                self.what, [e.tensor for e in sorted(bound, key=lambda e: not e.tensor.ndim)]
            )
        if op.overloadpacket.__name__ in rules.INDEXING and _is_placed(args[0]):
            place = place_of(args[0])  # Even after an error, since it may be the index that moves.
        if place.device is marks.CUDA:
            kernels.require_kernel(op.overloadpacket.__name__, bound[0].tensor)
        result = op(*args, **kwargs)
        for tensor in tensors_in([result]):
            if marks.on_storage(marks.holder(tensor)) in (None, _EITHER):
                marks.mark(tensor, place)
        return result

    @staticmethod
    def _breaks_up(op: Any, operands: list[Operand]) -> bool:
        """Whether it has no kernel of its own, and is made of other operations."""
        return (
            not rules.has_own_rule(rules.base_name(op.overloadpacket.__name__))
            and not _has_kernel(op, "CPU")
            and any(_has_kernel(op, key) for key in _COMPOSITES)
            and all(each.tensor.layout is torch.strided for each in operands)
        )


def watch(what: str, call: Callable[[], Any], operands: list[Tensor]) -> Any:
    places = [place_of(tensor) for tensor in operands]
    likeliest = next((place for place in places if place.device is not HOST), places[0])
    with marks.unseen_at(_EITHER), _Rules(what):
        result = call()
    for tensor in tensors_in(result.values() if isinstance(result, dict) else [result]):
        if marks.on_storage(marks.holder(tensor)) in (None, _EITHER):
            marks.mark(tensor, likeliest)
    return result
