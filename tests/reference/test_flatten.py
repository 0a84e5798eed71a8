import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from nncompat import reference
from nncompat.reference import nn
from support import SHARE_ALL, assert_same, normal


class Holder(nn.Module):
    def __init__(self, *weights):
        self.weights = list(weights)


@st.composite
def windows(draw):
    """A slice of a matrix in a storage of 60 elements, perhaps stepped or transposed."""
    rows, columns = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    step = draw(st.integers(1, 2))
    shape, strides = (rows, columns), (columns * step + draw(st.integers(0, 2)), step)
    order = draw(st.sampled_from([1, -1]))
    return draw(st.integers(0, 1)), shape[::order], strides[::order], draw(st.integers(0, 20))


def held(layouts, backend):
    weights = [reference.tensor(np.arange(60.0) + start, backend) for start in (1, 101)]
    grads = [-vector for vector in weights]
    views = [(weights[i].as_strided(*v), grads[i].as_strided(*v)) for i, *v in layouts]
    return Holder(*(nn.Parameter(*pair) for pair in views))


quick = settings(max_examples=80, deadline=None, derandomize=True, database=None)


@quick
@given(st.lists(windows(), min_size=1, max_size=4))
def test_any_views_flatten_with_their_values_and_ties(backend, layouts):
    model = held(layouts, backend)
    before = [weight.numpy() for weight in model.weights]
    flat, grads = model.get_parameters()
    assert_same(grads, -flat)
    used = np.unique(np.concatenate([values.ravel() for values in before]))
    assert np.isin(used, flat.numpy()).all()
    assert len(np.unique(flat.numpy())) == len(flat)
    if all(w.is_contiguous() or w.t().is_contiguous() for w in held(layouts, backend).weights):
        assert len(flat) == len(used)

    again, _ = model.get_parameters()
    assert_same(again, flat)
    flat.mul_(2)
    grads.mul_(3)
    assert_same(model.weights, [2 * values for values in before])
    assert_same([weight.grad for weight in model.weights], [-3 * values for values in before])


@quick
@given(st.lists(windows(), min_size=1, max_size=4))
def test_an_update_moves_each_element_once(backend, layouts):
    model = held(layouts, backend)
    before = [weight.numpy() for weight in model.weights]
    model.update_parameters(1)
    assert_same(model.weights, [2 * values for values in before])


@quick
@given(st.lists(windows(), min_size=2, max_size=3), windows())
def test_an_outside_view_follows_or_flattening_refuses(layouts, outside_layout):
    whole = held([*layouts, outside_layout], "numpy")
    *inside, outside = whole.weights
    before, model = outside.numpy(), Holder(*inside)
    tied = np.isin(before, np.concatenate([weight.numpy().ravel() for weight in inside]))
    assume(tied.any())
    addresses = [weight.address for weight in whole.weights]
    try:
        model.get_parameters()[0].mul_(2)
    except reference.SharingError:
        assert [weight.address for weight in whole.weights] == addresses
    else:
        assert_same(outside.numpy()[tied], 2 * before[tied])


def test_a_partial_overlap_with_an_outside_tensor_is_refused_by_name():
    vector = normal(10)
    outside = nn.Parameter(vector.narrow(0, 3, 6))
    model = Holder(nn.Parameter(vector.narrow(0, 0, 5)), nn.Parameter(normal(2)))
    with pytest.raises(reference.SharingError, match=r"overlaps weights\.0 in part"):
        model.get_parameters()
    del outside
    assert len(model.get_parameters()[0]) == 7


def test_an_earlier_flat_vector_stays_live(backend):
    branch = nn.Linear(3, 2).to(backend)
    first, _ = branch.get_parameters()
    outer, _ = nn.Sequential(nn.Linear(2, 3).to(backend), branch).get_parameters()
    first.fill_(4)
    assert outer.numpy()[9:].tolist() == [4] * 8
    branch.get_parameters()[0].fill_(5)
    assert outer.numpy()[9:].tolist() == first.numpy().tolist() == [5] * 8


def test_gradients_take_the_layout_of_their_weights(backend):
    layer = nn.Linear(3, 2).to(backend)
    layer.weight = normal(3, 2, backend=backend).t()
    twin = layer.clone(*SHARE_ALL)
    layer.grad_weight.copy_(layer.weight)
    layer.grad_bias.copy_(layer.bias)
    weights, grads = layer.get_parameters()
    assert_same(grads, weights)
    assert twin.grad_weight.address == layer.grad_weight.address


@pytest.mark.parametrize(
    ("shared", "message"),
    [
        (["weight"], r"weights are shared without their gradients: 0\.weight = 1\.weight\."),
        (["grad_bias"], r"gradients are shared without their weights: 0\.bias = 1\.bias\."),
    ],
)
def test_half_shared_layers_are_refused_by_name(shared, message):
    layer = nn.Linear(2, 2)
    with pytest.raises(reference.SharingError, match=message):
        nn.Sequential(layer, layer.clone(*shared)).get_parameters()


def test_ties_of_equal_size_that_cross_are_refused():
    a, b = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
    crossed = a.clone("weight").share(b, "grad_weight")
    with pytest.raises(reference.SharingError, match="shared without"):
        nn.Sequential(a, b, crossed).get_parameters()


def test_a_mixed_model_is_refused():
    with pytest.raises(TypeError, match=r"1\.weight is float32"):
        nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2).float()).get_parameters()
