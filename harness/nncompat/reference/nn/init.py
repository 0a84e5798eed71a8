"""New parameters. Like Torch7's, they start as float64 on the host."""

from math import sqrt

import numpy as np

from nncompat.reference.parameter import Parameter
from nncompat.reference.random import generator
from nncompat.reference.values import tensor


def uniform(*shape: int, fan_in: int) -> Parameter:
    bound = 1 / sqrt(fan_in)
    return Parameter(tensor(generator().uniform(-bound, bound, shape)))


def normal(*shape: int, deviation: float = 1.0) -> Parameter:
    return Parameter(tensor(generator().normal(0, deviation, shape)))


def constant(*shape: int, value: float) -> Parameter:
    return Parameter(tensor(np.full(shape, value, np.float64)))
