import random
import struct

import numpy as np
import pytest

from nncompat import reference
from nncompat.reference import nn
from support import TORCH7, assert_same, normal
from t7_writer import Function, Lua, Storage, View, dense, dumps, layer


@pytest.fixture
def load(tmp_path):
    def load(data, backend="numpy", text=False):
        path = tmp_path / "model.t7"
        path.write_bytes(data if isinstance(data, bytes) else dumps(data, text))
        return reference.load(path, backend)

    return load


def refused(message):
    return pytest.raises(reference.FileFormatError, match=rf"model\.t7.*{message}")


@pytest.mark.parametrize("text", [False, True])
def test_tables_numbers_strings_and_every_element_type(load, text):
    types = {"Byte": "u1", "Char": "i1", "Short": "i2", "Int": "i4", "Long": "i8", "Half": "f2"}
    tensors = [dense(np.array([10, 13, 32], dtype), name) for name, dtype in types.items()]
    special = np.array([np.inf, -np.inf, np.nan])
    saved = {"t": tensors, "s": ["", "a\nb", "é"], "n": [1, 0.5, True], "x": special, "e": []}
    loaded = load(saved, text=text)
    assert_same(loaded.pop("t"), [np.array([10, 13, 32])] * 6)
    assert_same(loaded.pop("x"), special)
    assert loaded == {"s": ["", "a\nb", "é"], "n": [1, 0.5, True], "e": []}


@pytest.mark.parametrize(
    ("prefix", "dtype"), [("Cuda", "f4"), ("Cl", "f4"), ("CudaDouble", "f8"), ("CudaHalf", "f2")]
)
def test_gpu_tensor_classes_load_onto_any_backend(load, backend, prefix, dtype):
    weight = dense(np.array([[1, 2], [3, 4]], dtype), prefix)
    model = load(layer("nn.Linear", weight=weight), backend)
    x = reference.tensor([1, 1], backend, model.weight.dtype)
    assert model.forward(x).numpy().tolist() == [3, 7]


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("tag", [6, 7, 8])
def test_functions_are_skipped_but_what_they_hold_is_kept(load, tag, text):
    weight = dense(np.eye(2))
    hook = Function([{"name": "w", "value": weight}, layer("nn.Unknown")], tag)
    assert_same(
        load(layer("nn.Linear", hook=hook, again=hook, weight=weight), text=text).weight, np.eye(2)
    )


def test_stripped_gradients_are_tied_as_their_weights_are(load):
    storage = Storage(np.arange(6.0))
    views = View(storage, (2, 3), (3, 1)), View(storage, (3, 2), (1, 3))
    model = load(layer("nn.Sequential", *(layer("nn.Linear", weight=view) for view in views)))
    assert [len(vector) for vector in model.get_parameters()] == [6, 6]


def test_old_batch_normalization_statistics(load):
    fields = {
        "running_mean": np.zeros(1),
        "running_std": np.array([0.5]),
        "eps": 1,
        "momentum": 0.1,
    }
    assert load(layer("nn.BatchNormalization", **fields)).running_var.item() == 3


def test_an_lstm_resumes_from_its_saved_state(load):
    step = layer("nn.NarrowTable", offset=2, length=2)  # Passes its state through.
    fields = {"recurrentModule": step, "sharedClones": [step], "outputSize": 2, "step": 3}
    saved = layer("nn.LSTM", outputs={2: np.array([7.0, 8])}, cells={2: np.ones(2)}, **fields)
    assert load(saved).forward(normal(3)).numpy().tolist() == [7, 8]


def test_all_unsupported_layers_are_named_at_once(load):
    inner = layer("nn.Concat", layer("cudnn.Pooling"), layer("nn.Tanh"))
    odd = layer("nn.Dropout", p=0.5, stochastic_inference=True)
    with refused("cudnn.Pooling, nn.Concat, nn.Dropout with stochastic_inference, nn.GRU$"):
        load(layer("nn.Sequential", layer("nn.GRU"), inner, layer("nn.GRU"), odd))


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.replace(b"\n", b"\r\n"),
        lambda d: d.replace(b"\n", b"  \n"),
        lambda d: b"\xef\xbb\xbf" + d + b"\n\n",
    ],
)
def test_ascii_as_editors_save_it(load, change):
    data = (TORCH7 / "mlp_ascii.t7").read_bytes()
    assert_same(load(change(data)).parameters()[0], load(data).parameters()[0], 0)


@pytest.mark.parametrize("name", ["linear", "mlp_ascii"])
def test_every_truncation_is_refused(load, name):
    data = (TORCH7 / f"{name}.t7").read_bytes()
    for length in range(len(data)):
        with refused("not a readable Torch7 file"):
            load(data[:length])


