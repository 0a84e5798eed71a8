"""The process of `nncompat exec`.

It writes each event to a log as it happens, so that a crash loses none and children can add theirs.
"""

import atexit
import faulthandler
import os
import runpy
import sys
import threading
import traceback
from contextlib import ExitStack
from functools import partial
from itertools import count
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from nncompat import locations
from nncompat.errors import describe
from nncompat.results import Finding, TargetInfo
from nncompat.simulation import limits, session
from nncompat.targets import SIMULATED, inspect_target

_for_good = ExitStack()


class Ending(msgspec.Struct):
    device_calls: int
    host_calls: int
    not_simulated: list[str]
    notes: list[str]

    def add(self, child: "Ending") -> None:
        self.device_calls += child.device_calls
        self.host_calls += child.host_calls
        self.not_simulated = list(dict.fromkeys([*self.not_simulated, *child.not_simulated]))
        self.notes = list(dict.fromkeys([*self.notes, *child.notes]))

    @property
    def share(self) -> str:
        total = self.device_calls + self.host_calls
        return f"{self.device_calls:,} of {total:,} operations ran on the simulated device"


class Event(msgspec.Struct):
    target: TargetInfo | None = None
    finding: Finding | None = None
    ending: Ending | None = None
    child: Ending | None = None


class _Enough(BaseException):
    """Ends the script, past its `except Exception`."""


def _stop_after(steps: int) -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook

    taken = count(1)

    def stepped(*_: object) -> None:
        if next(taken) >= steps:
            raise _Enough

    register_optimizer_step_post_hook(stepped)


def _failure(message: str, error: BaseException) -> Finding:
    at = locations.of_error(error)
    return Finding(
        kind="device" if limits.is_about_devices(error) else "script",
        message=message,
        expected="The script runs to its end.",
        file=at and locations.display(at.file),
        line=at and at.line,
        blames="line" if at else "model",
        fix="Correct that line. If the script runs without nncompat, look at what it does on CUDA.",
    )


def _judge_error(error: Exception, who: str, simulation: session.Simulation) -> None:
    if reason := limits.beyond_simulation(error):
        simulation.not_simulated.append(reason)
    else:
        simulation.add(error, _failure(f"{who} raises {describe(error)}", error))


def _run_as_main(script: str) -> None:
    """Not by runpy's public calls, which drop the module before threads and exit handlers end."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    if script == "-m":
        sys.path.insert(0, str(Path.cwd()))
        vars(runpy)["_run_module_as_main"](sys.argv.pop(1))  # As Python itself does.
    else:
        sys.path.insert(0, str(Path(script).resolve().parent))
        module.__file__ = file = str(Path(script).absolute())
        exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))


def _run(script: str, simulation: session.Simulation) -> None:
    try:
        _run_as_main(script)
    except _Enough:
        simulation.note("--steps ended the script, so the rest of it was not judged.")
    except KeyboardInterrupt:
        simulation.not_simulated.append("the script was interrupted")
    except SystemExit as error:
        if error.code:
            if not isinstance(error.code, int):
                print(error.code, file=sys.stderr)
            if not simulation.not_simulated:
                simulation.add(error, _failure(f"the script exits with {error.code!r}", error))
    except Exception as error:
        frames = error.__traceback__
        while frames and not locations.is_user_code(frames.tb_frame.f_code.co_filename):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        _judge_error(error, "the script", simulation)


def _exit_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(1)


def _write(log: str, **fields: Any) -> None:
    with Path(log).open("ab", buffering=0) as file:
        file.write(msgspec.json.encode(Event(**fields)) + b"\n")


def _ending(simulation: session.Simulation) -> Ending:
    counts = simulation.device_calls, simulation.host_calls
    return Ending(*counts, simulation.not_simulated, simulation.notes)


def _begin(log: str, root: Path) -> session.Simulation:
    """For the script's process, and for each that it spawns. No failure in those goes unseen."""
    locations.root = root  # The script may change directory.
    simulation = session.Simulation(
        keep_going=True,
        on_finding=lambda finding: _write(log, finding=finding),
        for_children=partial(_begin, log, root),
    )
    plain_bootstrap, plain_hook = vars(BaseProcess)["_bootstrap"], threading.excepthook

    def bootstrap(process: BaseProcess, *args: Any, **kwargs: Any) -> Any:
        simulation.device_calls = simulation.host_calls = 0
        if code := plain_bootstrap(process, *args, **kwargs):
            simulation.not_simulated.append(f"a child process exits with code {code}")
        _write(log, child=_ending(simulation))
        return code

    def excepthook(raised: Any) -> None:
        plain_hook(raised)
        if isinstance(raised.exc_value, Exception):
            _judge_error(raised.exc_value, "a thread", simulation)

    setattr(BaseProcess, "_bootstrap", bootstrap)  # noqa: B010
    threading.excepthook = excepthook
    return simulation


def main(log: str, lifeline: str, steps: str, script: str, *arguments: str) -> None:
    faulthandler.enable()
    threading.Thread(target=_exit_with_parent, args=[int(lifeline)], daemon=True).start()
    _write(log, target=(target := inspect_target(SIMULATED)))
    if not target.available:
        return
    sys.argv, process = [script, *arguments], os.getpid()
    simulation = _begin(log, Path.cwd())

    def end() -> None:
        if os.getpid() == process:
            _write(log, ending=_ending(simulation))

    # It stays on while Python ends the script's threads and children, and calls its exit handlers.
    atexit.register(end)
    _for_good.enter_context(session.simulating(simulation))
    if int(steps):
        _stop_after(int(steps))
    _run(script, simulation)
