"""The device's random numbers. They have a state of their own, and differ from the host's."""

import re
import struct
import sys
import zlib
from collections.abc import Container, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from nncompat.simulation import devices, marks, strays
from nncompat.simulation.marks import CUDA, HOST
from nncompat.simulation.patching import Patches

# What ATen tags `nondeterministic_seeded`, and the Python functions that call those.
RANDOM = re.compile(
    r"(rand|randn|randint)(_like)?|randperm|(bernoulli|normal|rrelu|.*dropout(\dd)?)_?|binomial"
    r"|(cauchy|exponential|geometric|log_normal|random|uniform|kaiming_uniform|trunc_normal)_"
    r"|multinomial|poisson|_sample_dirichlet|_standard_gamma|gumbel_softmax|fractional_max_pool.*"
    r"|scaled_dot_product_attention|multi_head_attention_forward|(svd|pca)_lowrank|lobpcg"
    r"|lstm|gru|rnn_tanh|rnn_relu"
)
_HostGenerator = torch.Generator
_STATE = struct.Struct("<QQ")  # As on a GPU: a seed, and how far its stream has been used.


class DeviceGenerator(_HostGenerator):
    """The host's engine, which is seeded anew from that state after each draw."""

    def __new__(cls) -> "DeviceGenerator":
        generator = super().__new__(cls)
        return generator.manual_seed(super(cls, generator).initial_seed())

    def __init__(self) -> None:
        pass

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return CUDA

    def manual_seed(self, seed: int) -> "DeviceGenerator":
        super().manual_seed(seed)  # Which checks it, and takes a negative one too.
        self._seed = super().initial_seed()
        return self.set_offset(0)

    def initial_seed(self) -> int:
        return self._seed

    def seed(self) -> int:
        return self.manual_seed(super().seed()).initial_seed()

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> "DeviceGenerator":
        self._offset = offset
        super().manual_seed(zlib.crc32(_STATE.pack(self._seed, offset)))  # It uses only 32 bits.
        return self

    def get_state(self) -> torch.Tensor:
        with torch._C.DisableTorchFunction():
            return torch.tensor(list(_STATE.pack(self._seed, self._offset)), dtype=torch.uint8)

    def set_state(self, new_state: torch.Tensor) -> "DeviceGenerator":
        if _is_state(new_state, (8, 16)):  # The first releases had no offset.
            self._seed, offset = _STATE.unpack(bytes(new_state.tolist()).ljust(16, b"\0"))
            self.set_offset(offset)
        return self

    def __reduce__(self) -> Any:
        return _restored, (self._seed, self._offset)


def _restored(seed: int, offset: int) -> Any:
    return DeviceGenerator().manual_seed(seed).set_offset(offset)


def _is_state(state: torch.Tensor, sizes: Container[int]) -> bool:
    """Otherwise, that is reported."""
    place = marks.on_storage(marks.holder(state))
    if state.dtype is not torch.uint8 or (place and place.device is not HOST):
        fix = "Keep the state on the CPU: call .cpu() on it after loading with a map_location."
        strays.report_call(TypeError("RNG state must be a torch.ByteTensor"), fix)
    if state.numel() not in sizes:
        fix = "Give each generator a state that came from its own kind of device."
        strays.report_call(RuntimeError("RNG state is wrong size"), fix)
    return state.numel() in sizes


def _generator(device: Any = "cpu") -> Any:
    return DeviceGenerator() if devices.is_accelerator(device) else _HostGenerator(device)


default = DeviceGenerator()


@contextmanager
def _drawing_from(generator: DeviceGenerator, engine: torch.Generator) -> Iterator[None]:
    """`engine` is what the call will use. A call that draws nothing leaves the state as it is."""
    state_of, set_state = _HostGenerator.get_state, _HostGenerator.set_state
    own, start = state_of(engine), state_of(generator)
    set_state(engine, start)
    try:
        yield
    finally:
        has_drawn = not torch.equal(state_of(engine), start)
        set_state(engine, own)
        if has_drawn:
            generator.set_offset(generator.get_offset() + 4)


def drawing_on(
    device: torch.device, name: str, kwargs: dict[str, Any]
) -> AbstractContextManager[None]:
    if (generator := kwargs.get("generator")) is not None:
        found = "cuda" if isinstance(generator, DeviceGenerator) else "cpu"
        if (found == "cpu") != (device is HOST):
            message = f"Expected a '{device.type}' device type for generator but found '{found}'"
            fix = "Make the generator with torch.Generator(device), for the device that draws."
            strays.report_call(RuntimeError(message), fix)
        if found == "cuda":
            return _drawing_from(generator, generator)
    elif device is not HOST and RANDOM.fullmatch(name):
        return _drawing_from(default, torch.default_generator)
    return nullcontext()


def _set_state(new_state: torch.Tensor, device: Any = None) -> None:
    default.set_state(new_state)


def _set_hosts_state(new_state: torch.Tensor) -> None:
    if _is_state(new_state, range(_STATE.size + 1, sys.maxsize)):  # It has had several sizes.
        torch.default_generator.set_state(new_state)


def install(patches: Patches) -> None:
    cuda = torch.cuda
    patches.constructor(torch, "Generator", _generator)
    patches.value(cuda, "default_generators", (default,))
    for name in "manual_seed", "manual_seed_all":
        patches.function(cuda, name, lambda seed: default.manual_seed(int(seed)) and None)
    for name in "seed", "seed_all":
        patches.function(cuda, name, lambda: default.seed() and None)
    patches.function(cuda, "initial_seed", default.initial_seed)
    patches.function(cuda, "get_rng_state", lambda device=None: default.get_state())
    patches.function(cuda, "get_rng_state_all", lambda: [default.get_state()])
    patches.function(cuda, "set_rng_state", _set_state)
    patches.function(
        cuda, "set_rng_state_all", lambda new_states: _set_state(next(iter(new_states)))
    )
    patches.function(torch, "set_rng_state", _set_hosts_state)
