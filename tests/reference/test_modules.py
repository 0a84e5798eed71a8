"""Structure: registration, sharing, conversion, updates, errors and saving."""

import json
import struct

import numpy as np
import pytest

from nncompat import reference
from nncompat.reference import nn
from nncompat_fixtures.reference.layers import every_layer
from support import DATA, SHARE_ALL, TORCH7, assert_same, normal


class Tangle(nn.Module):
    def __init__(self):
        self._private = nn.Linear(1, 1, bias=False)
        self.nest = {"a": [None, (nn.CMul(1),)], 3: normal(1)}
        self.nest["a"][0] = nn.Sequential(self)


def test_children_are_found_in_any_nesting_and_cycles_end():
    assert list(Tangle().state_dict()) == ["nest.3", "_private.weight", "nest.a.1.0.weight"]


def test_load_state_dict_names_every_problem_and_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNormalization(3))
    before = model.clone()
    state = {key: value * 0 for key, value in model.state_dict().items()}
    state |= {"extra": state.pop("1.running_var"), "0.bias": normal(4)}
    with pytest.raises(ValueError, match=r"running_var is missing; 0\.bias is 4, not 3; extra is"):
        model.load_state_dict(state)
    assert_same(model.parameters()[0], before.parameters()[0])


def test_a_plain_clone_keeps_inner_ties_and_shares_nothing(backend):
    layer = nn.Linear(2, 2).to(backend)
    twin = nn.Sequential(layer, layer.clone(*SHARE_ALL)).clone()
    twin[0].weight.fill_(3)
    assert (twin[1].weight.numpy() == 3).all()
    assert (layer.weight.numpy() != 3).all()


def test_share_takes_torch7s_names_and_refuses_unknown_ones():
    a, b = nn.Linear(2, 2), nn.Linear(2, 2)
    assert a.share(b, "gradWeight").grad_weight.address == b.grad_weight.address
    with pytest.raises(reference.SharingError, match="no layer has a tensor named wieght"):
        a.share(b, "wieght")
    with pytest.raises(reference.SharingError, match="2x2 here and 3x3 there"):
        a.share(nn.Linear(3, 3), "weight")


def test_share_reaches_the_step_copies_of_a_loaded_model():
    path, x = TORCH7 / "siamese_branch_trained.t7", normal(3, 3)
    model, other = reference.load(path), reference.load(path)
    other.get_parameters()[0].mul_(2)
    assert_same(model.share(other, *SHARE_ALL).forward(x), other.forward(x))


def test_conversion_carries_clones_and_flat_vectors_along(backend):
    model = nn.Sequencer(nn.LSTM(3, 2))
    model.forward(normal(3, 3))
    twin, (flat, _) = model.clone(*SHARE_ALL), model.get_parameters()
    model.to(backend, "float32")
    twin.to(backend, "float32")
    flat.fill_(0)
    output = twin.forward(normal(3, 3).to(backend, "float32"))
    assert (output.dtype, output.backend.name, output.numpy().any()) == ("float32", backend, False)


def test_an_edit_to_a_step_network_reaches_every_step():
    linear, x = nn.Linear(3, 2), normal(3, 4, 3)
    model = nn.Sequencer(nn.Sequential(linear, dropout := nn.Dropout(0.9)))
    model.forward(x)
    linear.weight, dropout.p = normal(2, 3), 0
    for edited in (model.clone(), model):
        assert_same(edited.forward(x), x.numpy() @ linear.weight.numpy().T + linear.bias.numpy())
    assert len(model.get_parameters()[0]) == 8


def test_gradients_accumulate_and_an_in_place_update_leaves_them(backend):
    layer = nn.Linear(3, 3)
    model = nn.Sequential(layer, nn.Tanh(), layer.clone(*SHARE_ALL)).to(backend)
    (weights, grads), x = model.get_parameters(), normal(2, 3, backend=backend)
    output = model.forward(x)
    model.backward(x, output)
    once, before = grads.numpy(), weights.numpy()
    model.backward(x, output)
    model.backward_update(x, output, 0.1)
    assert_same([grads, weights], [2 * once, before - 0.1 * once])


def test_an_error_names_the_failing_child():
    model = nn.Sequential(nn.Identity(), nn.Sequencer(nn.Sequential(nn.Linear(3, 2))))
    message = r"Linear at 1\.module\.step@2\.0: .*expected 3 or Nx3 values, not 4"
    with pytest.raises(reference.LayerError, match=message) as caught:
        model.forward([normal(3), normal(4)])
    assert isinstance(caught.value.__cause__, ValueError)


def test_backward_checks_its_arguments():
    layer, x = nn.Tanh(), normal(2, 3)
    with pytest.raises(RuntimeError, match="forward pass first"):
        layer.backward(x, x)
    layer.forward(x)
    with pytest.raises(ValueError, match="output is 2x3, but its gradient is 3"):
        layer.backward(x, normal(3))


def test_every_layer_survives_saving(tmp_path, backend):
    for _, layer, x in every_layer():
        layer.forward(x)
        layer.save(tmp_path / "layer")
        loaded = reference.load(tmp_path / "layer", backend)
        reference.manual_seed(0)
        expected = layer.forward(x)
        reference.manual_seed(0)
        assert_same(loaded.forward(reference.tensor(x, backend)), expected, 1e-5)


def test_a_model_saved_in_format_1_still_opens():
    layers = reference.load(DATA / "formats" / "model-1.safetensors")
    assert len(layers.samples) == 38
    for layer, x, expected in layers.samples:
        assert_same(layer.evaluate().forward(x), expected, 1e-6)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    layer, path = nn.Linear(2, 2), tmp_path / "model"
    layer.save(path)
    layer.hook = lambda: None
    with pytest.raises(TypeError, match=r"Linear\.hook, which holds a function"):
        layer.save(path)
    assert_same(reference.load(path).weight, layer.weight)
    assert list(tmp_path.iterdir()) == [path]


def rewrite_header(data, edit):
    (length,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + length])
    header["__metadata__"] = {k: edit(k, v) for k, v in header["__metadata__"].items()}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data[8 + length :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-5], "is damaged"),
        (lambda data: rewrite_header(data, lambda k, v: "2" if "format" in k else v), "format 2"),
        (
            lambda data: rewrite_header(data, lambda k, v: v.replace("nn.Linear", "os.system")),
            "os.system",
        ),
        (
            lambda data: rewrite_header(data, lambda k, v: v.replace('"offset": 0', '"offset": 9')),
            "not fit",
        ),
    ],
)
def test_a_damaged_saved_model_is_named(tmp_path, damage, message):
    nn.Linear(2, 2).save(path := tmp_path / "model.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(reference.FileFormatError, match=rf"model\.safetensors.*{message}"):
        reference.load(path)


def test_a_sharing_clone_of_a_trained_torch7_model_flattens(backend):
    model = reference.load(TORCH7 / "siamese_branch_trained.t7", backend)
    pair = nn.ParallelTable(model, model.clone(*SHARE_ALL))
    weights, _ = pair.get_parameters()
    weights.mul_(2)
    assert len(weights) == 54
    assert_same(*pair.forward([reference.tensor(np.ones((5, 3)), backend)] * 2))
