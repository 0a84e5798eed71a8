"""One use of the simulation: what it found, and how much ran on the device."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

from nncompat.errors import NotSimulated, Unavailable
from nncompat.results import Finding

if TYPE_CHECKING:
    import torch

OLDEST_PYTORCH = "2.5"


@dataclass
class Simulation:
    keep_going: bool = False
    findings: list[Finding] = field(default_factory=list)
    device_calls: int = 0  # Those that computed a tensor there.
    device_tensors: int = 0  # Those that only made one there, or moved one.
    host_calls: int = 0
    not_simulated: list[str] = field(default_factory=list)  # What was refused.
    notes: list[str] = field(default_factory=list)  # What ran, but was not fully judged.
    read_memory: bool = field(default=False, repr=False)
    # Where tensors belong, so that one anywhere else is the stray. By default, on CUDA.
    home: torch.device | None = field(default=None, repr=False)
    on_finding: Callable[[Finding], None] | None = field(default=None, repr=False)
    # Makes the simulation of a spawned process. By default, that one raises.
    for_children: Callable[[], Simulation] | None = field(default=None, repr=False)
    causes: set[Hashable] = field(default_factory=set, repr=False)

    def add(self, cause: Hashable, finding: Finding) -> None:
        if cause not in self.causes:
            self.causes.add(cause)
            self.findings.append(finding)
            if self.on_finding:
                self.on_finding(finding)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def refuse(self, what: str) -> NoReturn:
        error = NotSimulated(f"{what} cannot be simulated")
        if str(error) not in self.not_simulated:
            self.not_simulated.append(str(error))
        raise error


active: list[Simulation] = []  # They nest, and the innermost is told what happens.


def current() -> Simulation:
    return active[-1]


def require_pytorch(oldest: str = OLDEST_PYTORCH) -> None:
    try:
        import torch
    except ImportError as error:
        reason = f"PyTorch cannot be imported ({error})"
        raise Unavailable(reason, "Install nncompat's `torch` extra.") from error
    if torch.__version__ < oldest:
        remedy = f"Install PyTorch {oldest} or later."
        raise Unavailable(f"PyTorch is {torch.__version__}", remedy)


@contextmanager
def simulating(simulation: Simulation, imports_see_it: bool = True) -> Iterator[Simulation]:
    """Unless `imports_see_it`, a module that asks for a GPU while it is imported gets the truth."""
    require_pytorch()
    from nncompat.simulation import machine

    with machine.running(simulation, imports_see_it):
        yield simulation


@contextmanager
def simulate_cuda(keep_going: bool = False) -> Iterator[Simulation]:
    """Within the block, PyTorch has one GPU, and raises where a real one would.

    With `keep_going`, a misplaced tensor is moved instead, and the result's `findings` say which.
    """
    with simulating(Simulation(keep_going)) as simulation:
        yield simulation
