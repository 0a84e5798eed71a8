"""Helpers that several test files use."""

from pathlib import Path

import numpy as np

from nncompat import reference

DATA = Path(__file__).parent / "data"
TORCH7 = DATA / "torch7"
SHARE_ALL = ("weight", "bias", "grad_weight", "grad_bias")


def normal(*shape, backend="numpy", seed=0):
    return reference.tensor(np.random.default_rng([seed, *shape]).normal(size=shape), backend)


def assert_same(actual, expected, tolerance=1e-9):
    """Compare tensors, arrays or equally nested lists of them, shapes included."""
    if isinstance(actual, list):
        assert isinstance(expected, list)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
    else:
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
