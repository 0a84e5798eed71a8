"""Views and kernels on each backend, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nncompat import reference
from support import assert_same, normal

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
SPECIAL = np.array([-np.inf, -800, -1.5, -0.0, 0, 1e-30, 2, 800, np.inf, np.nan])


@st.composite
def layouts(draw):
    shape = tuple(draw(st.lists(st.integers(1, 4), max_size=4)))
    strides = tuple(draw(st.integers(0, 9)) for _ in shape)
    return shape, strides, draw(st.integers(0, 9))


def strided_pair(layout, backend, dtype="float64"):
    shape, strides, offset = layout
    base = (np.arange(128) * 37 % 101).astype(dtype)
    bytewise = [stride * base.itemsize for stride in strides]
    expected = np.lib.stride_tricks.as_strided(base[offset:], shape, bytewise)
    return reference.tensor(base, backend).as_strided(*layout), expected


@quick
@given(layouts(), st.sampled_from(["uint8", "int64", "float32", "float64"]))
def test_any_view_reads_converts_reduces_and_selects(backend, layout, dtype):
    view, expected = strided_pair(layout, backend, dtype)
    assert view.numpy().dtype == dtype
    assert_same(view, expected)
    assert_same(view.to(dtype="float32") * 2 - 1, expected * 2.0 - 1)
    assert_same(view.masked_select(view.gt(40)), expected[expected > 40])
    for dim in (None, *range(-view.ndim, view.ndim)):
        assert_same(view.sum(dim), expected.sum(dim))
        assert_same(view.max(dim), expected.max(dim))
        assert_same(view.min(dim), expected.min(dim))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", ["exp", "log", "tanh", "sqrt", "abs", "sign", "sigmoid", "max"])
def test_special_values(backend, op, dtype):
    values = SPECIAL.astype(dtype)
    with np.errstate(all="ignore"):
        expected = 1 / (1 + np.exp(-values)) if op == "sigmoid" else getattr(np, op)(values)
    assert_same(getattr(reference.tensor(values, backend), op)(), expected, 1e-6)


def test_views_share_their_storage(backend):
    base = reference.tensor(np.zeros((3, 4)), backend)
    base.t().narrow(0, 1, 2).select(1, -1).fill_(5)
    assert base.numpy().tolist() == [[0] * 4, [0] * 4, [0, 5, 5, 0]]


def test_tensors_and_arrays_do_not_share_memory(backend):
    array = np.ones(3)
    tensor = reference.tensor(array, backend)
    array[0] = tensor.numpy()[1] = 9
    assert tensor.numpy().tolist() == [1, 1, 1]


def test_an_overlapping_source_is_read_before_it_is_written(backend):
    values = np.arange(5000.0)
    tensor = reference.tensor(values, backend)
    tensor.narrow(0, 1, 4999).add_(tensor.narrow(0, 0, 4999))
    assert_same(tensor, values + np.r_[0, values[:-1]])


def test_matrix_product_of_strided_views(backend):
    a, b = normal(7, 5, backend=backend).narrow(0, 1, 4).t(), normal(3, 4, backend=backend).t()
    assert_same(a @ b, a.numpy() @ b.numpy())


def test_gather_and_scatter_add_with_repeats(backend):
    table, index = normal(3, 4, backend=backend).t(), reference.tensor([3, 0, 3], backend)
    rows, expected = table.gather(index), table.numpy()
    assert_same(rows, expected[[3, 0, 3]])
    assert_same(table.scatter_add_(index, rows), expected * [[2], [1], [1], [3]])


@pytest.mark.parametrize("size", [0, 1, 4095, 4096, 4097, 1_300_001])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_masked_select_across_chunks(backend, size, share):
    values, mask = np.arange(size + 3), np.random.default_rng(0).random(size + 3) < share
    tensors = [t.narrow(0, 3, size) for t in reference.tensor([values, mask], backend)]
    assert_same(tensors[0].masked_select(tensors[1]), values[3:][mask[3:]], 0)
    assert tensors[1].sum().item() == mask[3:].sum()


def test_any_byte_but_zero_is_set(backend):
    values, mask = reference.tensor([np.arange(4), np.array([2, 0, 255, 1], np.uint8)], backend)
    assert values.masked_select(mask).numpy().tolist() == [0, 2, 3]


def test_a_long_float32_sum_stays_accurate(backend):
    total = reference.tensor(np.full(3_000_000, 0.1, np.float32), backend).sum().item()
    assert total == pytest.approx(300_000, rel=1e-5)


def test_large_integers_stay_exact(backend):
    assert (reference.tensor([2**60], backend) + (2**53 + 1)).item() == 2**60 + 2**53 + 1


def test_a_list_of_arrays_is_a_table_and_a_list_of_numbers_a_tensor():
    table = reference.tensor([np.ones(2), [np.ones(3, np.int32)]])
    assert (table[0].shape, table[1][0].dtype) == ((2,), "int64")
    assert reference.tensor([[1.0, 2.0]]).shape == (1, 2)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: x + x.to(dtype="float32"), TypeError, "float32 is given where one of float64"),
        (lambda x: x @ x, ValueError, "2x3 by 2x3"),
        (lambda x: x.select(0, 2), IndexError, "index 2 is out of range"),
        (lambda x: x.narrow(1, 2, 2), IndexError, "do not fit"),
        (lambda x: x.t().view(6), ValueError, "contiguous"),
        (lambda x: x.view(4, -1), ValueError, "6 elements as 4x-1"),
        (lambda x: x.as_strided((7,), (1,)), ValueError, "does not fit"),
        (lambda x: x.gather(x.arange(3)), IndexError, "out of range"),
        (lambda x: x.masked_select(x), TypeError, "uint8"),
        (lambda x: x[0].expand(2, 3).add_(x), ValueError, "expanded"),
        (lambda x: x.arange(2) * 0.5, TypeError, "does not fit"),
        (lambda x: x.arange(2).exp(), TypeError, "floating-point"),
        (lambda x: list(x.sum()), TypeError, "zero-dim"),
    ],
)
def test_misuse_is_refused_before_a_kernel_runs(backend, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(normal(2, 3, backend=backend))


def test_backends_do_not_mix(opencl):
    with pytest.raises(TypeError, match="opencl and numpy"):
        normal(2, backend=opencl) + normal(2)


@pytest.mark.parametrize("rows", [3, 1 << 18])  # The second is copied on threads.
@pytest.mark.parametrize("dim", [0, 1])
def test_strided_and_empty_parts_join_as_in_numpy(backend, rows, dim):
    values = np.arange(rows * 4.0).reshape(4, rows)
    whole, cuts = reference.tensor(values, backend).t(), [(1, 2), (0, 0), (0, 3)]
    parts = [whole.narrow(dim, *cut) for cut in cuts]
    expected = np.concatenate([part.numpy() for part in parts], dim)
    np.testing.assert_array_equal(reference.concatenate(parts, dim).numpy(), expected)
    with pytest.raises(ValueError, match="cannot join"):
        reference.concatenate(parts, 1 - dim)
