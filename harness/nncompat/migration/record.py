"""Starting the recorder in the old environment."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nncompat.errors import UsageError
from nncompat.migration.recorder.store import MANIFEST
from nncompat.results import plural, printable

_RECORDER = Path(__file__).with_name("recorder") / "__main__.py"


def record(
    python: str,
    output: Path,
    subject: str,
    arguments: Sequence[str],
    inputs: Sequence[str],
    steps: int | None,
    megabytes: int,
    as_module: bool = False,
) -> dict[str, Any]:
    """Write the recording, whole or not at all, and return its manifest."""
    interpreter = _interpreter(python)
    with _scratch(output) as folder:
        made, refusal = folder / "recording", folder / "refusal"
        job = {"python": python, "subject": subject, "steps": steps, "budget": megabytes << 20}
        job |= {"output": str(made), "refusal": str(refusal)}
        job |= _task(subject, arguments, inputs, folder, as_module)
        # Encoded as paths are, so that they name the same files whatever its locale is.
        (folder / "job.json").write_bytes(os.fsencode(json.dumps(job, ensure_ascii=False)))
        code = _run([interpreter, str(_RECORDER), str(folder / "job.json")])
        if refusal.exists():
            raise UsageError(refusal.read_text("utf-8", "replace"))
        if code >= 0 and (folder / "job.json").exists():
            raise UsageError(f"{python} did not start the recorder; it must be Python 3.6 or later")
        if not _is_recording(made):
            how = f"is killed by signal {-code}" if code < 0 else f"exits with code {code}"
            raise UsageError(f"{python} {how} before the recording is written")
        with zipfile.ZipFile(made) as archive:
            manifest: dict[str, Any] = json.loads(archive.read(MANIFEST))
        if manifest["calls"] or manifest["models"]:
            made.replace(output)
    return manifest


def summary(manifest: dict[str, Any], output: Path) -> tuple[list[str], bool]:
    """What to tell the user, and whether all went well."""
    calls, lines = manifest["calls"], []
    if failure := manifest["failure"]:
        lines.append(f"{manifest['subject']} fails in the old environment: {failure}")
    if calls or manifest["models"]:
        places = {(call["file"], call["line"]) for call in calls}
        models = [model["name"] for model in manifest["models"] if "problem" not in model]
        also = f" and the model{'s' * (len(models) > 1)} {', '.join(models)}" if models else ""
        size = output.stat().st_size / 2**20
        lines.append(
            f"Recorded {plural(len(calls), 'call')} from {plural(len(places), 'line')}"
            f"{also} under PyTorch {manifest['versions']['torch']}, in {output} ({size:.1f} MiB)."
        )
        lines += [
            f"The model {model['name']} was not recorded, as {model['problem']}."
            for model in manifest["models"]
            if "problem" in model
        ]
    else:
        lines.append(f"No call to PyTorch could be recorded, so {output} was not written.")
    # A script's calls are of use without its model, but a MODEL was asked for by name.
    is_script = os.path.isfile(manifest["subject"]) or ":" not in manifest["subject"]
    lost = not is_script and any("problem" in model for model in manifest["models"])
    return list(map(printable, lines)), bool(calls or manifest["models"]) and not (failure or lost)


def _interpreter(python: str) -> str:
    """An environment's folder stands for its Python."""
    inside = (os.path.join(python, name) for name in ("bin/python", "Scripts/python", "python"))  # noqa: PTH118
    if found := next(filter(None, map(shutil.which, (python, *inside))), None):
        return found
    raise UsageError(f"--python {python} is neither a program nor an environment's folder")


def _is_recording(path: Path) -> bool:
    """A checkpoint and an .npz file are ZIP files too."""
    try:
        with zipfile.ZipFile(path) as archive:
            return MANIFEST in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


@contextmanager
def _scratch(output: Path) -> Iterator[Path]:
    """Beside the output, so that the finished file takes its place in one step."""
    if os.path.exists(output) and not _is_recording(output):
        raise UsageError(f"{output} exists and is not a recording, so it is not replaced")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".nncompat-", dir=output.parent) as folder:
            yield Path(folder).absolute()
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from error


def _task(
    subject: str, arguments: Sequence[str], inputs: Sequence[str], folder: Path, as_module: bool
) -> dict[str, Any]:
    if as_module and not re.fullmatch(r"[\w-]+(\.[\w-]+)*(?<!\.py)", subject):
        raise UsageError(f"-m takes the name of a module, such as pkg.train, not {subject}")
    if as_module or os.path.isfile(subject):
        if subject.endswith(".ipynb"):
            raise UsageError(f"{subject} is a notebook; export it as a script to record it")
        if inputs:
            raise UsageError("--input is for a MODEL; a script makes its own inputs")
        return {"script": subject, "arguments": list(arguments), "as_module": as_module}
    if ":" not in subject:
        raise UsageError(f"there is no file {subject}")
    from nncompat.subjects import PythonModel, parse_model

    model = parse_model(subject, inputs, Path())
    if not isinstance(model, PythonModel):
        raise UsageError(f"{subject} is not a PyTorch model")
    if arguments:
        raise UsageError(f"a MODEL takes no arguments, and options come before it: {arguments[0]}")
    made = [_input(spec, folder / f"input-{i}", seed=i) for i, spec in enumerate(inputs)]
    return {"module": model.module, "attribute": model.attribute, "key": model.key, "inputs": made}


def _input(spec: str, path: Path, seed: int) -> dict[str, Any]:
    import numpy as np

    from nncompat import inputs

    values = inputs.make(spec, "float32", range(2), np.random.default_rng(seed))
    path.write_bytes(values.tobytes())
    return {"path": str(path), "dtype": values.dtype.name, "shape": values.shape}


def _run(command: list[str]) -> int:
    """Ctrl-C reaches the script, which ends and is recorded. SIGTERM is passed on."""
    try:
        process = subprocess.Popen(command)
    except OSError as error:
        raise UsageError(f"{command[0]} cannot be run: {error.strerror}") from error
    handlers = {
        signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
        signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: process.terminate()),
    }
    try:
        return process.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
