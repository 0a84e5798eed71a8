"""A copy that stands in for a build is just like one, or else there is none."""

import copy
import gc
import threading
import weakref
from abc import ABCMeta
from collections import OrderedDict
from functools import lru_cache, partial
from types import SimpleNamespace

import numpy as np
import pytest

from nncompat import Example

torch = pytest.importorskip("torch")
nn, randn = torch.nn, torch.randn

from nncompat.frameworks.torch import templates, trees  # noqa: E402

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
