"""Layers and criterions in the manner of Torch7's `nn` and `rnn`. They count from 1."""

from nncompat.reference.nn.activations import Identity, LogSoftMax, ReLU, Sigmoid, Tanh
from nncompat.reference.nn.containers import ConcatTable, Container, ParallelTable, Sequential
from nncompat.reference.nn.criterions import (
    ClassNLLCriterion,
    Criterion,
    MaskZeroCriterion,
    MSECriterion,
    SequencerCriterion,
)
from nncompat.reference.nn.dropout import Dropout, WeightDrop
from nncompat.reference.nn.linear import CMul, Linear
from nncompat.reference.nn.lookup import LookupTable, LookupTableMaskZero
from nncompat.reference.nn.lstm import LSTM, FastLSTM
from nncompat.reference.nn.masking import MaskZero
from nncompat.reference.nn.module import Call, Module
from nncompat.reference.nn.normalization import BatchNormalization
from nncompat.reference.nn.recurrent import Recurrent, RecurrentCell, Recursor, Sequencer
from nncompat.reference.nn.seq_lstm import SeqLSTM
from nncompat.reference.nn.shapes import Narrow, Reshape, Select, View
from nncompat.reference.nn.spatial import SpatialConvolution, SpatialMaxPooling
from nncompat.reference.nn.tables import (
    CAddTable,
    CMulTable,
    FlattenTable,
    JoinTable,
    NarrowTable,
    PairwiseDistance,
    SelectTable,
    SplitTable,
)
from nncompat.reference.parameter import Parameter

__all__ = [
    "LSTM",
    "BatchNormalization",
    "CAddTable",
    "CMul",
    "CMulTable",
    "Call",
    "ClassNLLCriterion",
    "ConcatTable",
    "Container",
    "Criterion",
    "Dropout",
    "FastLSTM",
    "FlattenTable",
    "Identity",
    "JoinTable",
    "Linear",
    "LogSoftMax",
    "LookupTable",
    "LookupTableMaskZero",
    "MSECriterion",
    "MaskZero",
    "MaskZeroCriterion",
    "Module",
    "Narrow",
    "NarrowTable",
    "PairwiseDistance",
    "ParallelTable",
    "Parameter",
    "ReLU",
    "Recurrent",
    "RecurrentCell",
    "Recursor",
    "Reshape",
    "Select",
    "SelectTable",
    "SeqLSTM",
    "Sequencer",
    "SequencerCriterion",
    "Sequential",
    "Sigmoid",
    "SpatialConvolution",
    "SpatialMaxPooling",
    "SplitTable",
    "Tanh",
    "View",
    "WeightDrop",
]
