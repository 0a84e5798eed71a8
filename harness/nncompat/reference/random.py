"""Random numbers are drawn on the host, so a seed gives the same ones on every backend."""

import numpy as np

from nncompat.reference.tensors import Tensor

_generator = np.random.default_rng()


def manual_seed(seed: int) -> None:
    _generator.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def generator() -> np.random.Generator:
    return _generator


def bernoulli(like: Tensor, shape: tuple[int, ...], probability: float) -> Tensor:
    """Ones with the given probability and zeros otherwise, in the type and place of `like`."""
    drawn = np.asarray(_generator.random(shape) < probability, like.dtype)
    return Tensor.upload(drawn, like.backend)
