"""Running a user's script on simulated CUDA, in a process of its own, and judging it."""

import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
from msgspec.structs import replace

from nncompat.errors import UsageError
from nncompat.planning import assemble
from nncompat.results import CaseInfo, Cell, Finding, Results, Status, TargetInfo
from nncompat.running import script_process
from nncompat.running.script_process import Ending, Event
from nncompat.settings import Waiver, apply_waivers
from nncompat.targets import SIMULATED

CASE = "script-runs-on-cuda"
_INFO = CaseInfo(
    kind="device",
    summary="The script uses the GPU, and runs to its end with every tensor in its place.",
    source="https://docs.pytorch.org/docs/stable/notes/cuda.html",
)
_GRACE = 5.0  # Seconds that a script gets to end after an interrupt.


def require_readable(script: str) -> None:
    try:
        compile(Path(script).read_bytes(), script, "exec", dont_inherit=True)
    except OSError as error:
        raise UsageError(f"{script} cannot be read: {error.strerror}") from error
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{script} is not a Python script: {error}") from error


def require_module(name: str) -> None:
    """Looks where `python -m` does, but imports none of the user's packages."""
    top, *inner = name.split(".")
    is_named = top not in ("", "__main__")
    spec = is_named and (PathFinder.find_spec(top, [str(Path.cwd()), *sys.path]) or find_spec(top))
    for part in (*inner, "__main__"):
        if not spec or not (folders := spec.submodule_search_locations):
            break
        spec = PathFinder.find_spec(part, list(folders))
    if not spec or part != "__main__" or not spec.has_location:
        raise UsageError(f"there is no module {name} to run; -m takes a name such as pkg.train")


def _wait(process: subprocess.Popen[bytes], timeout: float | None, stop: threading.Event) -> bool:
    """Returns whether it ran out of time."""
    deadline = time.monotonic() + (timeout or float("inf"))
    while process.poll() is None and time.monotonic() < deadline and not stop.wait(0.02):
        pass
    if process.poll() is not None:
        return False
    process.send_signal(signal.SIGINT)
    try:
        process.wait(_GRACE)
    except subprocess.TimeoutExpired:
        process.kill()
    return not stop.is_set()


def _events(
    command: Sequence[str], steps: int | None, timeout: float | None, stop: threading.Event
) -> tuple[list[Event], int | None]:
    """What the process wrote, and its exit code, or None if it ran out of time."""
    lifeline, held = os.pipe()
    with NamedTemporaryFile(prefix="nncompat-") as log, os.fdopen(held), os.fdopen(lifeline):
        start = f"import sys; from {script_process.__name__} import main; main(*sys.argv[1:])"
        python = [sys.executable, "-P", "-c", start]
        arguments = [*python, log.name, str(lifeline), str(steps or 0), *command]
        with subprocess.Popen(arguments, pass_fds=[lifeline]) as process:
            is_late = _wait(process, timeout, stop)
        whole_lines = log.read().rpartition(b"\n")[0]
    events = msgspec.json.Decoder(Event).decode_lines(whole_lines)
    return events, None if is_late else process.returncode


def _judge(findings: list[Finding], ending: Ending | None, code: int | None) -> tuple[Status, str]:
    if code is None:
        return Status.TIMEOUT, "the script is not done in time"
    if ending is None or code:  # Native code may yet crash as the interpreter shuts down.
        how = f"is killed by signal {-code}" if code < 0 else f"exits abruptly with code {code}"
        return Status.CRASH, f"the script's process {how}"
    if findings:
        return Status.FAIL, ending.share
    if ending.not_simulated:
        return Status.NOT_APPLICABLE, "; ".join(dict.fromkeys(ending.not_simulated))
    if not ending.device_calls:
        hint = "if it has an option such as --cuda, give it"
        return Status.NOT_APPLICABLE, f"the script never used the device; {hint}"
    return Status.PASS, ending.share


def run_script(
    command: Sequence[str],
    steps: int | None,
    timeout: float | None,
    waivers: Sequence[Waiver],
    stop: threading.Event,
) -> tuple[Results, Ending | None]:
    """`command` is as Python takes it: a script, or -m and a module, and then arguments."""
    started = time.perf_counter()
    events, code = _events(command, steps, timeout, stop)
    target = next((event.target for event in events if event.target), TargetInfo())
    ending = next((event.ending for event in events if event.ending), None)
    for event in events:
        if ending and event.child:
            ending.add(event.child)
    # Each of the script's processes reports what it meets.
    findings = list({(f.where, f.message): f for e in events if (f := e.finding)}.values())
    status, reason = _judge(findings, ending, code)
    if not target.available:
        status, reason = Status.UNAVAILABLE, f"{target.reason}. {target.remedy}"
    elif stop.is_set():
        status, reason = Status.FAIL if findings else Status.NOT_APPLICABLE, "it was interrupted"
    elif status in (Status.CRASH, Status.TIMEOUT):
        fix = "Let it end by returning or with sys.exit. To end a long one, give --steps."
        findings.append(Finding(kind="script", message=reason, expected=_INFO.summary, fix=fix))
    options = [f"--steps={steps}"] if steps else []
    cell = Cell(
        case=CASE,
        subject=command[command[0] == "-m"],
        target=str(SIMULATED),
        status=status,
        reason=reason,
        findings=findings,
        rerun=shlex.join(["nncompat", "exec", *options, *command]),
        seconds=round(time.perf_counter() - started, 4),
    )
    notes = [*ending.notes, *(ending.not_simulated if findings else ())] if ending else []
    cell = apply_waivers(cell, waivers)
    targets = {cell.target: replace(target, requested=True)}
    results = assemble([cell], targets, [cell.subject or ""], notes, {CASE: _INFO})
    if stop.is_set():
        results.unfinished = "the script was interrupted"
    elif cell.status is Status.KNOWN and ending and ending.not_simulated:
        results.unfinished = ending.not_simulated[0]
    return results, ending
