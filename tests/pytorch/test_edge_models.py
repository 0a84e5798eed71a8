"""One-line models at the edges of what the cases accept, and of what they must catch."""

import itertools
import pickle
import random
from dataclasses import dataclass
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest

import nncompat
from nncompat.frameworks.torch import TorchFramework
from nncompat_cases._weights import disturb

torch = pytest.importorskip("torch")
nn, F, randn = torch.nn, torch.nn.functional, torch.randn


class Model(nn.Module):
    """A linear layer `f`, any other fields, and the forward that `name` has in the tables below."""

    def __init__(self, name, **fields):
        super().__init__()
        self.name, self.f = name, nn.Linear(6, 6)
        for key, value in fields.items():
            setattr(self, key, value)

    def forward(self, *args):
        return (CORRECT | BUGGY)[self.name].forward(self, *args)


@dataclass
class Row:
    forward: object
    inputs: object = lambda: [randn(4, 6)]
    fields: object = dict
    case: str = ""


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


class AttrDict(dict):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.__dict__ = self


class Cache:
    def __init__(self):
        self.keys = []


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]


square = Square.apply


def given(*extra):
    return lambda: [randn(4, 6), *pickle.loads(pickle.dumps(extra))]


def blocks():
    return {"blocks": nn.ModuleList(nn.Linear(6, 6) for _ in range(2))}


class Merging(nn.Linear):
    """Adds a change that starts at zero into its weight for evaluation, as LoRA does."""

    def __init__(self):
        super().__init__(6, 6)
        self.change = nn.Parameter(torch.zeros(6, 6))

    def train(self, mode=True):
        self.weight.data += (self.training - mode) * self.change.data
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + self.training * F.linear(x, self.change)


