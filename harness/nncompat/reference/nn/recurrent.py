"""Modules that run one time step a call, each step on its own copy of a step network."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from nncompat.reference.joining import stack
from nncompat.reference.nn.containers import backward_each
from nncompat.reference.nn.masking import MaskZero
from nncompat.reference.nn.module import Call, Module
from nncompat.reference.tensors import Tensor
from nncompat.reference.values import Value

Remember = Literal["neither", "train", "eval", "both"]


class Recurrent(Module):
    """Call `forward` once a step, then `backward` once a step in reverse; or use a `Sequencer`.

    Backward reaches at most `rho` steps into the past.
    """

    takes: ClassVar[type] = object
    transient = Module.transient | {"steps_taken", "copied_from"}
    unlisted = frozenset({"copies"})
    steps_taken = 0

    def __init__(self, step: Module, rho: int = 9999) -> None:
        self.step = step
        self.rho = rho
        self.copies: list[Module] = []
        self.copied_from = self._blueprint()

    def __getstate__(self) -> dict[str, Any]:
        self.step_copies()
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.copied_from = self._blueprint()

    def _blueprint(self) -> list[Any]:
        """Each layer, tensor and setting of the step network."""
        found: list[Any] = [self.step]
        seen = set()
        for item in found:
            if isinstance(item, Module) and not isinstance(item, Recurrent) and item not in seen:
                seen.add(item)
                found += (member for name, member in item.members() if name != "train")
        return found

    def step_copies(self) -> list[Module]:
        blueprint = self._blueprint()
        if list(map(id, blueprint)) != list(map(id, self.copied_from)):
            # The step network was edited. Copies of the old one would ignore the edit.
            self.copies, self.copied_from = [], blueprint
        return self.copies

    def copy_step(self) -> Module:
        """A step network with the very same tensors. Recurrent modules inside copy themselves."""
        shared = (item for item in self.copied_from if isinstance(item, Tensor | Recurrent))
        return deepcopy(self.step, {id(item): item for item in shared})

    def next_step(self) -> Module:
        index = self.steps_taken % self.rho if self.train else 0
        if self.steps_taken == 0:
            self.step_copies()
        self.steps_taken += 1
        while len(self.copies) < index:
            self.copies.append(self.copy_step())
        return self.copies[index - 1] if index else self.step

    def truncate(self) -> None:
        """Keep the hidden state, but let no gradient flow to the steps so far."""
        self.steps_taken, self.history = 0, None

    def forget_own_state(self) -> None:
        self.truncate()

    def mask_zero(self, sample_dims: int) -> Self:
        """Zero the output and the state of each sample whose input is all zeros."""
        self.step = MaskZero(self.step, sample_dims)
        return self


class Recursor(Recurrent):
    """Makes any module one that can be run a step at a time."""

    def update_output(self, input: Value) -> tuple[Value, Call]:
        call = self.next_step().call(input)
        return call.output, call

    def update_gradients(self, input: Value, grad_output: Value, saved: Call) -> Value:
        return saved.backward(grad_output)


@dataclass
class _Link:
    """Where a step leaves the gradient of the state that it got, for the step before it."""

    grad: list[Tensor] | None = None


class RecurrentCell(Recurrent):
    """Its step network maps `[input, h, c]` to `[h, c]`, and `h` is its output."""

    takes = Tensor
    transient = Recurrent.transient | {"link", "grad_initial_state"}
    unlisted = Recurrent.unlisted | {"state", "initial_state", "grad_final_state"}
    link: _Link | None = None
    grad_initial_state: list[Tensor]
    grad_final_state: Sequence[Tensor | None] = (None, None)  # As a decoder hands back.

    def __init__(self, step: Module, size: int, rho: int = 9999) -> None:
        super().__init__(step, rho)
        self.size = size
        self.state: list[Tensor] | None = None
        self.initial_state: list[Tensor | None] = [None, None]  # None stands for zeros.

    def update_output(self, input: Tensor) -> tuple[Tensor, Any]:
        state = self.state or [
            input.new_zeros(*input.shape[:-1], self.size) if given is None else given
            for given in self.initial_state
        ]
        call = self.next_step().call([input, *state])
        before, self.link, self.state = self.link, _Link(), call.output
        return call.output[0], (call, before, self.link)

    def update_gradients(
        self, input: Tensor, grad_output: Tensor, saved: tuple[Call, _Link | None, _Link]
    ) -> Value:
        call, before, after = saved
        grad_h, grad_c = after.grad or [
            part.zeros_like() if given is None else given
            for part, given in zip(call.output, self.grad_final_state, strict=True)
        ]
        grad_input, *grad_state = call.backward([grad_output + grad_h, grad_c])
        after.grad = None
        if before is None:
            self.grad_initial_state = grad_state
        else:
            before.grad = grad_state
        return grad_input

    def truncate(self) -> None:
        super().truncate()
        self.link = None

    def forget_own_state(self) -> None:
        super().forget_own_state()
        self.state = None


class SequenceModule(Module):
    """Takes a whole sequence in each call."""

    takes = object
    runs_whole_sequences = True
    remember: Remember

    @property
    def continues(self) -> bool:
        """Whether a sequence starts from the state in which the last one ended."""
        return self.remember in ("both", "train" if self.train else "eval")

    def set_mode(self, training: bool) -> None:
        if training != self.train:
            self.forget()  # As in Torch7, remembered state does not cross between the modes.
        super().set_mode(training)


class Sequencer(SequenceModule):
    """Runs a module over a whole sequence: a list of steps, or a tensor with time first."""

    def __init__(self, module: Module, remember: Remember = "neither") -> None:
        self.module = module if isinstance(module, Recurrent) else Recursor(module)
        self.remember = remember

    def update_output(self, input: Value) -> tuple[Value, list[Call]]:
        if not len(input):
            raise ValueError("the sequence is empty")
        if self.continues:
            for _, module in self.named_modules():
                if isinstance(module, Recurrent):
                    module.truncate()
        else:
            self.forget()
        calls = [self.module.call(step) for step in input]
        outputs = [call.output for call in calls]
        return (stack(outputs) if isinstance(input, Tensor) else outputs), calls

    def update_gradients(self, input: Value, grad_output: Value, saved: list[Call]) -> Value:
        grads = backward_each(saved, grad_output)
        return stack(grads) if isinstance(input, Tensor) else grads
