"""A large model is copied and its batch is cut, and no cell is any the wiser."""

import copy
import gc
import sys
import threading
import weakref
from abc import ABCMeta
from collections import Counter, OrderedDict
from functools import lru_cache, partial
from types import SimpleNamespace

import numpy as np
import pytest

import nncompat
from nncompat import Example
from nncompat.frameworks import torch as adapter
from support import DATA

torch = pytest.importorskip("torch")
nn, randn = torch.nn, torch.randn

from nncompat.frameworks.torch import cutting, templates, trees  # noqa: E402

TARGET = "torch:cuda-sim" if torch.__version__ >= "2.5" else "torch:cpu"
TABLE, COUNTS, SETTINGS, CACHE = torch.ones(6), np.zeros(2), SimpleNamespace(sizes=[6]), {}


@lru_cache
def ones(size):
    return torch.ones(size)


class Net(nn.Module):
    calls = 0

    def __init__(self, change=None):
        super().__init__()
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)
        if change:
            change(self)

    def forward(self, x):
        return self.second(self.first(x).tanh())

    def remember(self, value, seen=[]):  # noqa: B006
        seen.append(value)


class Forgetful:
    def __init__(self):
        self.value = 1

    def __getstate__(self):
        return {}


class ForgetfulList(list):
    def __reduce__(self):
        return ForgetfulList, ()


class Watching:
    def __init_subclass__(cls):
        pass


def holding(make):
    return lambda net: setattr(net, "held", make(net))


def build(change=None):
    torch.manual_seed(0)
    return Example(Net(change), (randn(4, 6),))


def copier(change=None):
    """Makes copies, and gives None where the factory is called."""
    factory = partial(build, change)
    if (instance := templates.copier(factory(), factory)) is None:
        return None

    def make():
        built = []
        example = instance(lambda: built.append(factory()) or built[0])
        return None if built else example

    return make


def fields(net):
    net.second.weight = net.first.weight
    net.first.bias.requires_grad_(False).decays = False
    net.register_buffer("strided", torch.arange(12.0).view(3, 4).t()[1:])
    net.held = Forgetful(), net.forward, weakref.ref(net.first), SETTINGS, TABLE, np.arange(3)
    net.activation, net.shallow = lambda x: x.relu(), copy.copy(net.first)


def test_a_copy_is_shaped_as_a_build_is():
    original, make = build(fields).model, copier(fields)
    net, other = make().model, make().model
    torch.testing.assert_close(net.state_dict(), original.state_dict(), rtol=0, atol=0)
    assert net.second.weight is net.first.weight is not other.first.weight
    assert (net.first.bias.requires_grad, net.first.bias.decays) == (False, False)
    assert (net.strided.stride(), net.strided.storage_offset()) == ((1, 4), 1)
    forgetful, method, reference, settings, table, array = net.held
    assert (forgetful.value, method.__self__, reference()) == (1, net, net.first)
    assert settings is SETTINGS
    assert table is TABLE
    assert not np.shares_memory(array, other.held[-1])
    assert net.shallow is not net.first
    assert net.shallow._parameters is net.first._parameters


def closures(net):
    count = 0

    def counting(layer, args, output, owner=net):
        nonlocal count
        count += 1
        owner.seen = layer

    net.first.register_forward_hook(counting)
    net.report = lambda: (net, count)


def test_the_closures_and_hooks_of_a_copy_are_its_own():
    make = copier(closures)
    used, unused = make().model, make().model
    used(randn(2, 6))
    assert (used.report(), used.seen) == ((used, 1), used.first)
    assert unused.report() == (unused, 0)


def local_class(net):
    class Counting(nn.Linear):
        calls = []  # noqa: RUF012

        @classmethod
        def count(cls):
            return len(cls.calls)

        def forward(self, x):
            Counting.calls.append(net)
            return super().forward(x)

    net.first = Counting(6, 6)


def test_a_class_that_the_factory_defines_is_each_copys_own():
    make = copier(local_class)
    used, unused = make().model, make().model
    assert used(x := randn(2, 6)).equal(build(local_class).model(x))
    assert (used.first.calls, used.first.count(), unused.first.count()) == ([used], 1, 0)


def normed(net):
    nn.utils.parametrizations.spectral_norm(net.first)


def test_a_parametrized_layer_is_copied():
    make, x = copier(normed), randn(2, 6)
    plain, other = make().model, make().model
    nn.utils.parametrize.remove_parametrizations(plain.first, "weight")  # It changes the class.
    with nn.utils.parametrize.cached():
        assert other(x).equal(build(normed).model(x))
        assert other.first.weight is other.first.weight is not make().model.first.weight


