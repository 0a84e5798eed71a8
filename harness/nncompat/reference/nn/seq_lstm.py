"""An LSTM over a whole sequence in one layer, with no time-step copies."""

from math import sqrt
from typing import NamedTuple

from nncompat.reference.layout import describe
from nncompat.reference.nn import init
from nncompat.reference.nn.masking import mask_samples, zero_samples
from nncompat.reference.nn.recurrent import Remember, SequenceModule
from nncompat.reference.tensors import Tensor, concatenate, stack
from nncompat.reference.values import Value


class _Step(NamedTuple):
    joined: Tensor  # The input beside the previous output.
    old_cell: Tensor
    gates: list[Tensor]  # Input, forget, output, candidate.
    squashed_cell: Tensor


class SeqLSTM(SequenceModule):
    """Takes `x`, `[h0, x]` or `[c0, h0, x]`, where `x` is TxNxD, or NxTxD if `batch_first`."""

    unlisted = frozenset({"state"})

    def __init__(
        self,
        inputs: int,
        units: int,
        batch_first: bool = False,
        mask_zero: bool = False,
        remember: Remember = "neither",
    ) -> None:
        self.weight = init.normal(inputs + units, 4 * units, deviation=1 / sqrt(inputs + units))
        self.bias = init.constant(4 * units, value=0)
        self.bias.narrow(0, units, units).fill_(1)  # Start by forgetting little.
        self.batch_first = batch_first
        self.mask_zero = mask_zero
        self.remember = remember
        self.state: list[Tensor] | None = None

    def forget_own_state(self) -> None:
        self.state = None

    def _time_first(self, sequence: Tensor) -> Tensor:
        return sequence.transpose(0, 1) if self.batch_first else sequence

    def update_output(self, input: Value) -> tuple[Tensor, list[_Step]]:
        parts: list[Tensor] = [input] if isinstance(input, Tensor) else input
        *given, sequence = parts
        units = self.bias.size // 4
        inputs = len(self.weight) - units
        if sequence.ndim != 3 or sequence.shape[2] != inputs:
            raise ValueError(f"expected TxNx{inputs} values, not {describe(sequence.shape)}")
        sequence = self._time_first(sequence)
        carried = self.state if self.continues else None
        start = carried or [sequence.new_zeros(sequence.shape[1], units)] * 2
        cell, hidden = [*start[: 2 - len(given)], *given]
        steps, outputs = [], []
        for x in sequence:
            joined = concatenate([x, hidden], 1)
            raw = (joined @ self.weight).add_(self.bias)
            gates = [raw.narrow(1, k * units, units) for k in range(4)]
            gates = [*(gate.sigmoid() for gate in gates[:3]), gates[3].tanh()]
            if self.mask_zero:  # Closed gates zero the output, the cell and every gradient.
                gates = mask_samples(gates, zero_samples(x, 1))
            old_cell, cell = cell, gates[1] * cell + gates[0] * gates[3]
            steps.append(_Step(joined, old_cell, gates, cell.tanh()))
            hidden = gates[2] * steps[-1].squashed_cell
            outputs.append(hidden)
        self.state = [cell, hidden]
        return self._time_first(stack(outputs)), steps

    def update_gradients(self, input: Value, grad_output: Tensor, saved: list[_Step]) -> Value:
        units = self.bias.size // 4
        inputs = len(self.weight) - units
        grad_hidden = grad_cell = saved[0].old_cell.zeros_like()
        grads_raw, grads_x = [], []
        for step, grad in reversed(list(zip(saved, self._time_first(grad_output), strict=True))):
            (write, keep, emit, candidate), squashed = step.gates, step.squashed_cell
            grad_hidden = grad_hidden + grad
            grad_cell = grad_cell + grad_hidden * emit * (1 - squashed * squashed)
            by_gate = [
                grad_cell * candidate * (write - write * write),
                grad_cell * step.old_cell * (keep - keep * keep),
                grad_hidden * squashed * (emit - emit * emit),
                grad_cell * write * (1 - candidate * candidate),
            ]
            grads_raw.append(concatenate(by_gate, 1))
            grad_joined = grads_raw[-1] @ self.weight.t()
            grads_x.append(grad_joined.narrow(1, 0, inputs))
            grad_hidden, grad_cell = grad_joined.narrow(1, inputs, units), grad_cell * keep
        grad_raw = concatenate(grads_raw[::-1])
        self.weight.grad.add_(concatenate([step.joined for step in saved]).t() @ grad_raw)
        self.bias.grad.add_(grad_raw.sum(0))
        grad_x = self._time_first(stack(grads_x[::-1]))
        return (
            grad_x if isinstance(input, Tensor) else [grad_cell, grad_hidden, grad_x][-len(input) :]
        )
