"""Layers against finite differences, and on the settings that the Torch7 files do not use."""

import numpy as np
import pytest

from nncompat import reference
from nncompat.reference import nn, optim
from nncompat_fixtures.reference.layers import Loss, every_layer, padded
from support import assert_same, normal

NAMES = [name for name, _, _ in every_layer()]


def assert_true_gradients(layer, x, backend="numpy"):
    layer.to(backend, "float64")
    x = reference.map_tensors(
        lambda t: t.to(backend, "float64" if t.dtype.kind == "f" else None), x
    )

    def run():
        reference.manual_seed(1)
        return layer.forward(x)

    directions = reference.map_tensors(lambda t: normal(*t.shape, backend=backend), run())

    def loss():
        pairs = zip(reference.tensors_in(run()), reference.tensors_in(directions), strict=True)
        return sum((output * direction).sum().item() for output, direction in pairs)

    weights, grads = layer.get_parameters()
    layer.zero_grad_parameters()
    pairs = zip(
        reference.tensors_in(x), reference.tensors_in(layer.backward(x, directions)), strict=True
    )
    for values, grad in [(weights, grads), *pairs]:
        if values.dtype.kind == "f" and values.size:
            # Zeros stay zeros, or padding would stop being padding.
            step = (
                normal(*values.shape, backend=backend, seed=2).masked_fill(values.eq(0), 0) * 1e-6
            )
            values.add_(step)
            above = loss()
            values.sub_(step * 2)
            slope = (above - loss()) / 2e-6
            values.add_(step)
            assert (grad * step).sum().item() / 1e-6 == pytest.approx(slope, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_match_finite_differences(name, backend):
    _, layer, x = next(sample for sample in every_layer() if sample[0] == name)
    assert_true_gradients(layer, x, backend)


def test_every_layer_has_a_sample():
    abstract = {
        "Call",
        "Container",
        "Criterion",
        "Module",
        "Parameter",
        "Recurrent",
        "RecurrentCell",
    }
    assert set(nn.__all__) - abstract - set(NAMES) == {"Sequencer"}  # It holds the recurrent ones.


def reused_layers():
    linear, tanh = nn.Linear(3, 3), nn.Tanh()
    return nn.Sequential(linear, tanh, linear, tanh), normal(2, 3)


def stacked_lstms():
    return nn.Sequencer(nn.Sequential(nn.LSTM(3, 4), nn.Dropout(), nn.FastLSTM(4, 2))), normal(
        4, 2, 3
    )


@pytest.mark.parametrize(
    "make",
    [
        reused_layers,
        stacked_lstms,
        lambda: (nn.Sequencer(nn.LSTM(3, 2, peephole=False).mask_zero(1)), padded(3, 2, 3)),
        lambda: (nn.Sequencer(nn.LSTM(3, 2)).evaluate(), normal(3, 2, 3)),
        lambda: (nn.Sequencer(nn.FastLSTM(3, 2)), normal(3, 3)),
        lambda: (
            nn.SeqLSTM(3, 2, batch_first=True),
            [normal(4, 2), normal(4, 2) * 2, normal(4, 5, 3)],
        ),
        lambda: (nn.SeqLSTM(3, 2), [normal(4, 2), normal(5, 4, 3)]),
        lambda: (nn.PairwiseDistance(1), [normal(3), normal(3, seed=1)]),
        lambda: (nn.PairwiseDistance(3), [normal(2, 3), normal(2, 3, seed=1)]),
        lambda: (nn.BatchNormalization(3, affine=False), normal(4, 3)),
        lambda: (nn.BatchNormalization(3), normal(1, 3)),
        lambda: (nn.SpatialConvolution(2, 2, 1, 3, 3, 2, 2, 1, bias=False), normal(2, 6, 5)),
        lambda: (nn.SpatialMaxPooling(3, 3, 1, 1, 1, 1), normal(2, 4, 4)),
        lambda: (nn.Dropout(0.3, v1=True).evaluate(), normal(3)),
        lambda: (nn.MaskZero(nn.Linear(3, 2), 1), normal(3)),
        lambda: (nn.SelectTable(2), normal(3, 2)),
        lambda: (
            Loss(nn.ClassNLLCriterion(size_average=False, ignore_index=2), [1, 2]),
            normal(2, 3),
        ),
        lambda: (
            Loss(nn.SequencerCriterion(nn.MSECriterion(False), True), normal(2, 3)),
            normal(2, 3) * 2,
        ),
    ],
)
def test_other_settings_match_finite_differences(make):
    assert_true_gradients(*make())


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("geometry", [(2, 2, 2, 2, 0, 0), (3, 2, 2, 3, 1, 1), (2, 3, 1, 2, 1, 1)])
def test_convolution_and_pooling_match_pytorch(torch, geometry, ceil_mode):
    kernel, stride, padding = (geometry[i : i + 2][::-1] for i in (0, 2, 4))
    x = torch.randint(3, (2, 2, 7, 6), generator=torch.Generator().manual_seed(0))  # Many ties.
    x = x.double().requires_grad_()
    conv = nn.SpatialConvolution(2, 3, *geometry)
    weights = [torch.tensor(weight.numpy()) for weight in conv.parameters()[0]]
    pooled = torch.nn.functional.max_pool2d(x, kernel, stride, padding, ceil_mode=ceil_mode)
    convolved = torch.nn.functional.conv2d(x, *weights, stride, padding)
    for layer, expected in [
        (conv, convolved),
        (nn.SpatialMaxPooling(*geometry, ceil_mode), pooled),
    ]:
        ours, direction = reference.tensor(x.detach().numpy()), normal(*expected.shape)
        assert_same(layer.forward(ours), expected.detach())
        (grad,) = torch.autograd.grad(expected, x, torch.tensor(direction.numpy()))
        assert_same(layer.backward(ours, direction), grad)


def test_lookup_options_match_pytorch(torch, backend):
    table = nn.LookupTable(6, 4, padding_value=2, max_norm=1.0, scale_grad_by_frequency=True)
    weight, words = torch.tensor(table.weight.numpy(), requires_grad=True), np.array([5, 2, 5, 1])
    expected = torch.nn.functional.embedding(torch.tensor(words - 1), weight, 1, 1.0, 2, True)
    expected.sum().backward()
    x = reference.tensor(words.astype(float), backend)  # Torch7 users pass indices as doubles.
    output = table.to(backend).forward(x)
    table.backward(x, output.zeros_like() + 1)
    assert_same(
        [output, table.weight, table.grad_weight], [expected.detach(), weight.detach(), weight.grad]
    )


@pytest.mark.parametrize(
    ("index", "message"), [(0, "0 is outside 1 to 3"), (4, "4 is outside"), (1.5, "whole")]
)
def test_a_bad_index_is_an_error_and_not_a_wild_read(backend, index, message):
    with pytest.raises(reference.LayerError, match=message):
        nn.LookupTable(3, 2).to(backend).forward(reference.tensor([1, index], backend))


@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: nn.Sequential(m, nn.Linear(2, 2), nn.Tanh())]
)
def test_stepping_by_hand_equals_a_sequencer(wrap):
    inner, x, grad = nn.LSTM(3, 2), normal(4, 2, 3), normal(4, 2, 2)
    lstm = wrap(inner)
    whole = nn.Sequencer(lstm.clone())
    assert_same([lstm.forward(step) for step in x], list(whole.forward(x)))
    by_hand = [lstm.backward(x[t], grad[t]) for t in reversed(range(4))]
    assert_same(by_hand[::-1], list(whole.backward(x, grad)))
    assert_same(lstm.parameters()[1], whole.parameters()[1])
    assert len(inner.step_copies()) == 3


@pytest.mark.parametrize(
    "make", [lambda: nn.Sequencer(nn.LSTM(3, 2), "both"), lambda: nn.SeqLSTM(3, 2, remember="both")]
)
def test_a_remembered_sequence_continues(make):
    model, x = make(), normal(4, 2, 3)
    expected = model.forward(x)
    model.forget()
    model.forward(x.narrow(0, 0, 2))
    assert_same(model.clone().forward(x.narrow(0, 2, 2)), expected.narrow(0, 2, 2))
    assert_same(model.evaluate().forward(x), expected)  # A change of mode forgets.


def test_sgd_with_momentum_and_decay(backend):
    weights, grads = reference.tensor([np.array([1.0]), np.array([2.0])], backend)
    sgd = optim.SGD(weights, grads, learning_rate=0.1, momentum=0.9, weight_decay=0.5)
    sgd.step()
    assert weights.item() == pytest.approx(0.75)
    sgd.step()
    assert weights.item() == pytest.approx(0.75 - 0.1 * (0.9 * 2.5 + 0.1 * 2.375))