@pytest.mark.parametrize(
    "name",
    [
        "convnet",
        "mlp_ascii",
        "fastlstm",
        "batchnorm_train",
        "seqlstm",
        "view",
        "crit_sequencer_maskzero",
    ],
)
def test_corruption_gives_a_named_error_or_a_model(load, name):
    data, generator, refusals = (TORCH7 / f"{name}.t7").read_bytes(), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(data)
        damaged[generator.randrange(len(data))] = generator.choice(
            [0, 1, 2, 3, 4, 45, 57, 127, 255]
        )
        try:
            assert isinstance(load(bytes(damaged)), nn.Module | nn.Criterion)
        except reference.FileFormatError:
            refusals += 1
    assert refusals > 50


def nested(depth, width=1):
    model = layer("nn.Tanh")
    for _ in range(depth):
        model = layer("nn.Sequential", *[model] * width)
    return model


def circular():
    model = layer("nn.Sequential", layer("nn.Tanh"))
    model.fields["modules"].append(model)
    return model


def deep_tables(depth):
    return b"".join(struct.pack("<iiiid", 3, index + 1, 1, 1, 1.0) for index in range(depth))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nested(101), "nest more than 100 deep"),
        (circular, "in a circle"),
        (lambda: nested(40, width=2), "more than 2,000,000 layers"),
        (lambda: deep_tables(100_001), "nest more than 100,000 deep"),
        (lambda: dumps(Storage(np.ones(1)))[:-16] + struct.pack("<q", 2**60), "ends early"),
        (lambda: layer("nn.Linear", weight=View(Storage(np.ones(4)), (3, 3), (3, 1))), "not fit"),
        (
            lambda: layer("nn.Linear", weight=View(Storage(np.ones(1)), (2**30, 2**30), (0, 0))),
            "larger",
        ),
        (lambda: layer("nn.Linear", weight="w"), "weight of an nn.Linear"),
        (lambda: layer("nn.Sequential", Lua("nn.MSECriterion")), "where a module belongs"),
        (lambda: dumps(1) + b"x", "more data follows"),
        (lambda: b"PK\x03\x04 a PyTorch checkpoint", "not a type tag"),
    ],
)
def test_impossible_files_are_refused(load, make, message):
    with refused(message):
        load(make())


def test_the_deepest_allowed_model_works(load):
    model, x = load(nested(99)), normal(2)
    assert_same(model.clone().forward(x), x.tanh())


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_seqlstm_resumes_only_a_state_that_torch7_kept(load, forgotten):
    ones, start = (
        np.ones((1, 1, 1)),
        {} if forgotten else {"c0": np.ones((1, 1)), "h0": np.ones((1, 1))},
    )
    fields = {"weight": np.zeros((2, 4)), "bias": np.zeros(4), "_remember": "both", **start}
    model = load(layer("nn.SeqLSTM", cell=ones, _output=ones, **fields))
    assert model.forward(reference.tensor(ones)).item() == pytest.approx(
        0 if forgotten else np.tanh(0.5) / 2
    )


def test_an_lstm_takes_the_saved_gradient_of_its_last_state(load):
    step = layer("nn.NarrowTable", offset=1, length=2)  # Its output is its input.
    fields = {"recurrentModule": step, "sharedClones": [step], "outputSize": 2}
    model, x = load(layer("nn.LSTM", userNextGradOutput=np.array([5.0, 6]), **fields)), normal(2)
    assert model.backward(x, model.forward(x) * 0 + 1).numpy().tolist() == [6, 7]


def test_an_in_place_layer_is_refused_only_where_another_branch_would_see_it(load):
    relu, skip = layer("nn.Sequential", layer("nn.ReLU", inplace=True)), layer("nn.Identity")
    assert len(load(layer("nn.ConcatTable", layer("nn.Tanh"), relu))) == 2
    for branches in [(relu, layer("nn.Tanh")), (skip, relu)]:
        with refused("ConcatTable with a branch that starts with an in-place nn.ReLU"):
            load(layer("nn.ConcatTable", *branches))


def test_objects_that_are_not_layers_are_skipped(load):
    assert load({"data": Lua("DataLoader", {"size": 3}), "model": layer("nn.Tanh")})["data"] is None


def test_mono_dropout_has_one_mask_for_the_batch(load):
    output = load(layer("nn.Dropout", p=0.5, v2=True, mono=True)).forward(
        reference.tensor(np.ones((3, 20)))
    )
    assert set(output.numpy().sum(axis=0)) == {0, 6}
