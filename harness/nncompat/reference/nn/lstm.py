"""LSTMs assembled from layers, with their parameters in the order of Torch7's."""

from nncompat.reference.nn.activations import Sigmoid, Tanh
from nncompat.reference.nn.containers import ConcatTable, ParallelTable, Sequential
from nncompat.reference.nn.linear import CMul, Linear
from nncompat.reference.nn.module import Module
from nncompat.reference.nn.recurrent import RecurrentCell
from nncompat.reference.nn.shapes import Reshape
from nncompat.reference.nn.tables import (
    CAddTable,
    CMulTable,
    FlattenTable,
    NarrowTable,
    SelectTable,
    SplitTable,
)


def _product(*factors: Module) -> Module:
    return Sequential(ConcatTable(*factors), CMulTable())


def _sum(*terms: Module) -> Module:
    return Sequential(ConcatTable(*terms), CAddTable())


def _gate(inputs: int, units: int, outputs: int, activation: Module, peephole: bool) -> Module:
    """Maps `[x, h, c]` to `activation(W x + b + U h + p * c)`, where `p` is the peephole."""
    terms = ParallelTable(Linear(inputs, outputs), Linear(units, outputs, bias=False))
    if peephole:
        terms.add(CMul(units))
    return Sequential(terms, CAddTable(), activation)


def _emit(output_gate: Module) -> Module:
    """Maps a list whose third item is the new cell to `[h, c]`."""
    return ConcatTable(_product(output_gate, Sequential(SelectTable(3), Tanh())), SelectTable(3))


class LSTM(RecurrentCell):
    """The peephole LSTM. Its gates are, in order: forget, input, candidate, output."""

    def __init__(self, inputs: int, units: int, rho: int = 9999, peephole: bool = True) -> None:
        def gate() -> Module:
            return _gate(inputs, units, units, Sigmoid(), peephole)

        kept = _product(gate(), SelectTable(3))
        written = _product(gate(), _gate(inputs, units, units, Tanh(), peephole=False))
        with_new_cell = ConcatTable(NarrowTable(1, 2), _sum(kept, written))
        super().__init__(Sequential(with_new_cell, FlattenTable(), _emit(gate())), units, rho)


class FastLSTM(RecurrentCell):
    """No peepholes, and one matrix product for the gates: input, candidate, forget, output."""

    def __init__(self, inputs: int, units: int, rho: int = 9999) -> None:
        split = Sequential(
            Reshape(4, units),
            SplitTable(1, 2),
            ParallelTable(Sigmoid(), Tanh(), Sigmoid(), Sigmoid()),
        )
        gates = _gate(inputs, units, 4 * units, split, peephole=False)
        cell = _sum(
            _product(SelectTable(1), SelectTable(2)), _product(SelectTable(3), SelectTable(5))
        )
        step = Sequential(
            ConcatTable(gates, SelectTable(3)),
            FlattenTable(),  # [input, candidate, forget, output, old cell]
            ConcatTable(NarrowTable(4, 2), cell),
            FlattenTable(),  # [output, old cell, new cell]
            _emit(SelectTable(1)),
        )
        super().__init__(step, units, rho)
