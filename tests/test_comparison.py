import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from nncompat import compare

NUMBERS = st.sampled_from(
    [0.0, 1e-7, 1.0, 1.00001, -3.0, 1e300, -1e308, 1e308, np.inf, -np.inf, np.nan]
)


@settings(max_examples=300, derandomize=True, database=None)
@given(
    arrays(float, (2, 3), elements=NUMBERS),
    arrays(float, (2, 3), elements=NUMBERS),
    st.booleans(),
    st.sampled_from([0, 1e-4]),
    st.sampled_from([0, 1e-6]),
)
def test_the_count_is_that_of_isclose(a, b, equal_nan, rtol, atol):
    with np.errstate(all="ignore"):
        close = np.isclose(a, b, rtol, atol, equal_nan)
    result = compare(a, b, rtol=rtol, atol=atol, equal_nan=equal_nan)
    assert (result.mismatches, bool(result)) == ((~close).sum(), close.all())
    assert result or not close[result.worst_index]


def test_the_worst_mismatch_is_found_across_chunks_and_strides():
    expected = np.ones((1500, 1000), np.float32)
    actual = np.asfortranarray(expected)
    actual[3, 4], actual[1400, 7], actual[1499, 999] = 2, 4, 3
    expected[800, 0], actual[800, 0] = 1e9, 1e9 + 128  # The largest error, but within tolerance.
    result = compare(actual, expected)
    assert (result.mismatches, result.worst_error, result.worst_index) == (3, 3, (1400, 7))
    assert str(result).startswith("3 of 1,500,000 values differ, the worst by 3 at [1400, 7]: 4.0")


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.array([2**62 + 1]), np.array([2**62])),
        (np.array([0], np.uint8), np.array([255], np.uint8)),
        (np.array([True]), np.array([False])),
        (np.array([1 + 1j]), np.array([1 + 2j])),
        (np.float16([65504]), np.float16([-65504])),
        (np.nan, np.nan),
    ],
)
def test_differences_that_arithmetic_could_hide(a, b):
    assert compare(a, b).mismatches == 1


def test_shapes_and_types_must_match():
    assert str(compare(np.ones((2, 1)), np.ones(2))) == "the shape is 2x1, not 2"
    assert str(compare(np.ones(2, np.float32), np.ones(2))) == "the type is float32, not float64"
    assert not compare(np.ones(0), np.ones((0, 2)))
    assert compare(np.float32([0.1]), [0.1], check_dtype=False)
    assert compare(np.ones(0), np.ones(0))
    with pytest.raises(TypeError, match="only numbers"):
        compare(["a"], ["a"])
    with pytest.raises(ValueError, match="tolerances"):
        compare([1.0], [2.0], atol=np.nan)


def test_memory_does_not_grow_with_the_arrays():
    a, b = np.ones((4000, 3000), np.float32).T, np.zeros((3000, 4000))
    tracemalloc.start()
    result = compare(a, b, check_dtype=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.mismatches == a.size
    assert peak < 32 * 2**20