def zero_layer():
    layer = nn.Linear(6, 6, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


def gate(value):
    return nn.Parameter(torch.full((6,), float(value)))


def peak(model, x):
    model.peak = max(model.peak, x.abs().max().item())
    return model.peak


def first_of_its_shape(model, x):
    return model.f(vars(model).setdefault("seen", {}).setdefault((x.shape, x.dtype), x) + x)


def descending(lengths):
    assert (lengths.diff() <= 0).all()
    return 1


CORRECT = {
    "scripted child": Row(
        lambda m, x: m.g(m.f(x)), fields=lambda: {"g": torch.jit.script(nn.BatchNorm1d(6))}
    ),
    "sparse field": Row(lambda m, x: m.f(x), fields=lambda: {"a": torch.eye(3).to_sparse()}),
    "meta field": Row(lambda m, x: m.f(x), fields=lambda: {"a": torch.empty(3, device="meta")}),
    "list for each sample": Row(
        lambda m, x, n: m.f(x) * x.new_tensor(n)[:, None], given([1, 2, 3, 4])
    ),
    "batch size given": Row(lambda m, x, n: m.f(x.reshape(n, 6)), given(4)),
    "list output": Row(lambda m, x: m.f(x) if m.training else m.f(x).argmax(1).tolist()),
    "text output": Row(
        lambda m, x: m.f(x) if m.training else ["abcdef"[i] for i in m.f(x).argmax(1)]
    ),
    "slots": Row(lambda m, x: Slotted(m.f(x.value)), lambda: [Slotted(randn(4, 6))]),
    "attribute dict": Row(lambda m, x: m.f(x.y), lambda: [AttrDict(y=randn(4, 6))]),
    "read-only dict": Row(lambda m, x: m.f(x["y"]), lambda: [MappingProxyType({"y": randn(4, 6)})]),
    "generator given": Row(
        lambda m, x, g: m.f(x) + randn(x.shape, generator=g).to(x),
        lambda: [randn(4, 6), torch.Generator()],
    ),
    "complex input": Row(lambda m, x: m.f(x.abs()), lambda: [randn(4, 6, dtype=torch.cfloat)]),
    "no half kernel": Row(lambda m, x: m.f(x).quantile(0.5, 1)),
    "input beyond float16": Row(lambda m, x: m.f(x.log1p()), lambda: [torch.rand(4, 6) * 1e6]),
    "vector": Row(lambda m, x: m.f(x), lambda: [randn(6)]),
    "graph in a field": Row(
        lambda m, x: m.a.to(x) @ m.f(x), fields=lambda: {"a": torch.ones(4, 4)}
    ),
    "edge lists": Row(
        lambda m, x, a, b: (h := m.f(x)).index_add(0, b, h[a]),
        given(torch.arange(4), torch.arange(4).roll(1)),
    ),
    "zero layer": Row(lambda m, x: m.f(x) + m.g(x), fields=lambda: {"g": zero_layer()}),
    "root of a zero weight": Row(
        lambda m, x: m.f(x) * (m.g + 1e-3).sqrt(), fields=lambda: {"g": gate(0)}
    ),
    "mask of ones": Row(
        lambda m, x, mask: m.f(x).masked_fill(mask != 1, torch.nan), given(torch.ones(4, 6))
    ),
    "a write that is undone": Row(lambda m, x: m.f(x.neg_().neg_())),
    "vmap": Row(lambda m, x: torch.vmap(m.f)(x)),
    "attention over an input that is pooled to one place": Row(
        lambda m, x: m.f(F.max_pool1d(x.mT, 5).mT).softmax(1), lambda: [randn(4, 5, 6)]
    ),
    "an input that must be binary": Row(
        lambda m, x: torch.distributions.Bernoulli(logits=m.f(x)).log_prob(x),
        lambda: [torch.ones(4, 6)],
    ),
    "a weight that must stay small": Row(
        lambda m, x: m.f(x) * (0.09 - m.g).sqrt(), fields=lambda: {"g": gate(0)}
    ),
    "writes that can change nothing": Row(lambda m, x: m.f(x.squeeze_(1).mul_(1.0))),
    "cache handed back": Row(lambda m, x, c: (c.keys.append(x), m.f(x), c)[1:], given(Cache())),
}
HISTORY = "history-does-not-matter"
MIXES, UNUSED = "samples-are-independent", "parameters-get-gradients"
BUGGY = {
    "softmax over images": Row(
        lambda m, x: m.f(m.g(x).softmax(0)),
        lambda: [randn(4, 3, 5, 6)],
        lambda: {"g": nn.Conv2d(3, 2, 1)},
        MIXES,
    ),
    "softmax over sequences": Row(
        lambda m, x: m.f(x).log_softmax(0), lambda: [randn(4, 7, 6)], case=MIXES
    ),
    "dead block before a max": Row(
        lambda m, x: m.blocks[0](m.f(x)).max(1)[0], fields=blocks, case=UNUSED
    ),
    "collapsed batch": Row(
        lambda m, x: m.g(m.f(x).mean(0, keepdim=True)),
        fields=lambda: {"g": nn.BatchNorm1d(6)},
        case="model-trains",
    ),
    "overflow in training": Row(
        lambda m, x: m.f(x) * (300 + 0 * x) ** (2 * m.training), case="runs-in-float16"
    ),
    "remembers the largest input": Row(
        lambda m, x: m.f(x) / peak(m, x), fields=lambda: {"peak": 0.0}, case=HISTORY
    ),
    "stale cache with a batch of one": Row(first_of_its_shape, lambda: [randn(1, 6)], case=HISTORY),
    "stale cache with a constant input": Row(
        first_of_its_shape, lambda: [torch.full((4, 6), 2.0)], case=HISTORY
    ),
    "stale cache with sorted lengths": Row(
        lambda m, x, n: first_of_its_shape(m, x) * descending(n),
        given(torch.tensor([4, 3, 2, 1])),
        case=HISTORY,
    ),
    "mixing behind a zero layer": Row(
        lambda m, x: m.f(x) + m.g(x - x.mean(0)), fields=lambda: {"g": zero_layer()}, case=MIXES
    ),
    "mixing behind a layer scale": Row(
        lambda m, x: m.f(x) + m.g * x.softmax(0), fields=lambda: {"g": gate(1e-6)}, case=MIXES
    ),
    "drift behind a zero gate": Row(
        lambda m, x: m.f(x) + m.g * (m.calls.append(1) or len(m.calls)),
        fields=lambda: {"g": gate(0), "calls": []},
        case="evaluation-repeats",
    ),
    "mixing with an input of zeros": Row(
        lambda m, x: m.f(x).softmax(0), lambda: [torch.zeros(4, 6)], case=MIXES
    ),
    "unsaved order with an input of ones": Row(
        lambda m, x: m.f(x[:, m.order]),
        lambda: [torch.ones(4, 6)],
        lambda: {"order": torch.randperm(6).tolist()},
        "checkpoint-restores-the-model",
    ),
    "a write that happens to change nothing": Row(
        lambda m, x: m.f(x.nan_to_num_().clamp_(-50, 50)), case="inputs-are-left-alone"
    ),
    "mixing after a vmap": Row(lambda m, x: torch.vmap(m.f)(x).softmax(0), case=MIXES),
    "NaN inside a vmap": Row(
        lambda m, x: torch.vmap(lambda row: (-row.abs()).sqrt())(m.f(x)), case="outputs-are-numbers"
    ),
    "softmax over one element at any size": Row(
        lambda m, x: m.f(x).mean(1, keepdim=True).softmax(1),
        lambda: [randn(4, 5, 6)],
        case="gradients-are-not-always-zero",
    ),
    "unsaved scale beside a weight that must stay small": Row(
        lambda m, x: m.f(x) * (0.09 - m.g).sqrt() * m.scale,
        fields=lambda: {"g": gate(0), "scale": random.random()},
        case="checkpoint-restores-the-model",
    ),
    "rounding beside a softmax that a small input starves": Row(
        lambda m, x: (h := F.max_pool1d(m.f(x).round().mT, 5).mT) * m.g(h).softmax(1),
        lambda: [randn(4, 5, 6)],
        lambda: {"g": nn.Linear(6, 6)},
        "gradients-are-not-always-zero",
    ),
    "stale cache in a layer that merges weights": Row(
        lambda m, x: m.g(first_of_its_shape(m, x)), fields=lambda: {"g": Merging()}, case=HISTORY
    ),
    "all infinite": Row(lambda m, x: m.f(x) / 0, case="outputs-are-numbers"),
    "aliased function": Row(lambda m, x: square(m.f(x)), case="custom-backward-is-true"),
    "seeds numpy": Row(lambda m, x: (np.random.seed(0), m.f(x))[1], case="forward-leaves-globals"),
    "seeds python": Row(lambda m, x: (random.seed(0), m.f(x))[1], case="forward-leaves-globals"),
    "edits a dict": Row(
        lambda m, x, d: (d.update(n=2), m.f(x))[1], given({"n": 1}), case="inputs-are-left-alone"
    ),
}


@pytest.mark.parametrize("name", [*CORRECT, *BUGGY])
def test_just_the_right_case_fails(name):
    row = (CORRECT | BUGGY)[name]
    results = nncompat.check(
        lambda: (Model(name, **row.fields()), row.inputs()), targets="torch:cpu"
    )
    assert {cell.case for cell in results.cells if cell.status.fails} == {row.case} - {""}, (
        results.findings
    )
    assert not any(finding.message.startswith("the case raises") for finding in results.findings)


def test_history_is_not_judged_without_another_input():
    results = nncompat.check(
        lambda: (nn.Embedding(3, 2), (torch.tensor([1]),)), targets="torch:cpu", keyword=HISTORY
    )
    assert [cell.status for cell in results.cells if cell.case == HISTORY] == ["n/a"]


def test_a_dummy_input_is_replaced_and_not_overwritten():
    ones, model = torch.ones(4, 6), lambda: nn.Sequential(nn.Linear(6, 6), nn.Softmax(0))
    (finding,) = nncompat.check(lambda: (model(), (ones,)), keyword=MIXES).findings
    assert finding.fix.endswith("give random values to constants such as the input.")
    assert (ones == 1).all()


class Actor(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(32, 256), nn.Linear(256, 256), nn.Linear(256, 4))
        self.block = lambda h: self[1](h).relu()

    def forward(self, x):
        return self[2](self.block(self[0](x).relu())).tanh()


def test_changed_weights_do_not_saturate_the_output():
    (finding,) = nncompat.check(lambda: (Actor(), (randn(8, 32),)), keyword="copy-is").findings
    assert finding.module == "block"
    actor = Actor()
    disturb(SimpleNamespace(framework=TorchFramework("cpu")), actor)
    assert actor(randn(8, 32)).abs().max() < 0.99


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_is_prepared_for_quantisation_raises_no_alarm():
    def make():
        model = nn.Sequential(torch.ao.quantization.QuantStub(), nn.Linear(6, 6))
        model.qconfig = torch.ao.quantization.get_default_qat_qconfig("x86")
        return torch.ao.quantization.prepare_qat(model), (randn(4, 6),)

    assert nncompat.check(make, targets="torch:cpu").findings == []


def test_a_flatten_that_loses_the_gradients_does_not_train(monkeypatch):
    sound = TorchFramework.flatten

    def flatten(self, models):
        weights, gradients = sound(self, models)
        return weights, gradients.zero_() if len(models) > 1 else gradients

    monkeypatch.setattr(TorchFramework, "flatten", flatten)
    results = nncompat.check(
        lambda: (nn.Linear(6, 6), (randn(4, 6),)), targets="torch:cpu", keyword="siamese-flatten"
    )
    assert [cell.status for cell in results.cells] == ["fail"]


def test_a_constant_that_cannot_be_replaced_is_a_warning():
    name = "a weight that must stay small"
    results = nncompat.check(
        lambda: (Model(name, **CORRECT[name].fields()), (randn(4, 6),)), targets="torch:cpu"
    )
    (warning,) = results.warnings
    assert "With other values in g the model raises or gives NaN" in warning


def test_layers_from_one_line_are_waived_one_by_one():
    def make():
        heads = nn.ModuleDict({key: nn.Linear(6, 6) for key in ("aux", "box", "main")})
        return Heads(heads), (randn(4, 6),)

    results = nncompat.check(make, targets="torch:cpu", keyword=UNUSED)
    assert [finding.module for finding in results.findings] == ["0.aux", "0.box"]


class Heads(nn.Sequential):
    def forward(self, x):
        return self[0]["main"](x)


def status(case, make):
    results = nncompat.check(make, targets="torch:cpu", keyword=case)
    return next(cell.status for cell in results.cells if cell.case == case)


class ScaledByTheBatch(nn.Linear):
    def forward(self, x):
        return super().forward(x) / len(x)


class Tagger(nn.GRU):
    def forward(self, x):
        return super().forward(x)[0].tanh()


@pytest.mark.parametrize("width", [6, 512])  # The second gets the shortcuts.
def test_a_factory_may_give_a_batch_of_another_size_each_time(width):
    sizes = itertools.count(200, -1)

    def scaled():
        return ScaledByTheBatch(width, width), (randn(next(sizes), width),)

    def tagger():
        return Tagger(width, width), (randn(next(sizes) // 2, 2, width),)

    assert status("batch-size-is-free", scaled) == "fail"
    assert status("samples-are-independent", tagger) == "pass"


class UpdatesTheNewest(nn.Linear):
    def __init__(self):
        super().__init__(6, 6)
        self.register_buffer("centre", torch.zeros(6))
        UpdatesTheNewest.newest = self

    def forward(self, x):
        if self.training:
            self.newest.centre.add_(0.1)
        return super().forward(x - self.centre)


class ScaledByTheInstances(nn.Linear):
    count = 0

    def __init__(self):
        super().__init__(6, 6)
        ScaledByTheInstances.count += 1

    def forward(self, x):
        return super().forward(x) / self.count


@pytest.mark.parametrize("kind", [UpdatesTheNewest, ScaledByTheInstances])
def test_an_instance_that_reaches_another_through_its_class_is_found(kind):
    assert status("instances-are-independent", lambda: (kind(), (randn(4, 6),))) == "fail"


class GrowsItsBuffer(nn.Linear):
    def __init__(self):
        super().__init__(6, 6)
        self.register_buffer("noise", torch.zeros(1))

    def forward(self, x):
        noise = self.noise.resize_(x.shape)
        if noise.untyped_storage().nbytes() < noise.numel() * noise.element_size():
            pytest.fail("this call would write past the end of the buffer")
        return super().forward(x) + noise.fill_(1)


def test_a_buffer_that_could_not_be_resized_is_not_written_to():
    assert status("save-and-load", lambda: (GrowsItsBuffer(), (randn(4, 6),))) == "fail"
