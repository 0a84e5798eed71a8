"""The reference framework against what real Torch7 computed from the same files."""

import json

import numpy as np
import pytest

from nncompat import reference
from nncompat.reference import nn, optim
from support import TORCH7, assert_same

RECORDS = {path.stem: json.loads(path.read_text()) for path in sorted(TORCH7.glob("*.json"))}
REFUSED = "tied_weights_unshared_grads"


def named(kind):
    return [name for name, record in RECORDS.items() if record["kind"] == kind]


def array(value):
    if isinstance(value, list):
        return [array(item) for item in value]
    return np.array(value["data"], value["dtype"]).reshape(value["shape"])


def load(name, backend, *keys):
    model = reference.load(TORCH7 / f"{name}.t7", backend=backend)
    return model, *(reference.tensor(array(RECORDS[name][key]), backend) for key in keys)


def layout(tensors):
    storages = {}
    return [
        {
            "storage": storages.setdefault(tensor.storage, len(storages) + 1),
            "offset": tensor.offset + 1,
            "shape": list(tensor.shape),
            "stride": list(tensor.strides),
        }
        for tensor in tensors
    ]


@pytest.mark.parametrize("name", [name for name in named("module") if name != REFUSED])
def test_module(name, backend):
    record = RECORDS[name]
    tolerance = 1e-5 if record["dtype"] == "float32" else 1e-9
    model, x, grad_output = load(name, backend, "input", "gradOutput")
    assert model.train == record["train"]
    assert layout(model.parameters()[0]) == record["saved_layout"]
    assert layout(model.parameters()[1]) == record["saved_grad_layout"]

    weights, grads = model.get_parameters()
    assert layout(model.parameters()[0]) == record["flat_layout"]
    assert_same(weights, array(record["parameters"]), tolerance=0)

    model.zero_grad_parameters()
    assert_same(model.forward(x), array(record["output"]), tolerance)
    norms = [m for _, m in model.named_modules() if isinstance(m, nn.BatchNormalization)]
    for norm, stats in zip(norms, record.get("running_stats_after_forward", []), strict=True):
        assert_same(norm.running_mean, array(stats["running_mean"]))
        assert_same(norm.running_var, array(stats["running_var"]))
    assert_same(model.backward(x, grad_output), array(record["gradInput"]), tolerance)

    expected = array(record["gradParameters"])
    if name == "maskzero_linear":  # Deliberate: masked rows do not reach the bias.
        expected[-2:] = grad_output.numpy()[x.numpy().any(axis=1)].sum(axis=0)
    assert_same(grads, expected, tolerance)

    before = weights.numpy()
    model.update_parameters(0.1)
    if name == "siamese_trained_unshared_steps":  # As in Torch7, the private copies never move.
        expected[54:] = 0
    assert_same(weights, before - 0.1 * expected, tolerance)  # Deliberate: once, however shared.
    if record["update_is_plain_sgd"] and name != "maskzero_linear":
        assert_same(weights, array(record["parameters_after_update"]), tolerance)
    weights.copy_(reference.tensor(array(record["parameters_after_update"]), weights.backend))
    assert_same(model.forward(x), array(record["output_after_update"]), tolerance)


@pytest.mark.parametrize("name", named("criterion"))
def test_criterion(name, backend):
    criterion, x, target = load(name, backend, "input", "target")
    assert criterion.forward(x, target) == pytest.approx(RECORDS[name]["output"], abs=1e-9)
    assert_same(criterion.backward(x, target), array(RECORDS[name]["gradInput"]))


@pytest.mark.parametrize("name", named("optim"))
def test_adam(name, backend):
    record = RECORDS[name]
    model, x, target = load(name, backend, "input", "target")
    criterion = nn.ClassNLLCriterion()
    if "Sequencer" in record["criterion"]:
        criterion = nn.SequencerCriterion(nn.MaskZeroCriterion(criterion, 1))
    weights, grads = model.get_parameters()
    adam = optim.Adam(weights, grads, record["config"]["learningRate"])
    for step in record["steps"]:
        model.zero_grad_parameters()
        output = model.forward(x)
        assert criterion.forward(output, target) == pytest.approx(step["loss"], abs=1e-9)
        model.backward(x, criterion.backward(output, target))
        assert_same(grads, array(step["gradParameters"]))
        adam.step()
        assert_same(weights, array(step["parameters"]))
    assert_same([adam.m, adam.v], array([record["adam_m"], record["adam_v"]]))


def test_weights_shared_without_gradients_are_refused_but_still_run(backend):
    model, x, grad_output = load(REFUSED, backend, "input", "gradOutput")
    with pytest.raises(reference.SharingError, match=r"0.weight = 2.weight, 0.bias = 2.bias"):
        model.get_parameters()
    model.zero_grad_parameters()
    assert_same(model.forward(x), array(RECORDS[REFUSED]["output"]))
    assert_same(model.backward(x, grad_output), array(RECORDS[REFUSED]["gradInput"]))
    model.update_parameters(0.1)
    assert_same(model.forward(x), array(RECORDS[REFUSED]["output_after_update"]))


def test_step_copies_without_storage_are_named(backend):
    (model,) = load("siamese_trained_broken", backend)
    with pytest.raises(reference.SharingError, match=r"30 tensors have no storage: 1\.1\..*step@2"):
        model.get_parameters()
    with pytest.raises(reference.LayerError, match=r"step@2.*has no storage"):
        model.forward(reference.tensor(np.ones((2, 3, 3)), backend))
