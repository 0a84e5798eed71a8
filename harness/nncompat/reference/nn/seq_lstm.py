"""An LSTM over a whole sequence in one layer, with no time-step copies."""

from math import sqrt
from typing import NamedTuple

from nncompat.reference.joining import concatenate
from nncompat.reference.layout import describe
from nncompat.reference.nn import init
from nncompat.reference.nn.masking import mask_samples, zero_samples
from nncompat.reference.nn.recurrent import Remember, SequenceModule
from nncompat.reference.tensors import Tensor
from nncompat.reference.values import Value


class _Steps(NamedTuple):
    """What each time step computed. The hidden states and the cells start with the initial one."""

    hiddens: list[Tensor]
    cells: list[Tensor]
    gates: list[Tensor]  # Input, forget and output, side by side.
    candidates: list[Tensor]


def _columns(matrix: Tensor, parts: int) -> list[Tensor]:
    width = matrix.shape[1] // parts
    return [matrix.narrow(1, part * width, width) for part in range(parts)]


def _slopes(steps: _Steps) -> tuple[Tensor, Tensor, Tensor]:
    """For all steps at once, the slopes by the cell, by the raw gates and by the previous cell."""
    gates, candidate = concatenate(steps.gates), concatenate(steps.candidates)
    write, keep, emit = _columns(gates, 3)
    of_write, of_keep, of_emit = _columns(gates - gates * gates, 3)
    squashed = concatenate(steps.cells[1:]).tanh()
    by_gate = [
        candidate * of_write,
        concatenate(steps.cells[:-1]) * of_keep,
        squashed * of_emit,
        write * (1 - candidate * candidate),
    ]
    return emit * (1 - squashed * squashed), concatenate(by_gate, 1), keep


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

    def _weights(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The rows for the input, and those for the previous output."""
        units = self.bias.size // 4
        inputs = len(weight) - units
        return weight.narrow(0, 0, inputs), weight.narrow(0, inputs, units)

    def update_output(self, input: Value) -> tuple[Tensor, tuple[Tensor, _Steps]]:
        parts: list[Tensor] = [input] if isinstance(input, Tensor) else input
        *given, sequence = parts
        for_input, for_hidden = self._weights(self.weight)
        inputs, units = len(for_input), len(for_hidden)
        if sequence.ndim != 3 or sequence.shape[2] != inputs:
            raise ValueError(f"expected TxNx{inputs} values, not {describe(sequence.shape)}")
        sequence = self._time_first(sequence)
        length, batch, _ = sequence.shape
        carried = self.state if self.continues else None
        start = carried or [sequence.new_zeros(batch, units)] * 2
        cell, hidden = [*start[: 2 - len(given)], *given]
        if odd := {cell.shape, hidden.shape} - {(batch, units)}:
            raise ValueError(f"expected a state of {batch}x{units}, not {describe(odd.pop())}")
        # Only what depends on the previous step is computed a step at a time.
        rows = sequence.reshape(length * batch, inputs)
        projected = (rows @ for_input).add_(self.bias).view(length, batch, 4 * units)
        steps = _Steps([hidden], [cell], [], [])
        for time, raw in enumerate(projected):
            raw.add_(hidden @ for_hidden)
            gates = raw.narrow(1, 0, 3 * units).sigmoid()
            candidate = raw.narrow(1, 3 * units, units).tanh()
            if self.mask_zero:  # Closed gates zero the output, the cell and every gradient.
                gates, candidate = mask_samples([gates, candidate], zero_samples(sequence[time], 1))
            write, keep, emit = _columns(gates, 3)
            cell = (keep * cell).add_(write * candidate)
            hidden = cell.tanh().mul_(emit)
            for history, value in zip(steps, (hidden, cell, gates, candidate), strict=True):
                history.append(value)
        self.state = [cell, hidden]
        output = concatenate(steps.hiddens[1:]).view(length, batch, units)
        return self._time_first(output), (rows, steps)

    def update_gradients(
        self, input: Value, grad_output: Tensor, saved: tuple[Tensor, _Steps]
    ) -> Value:
        (rows, steps), grad_output = saved, self._time_first(grad_output)
        length, batch, units = grad_output.shape
        for_input, for_hidden = self._weights(self.weight)
        by_cell, grad_raw, keep = _slopes(steps)  # The loop scales the second into a gradient.
        grad_hidden, grad_cell = grad_output.new_zeros(2, batch, units)
        to_hidden = for_hidden.t()
        for time in reversed(range(length)):
            now = 0, time * batch, batch
            grad_hidden.add_(grad_output[time])
            grad_cell = (by_cell.narrow(*now) * grad_hidden).add_(grad_cell)
            raw = grad_raw.narrow(*now)
            raw.mul_(concatenate([grad_cell, grad_cell, grad_hidden, grad_cell], 1))
            grad_hidden = raw @ to_hidden
            grad_cell.mul_(keep.narrow(*now))
        sources = rows, concatenate(steps.hiddens[:-1])
        for grad, source in zip(self._weights(self.weight.grad), sources, strict=True):
            grad.add_(source.t() @ grad_raw)
        self.bias.grad.add_(grad_raw.sum(0))
        grad_x = self._time_first((grad_raw @ for_input.t()).view(length, batch, len(for_input)))
        return (
            grad_x if isinstance(input, Tensor) else [grad_cell, grad_hidden, grad_x][-len(input) :]
        )