def test_a_view_of_a_global_is_one_in_each_copy():
    held = copier(holding(lambda net: TABLE[1:]))().model.held
    assert held.data_ptr() == TABLE[1:].data_ptr()


def test_a_buffer_of_a_copy_can_be_resized():
    net = copier(lambda net: net.register_buffer("noise", torch.zeros(1 << 14)))().model
    assert net.noise.resize_(1 << 15).fill_(1).sum() == 1 << 15


def wide(net):
    net.first = nn.Linear(128, 128)  # Large enough to be copied only on a write.


WRITES = {
    "in place": lambda weight: weight.detach().mul_(2),
    "through data": lambda weight: weight.data[0].zero_(),
    "through NumPy": lambda weight: weight.detach().numpy().fill(0),
    "as out": lambda weight: torch.ones(128, 128, out=weight.detach()),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_to_one_copy_reaches_no_other(write):
    make, expected = copier(wide), build(wide).model.first.weight
    earlier, written = make().model, make().model
    write(written.first.weight)
    assert not written.first.weight.equal(expected)
    assert earlier.first.weight.equal(expected)
    assert make().model.first.weight.equal(expected)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_what_is_read_from_a_copy_outlives_it_and_its_template(write):
    weight, expected = copier(wide)().model.first.weight, build(wide).model.first.weight
    values = trees.to_numpy(weight.t()[1:, ::2], copy=False)
    gc.collect()
    write(weight)
    np.testing.assert_array_equal(trees.to_numpy(weight, copy=False), weight.detach())
    del weight
    _reusing_the_memory = [torch.zeros(128, 128) for _ in range(8)]
    if torch.__version__ >= "2.5":
        np.testing.assert_array_equal(values, expected.detach().t()[1:, ::2])


def array_and_tensor(net):
    return (array := np.ones(3)), torch.from_numpy(array)


UNCOPYABLE = {
    "a new class with a metaclass": holding(lambda net: ABCMeta("Local", (), {})()),
    "a new class that its base hears of": holding(lambda net: type("Local", (Watching,), {})()),
    "a table of identities": holding(lambda net: OrderedDict({id(net): net.first})),
    "a hook on a weight": lambda net: net.first.weight.register_hook(torch.neg),
    "a graph": holding(lambda net: net.first.weight * 2),
    "a gradient": lambda net: net.first.bias.sum().backward(),
    "a view of a weight": holding(lambda net: net.first.weight.detach()[0]),
    "a tensor on an array": holding(array_and_tensor),
    "a view of an array": holding(lambda net: [array := np.ones(4), array[::2]]),
    "a lock": holding(lambda net: threading.Lock()),
    "a container that pickles its own way": holding(lambda net: ForgetfulList([1])),
    "a sparse tensor": holding(lambda net: torch.eye(2).to_sparse()),
    "a lazy layer": holding(lambda net: nn.LazyLinear(2)),
    "an identity": holding(id),
    "an unseeded draw": holding(lambda net: torch.tensor(np.random.default_rng().random())),
}


@pytest.mark.parametrize("change", UNCOPYABLE.values(), ids=UNCOPYABLE)
def test_what_a_copy_would_lose_is_refused(change):
    assert copier(change) is None


OUTSIDE = {
    "a dict": lambda: CACHE.update({len(CACHE): None}),
    "a tensor": lambda: TABLE.mul_(1),
    "an array": lambda: COUNTS.__iadd__(1),
    "a field of an object": lambda: SETTINGS.sizes.append(1),
    "a class attribute": lambda: setattr(Net, "calls", [1]),
    "a default argument": lambda: Net.remember(None, 1),
    "a function's cache": lambda: ones(ones.cache_info().currsize + 1),
}


@pytest.mark.parametrize("change", OUTSIDE.values(), ids=OUTSIDE)
def test_the_factory_is_called_once_after_a_change_that_it_may_reset(change):
    make = copier()
    assert make() is not None
    change()
    assert [make() is None for _ in range(3)] == [True, False, False]


@pytest.mark.parametrize("change", OUTSIDE.values(), ids=OUTSIDE)
def test_a_factory_that_changes_something_is_always_called(change):
    make = copier(lambda net: change())
    assert [make() for _ in range(3)] == [None] * 3


def test_a_factory_that_reads_what_has_changed_is_called_from_then_on():
    make = copier(holding(lambda net: len(CACHE)))
    CACHE[len(CACHE)] = None
    assert [make() for _ in range(3)] == [None] * 3


def test_there_is_no_copy_in_another_mode():
    make = copier()
    with torch.no_grad():
        assert make() is None


class Routed(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts = nn.ModuleList(nn.Identity() if i else nn.Tanh() for i in range(2))

    def forward(self, x):
        rows = [x[x[:, 0] == 1], x[x[:, 0] != 1]]
        return torch.cat([f(part) for f, part in zip(self.experts, rows, strict=True) if len(part)])


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.seen = function, []
        self.register_buffer("total", torch.zeros(6))

    def forward(self, *args):
        return self.function(self, *args)


def of(function):
    return partial(Function, function)


def normalised(*layers):
    return lambda: nn.Sequential(*layers, nn.BatchNorm1d(2 if layers else 6))


NONE, PATH, TYPICAL = set(), {"two samples"}, {"two samples", "two typical samples"}
CUTS = {
    "plain": (Net, TYPICAL),
    "normalised maps": (normalised(nn.Unflatten(1, (2, 3))), TYPICAL),
    "normalised vectors": (normalised(), PATH),
    "a loss": (of(lambda m, x: x.sum()), PATH),
    "a mask": (of(lambda m, x: x * (x < 2)), PATH),
    "one output for both": (of(lambda m, x: (x - 1.5).abs()), PATH),
    "steps in time": (of(lambda m, x: x.cumsum(0)), PATH),
    "a path for the second sample": (Routed, NONE),
    "a fixed size": (of(lambda m, x: x.reshape(4, 6)), NONE),
    "NaN for two": (of(lambda m, x: x[2:].mean(0)), NONE),
    "a buffer that it writes to": (of(lambda m, x: x + m.total.data.add_(x[1])), NONE),
    "a list that it adds to": (of(lambda m, x: m.seen.append(len(x)) or x), NONE),
    "a global that it adds to": (of(lambda m, x: CACHE.update({len(CACHE): None}) or x), NONE),
}


@pytest.mark.parametrize(("make", "expected"), CUTS.values(), ids=CUTS)
def test_a_batch_is_cut_only_if_two_samples_show_as_much(make, expected):
    def example(rows=4):
        torch.manual_seed(0)
        return Example(make(), (torch.arange(float(rows)).expand(6, rows).t(),))

    assert cutting.sound_cuts(example(), example) == expected
    assert cutting.sound_cuts(example(3), example) == NONE


def test_samples_with_labels_are_not_typical():
    def example():
        return Example(Function(lambda m, x, y: x * y), (randn(4, 6), torch.ones(4, 1)))

    assert cutting.sound_cuts(example(), example) == PATH


def test_a_cut_keeps_the_first_and_last_of_each_batched_input():
    x, lengths = randn(5, 3, requires_grad=True), torch.arange(5)
    example = cutting.cut(Example(None, (x, TABLE), {"lengths": lengths}))
    assert example.args[0].equal(x[[0, 4]])
    assert example.args[0].is_leaf
    assert example.args[0].requires_grad
    assert example.args[1] is TABLE
    assert example.kwargs["lengths"].tolist() == [0, 4]


def cells(factory):
    results = nncompat.check(factory, targets=TARGET)
    return {
        (cell.case, cell.target): (cell.status, [(f.message, f.line) for f in cell.findings])
        for cell in results.cells
    }


def test_a_large_model_is_built_a_few_times_and_mostly_run_on_two_samples():
    builds, batches = [], Counter()

    def make():
        builds.append(None)
        return nn.Linear(512, 512), (randn(8, 512),)

    with nn.modules.module.register_module_forward_pre_hook(
        lambda _, args: batches.update([len(args[0])])
    ):
        assert nncompat.check(make, targets="torch:cpu").ok
    assert len(builds) < 15
    assert batches[2] > batches[8]


class WrongInDoubleOnAPair(nn.Linear):
    def forward(self, x):
        assert len(x) != 2 or x.dtype != torch.float64
        return super().forward(x)


@pytest.mark.parametrize(("samples", "status"), [(8, "pass"), (2, "fail")])
def test_what_fails_only_on_a_cut_batch_is_no_finding(samples, status):
    found = cells(lambda: (WrongInDoubleOnAPair(512, 512), (randn(samples, 512),)))
    assert found["runs-in-float64", TARGET][0] == status


class PositivesOnly(nn.Linear):
    def __init__(self):
        super().__init__(512, 512)
        self.anchor = randn(512)

    def forward(self, x, labels):
        return ((super().forward(x) - self.anchor.to(x)).square().mean(1) * labels).sum()


def test_a_bug_that_only_the_middle_of_the_batch_shows_is_found():
    found = cells(lambda: (PositivesOnly(), (randn(4, 512), torch.tensor([0, 1, 1, 0]))))
    assert found["checkpoint-restores-the-model", TARGET][0] == "fail"


def test_no_copy_outlives_a_check():
    def weights():
        gc.collect()
        return sum(type(o) is torch.Tensor and o.numel() == 513 * 512 for o in gc.get_objects())

    nncompat.check(lambda: nn.Linear(512, 513), keyword="model-builds")
    assert weights() == 0


def test_a_case_that_declares_no_shortcut_gets_the_factory_and_the_whole_batch(monkeypatch):
    builds = []

    def make():
        builds.append(None)
        return nn.Linear(512, 512), (randn(8, 512),)

    @nncompat.case(kind="api", source="", fix="", any_model=True)
    def own(trial):
        """Each build is a call."""
        trial.build()
        before = len(builds)
        trial.expect(len(trial.build().args[0]) == 8 and len(builds) == before + 1, "it is not")

    monkeypatch.setitem(nncompat.registry.cases(), "own", own)
    results = nncompat.check(make, targets="torch:cpu", keyword="own or model-builds")
    assert {cell.case: cell.status for cell in results.cells}["own"] == "pass"


def recalling(monkeypatch, experiment, make, **options):
    """What `experiment` gives each of two cases."""
    found = []

    def own(trial):
        """It recalls."""
        found.append(trial.recall(experiment))
        trial.expect(True, "")

    for name in "own-1", "own-2":
        declare = nncompat.case(id=name, kind="api", source="", fix="", any_model=True, **options)
        monkeypatch.setitem(nncompat.registry.cases(), name, declare(own))
    results = nncompat.check(make, targets=TARGET, keyword="own-1 or own-2")
    return found, [cell.status for cell in results.cells]


def large():
    return nn.Linear(512, 512), (randn(8, 512),)


FIRST_DRAW = torch.rand((), generator=torch.Generator().manual_seed(0)).item()


def sampling(trial):
    return len(trial.build().args[0]), torch.rand(()).item(), object()


def test_cases_share_one_run_of_an_experiment_on_the_whole_batch(monkeypatch):
    (first, second), _ = recalling(monkeypatch, sampling, large, shortcuts=["copy", "two samples"])
    assert first is second
    assert first[:2] == (8, FIRST_DRAW)


@pytest.mark.parametrize(
    ("make", "shortcuts"), [(large, []), (lambda: (Net(), (randn(8, 6),)), ["copy"])]
)
def test_without_the_shortcut_each_case_runs_it_with_that_seed(monkeypatch, make, shortcuts):
    (first, second), _ = recalling(monkeypatch, sampling, make, shortcuts=shortcuts)
    assert first is not second
    assert first[1] == second[1] == FIRST_DRAW


def mixes_devices(trial):
    torch.ones(2, device="cuda") + torch.ones(2)


@pytest.mark.parametrize("experiment", [lambda trial: trial.expect(False, "no"), mixes_devices])
def test_an_experiment_that_goes_wrong_passes_in_no_cell(monkeypatch, experiment):
    assert recalling(monkeypatch, experiment, large, shortcuts=["copy"])[1] == ["fail", "blocked"]


class FreezesItself(nn.Linear):
    def forward(self, x):
        self.bias.requires_grad_(False)
        return super().forward(x)


def test_a_weight_that_the_first_step_leaves_out_is_not_taken_to_be_trained():
    found = cells(lambda: (FreezesItself(512, 512), (randn(2, 512),)))
    assert found["parameters-get-gradients", TARGET][0] in ("fail", "blocked")


@pytest.mark.parametrize("path", sorted(DATA.glob("bugs/*.py")), ids=lambda path: path.stem)
def test_the_corpus_has_the_same_cells_with_shortcuts(path, monkeypatch):
    def checked():
        monkeypatch.delitem(sys.modules, path.stem, raising=False)
        monkeypatch.syspath_prepend(path.parent)
        module = __import__(path.stem)
        return cells(getattr(module, "buggy", module.fixed))

    expected = checked()
    monkeypatch.setattr(adapter, "_LARGE", 0)
    assert checked() == expected
