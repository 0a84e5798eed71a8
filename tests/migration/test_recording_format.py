"""A recording is untrusted data, and the recorder's code suits Python 3.6."""

import ast
import json
import random
import zipfile
from pathlib import Path

import pytest

from nncompat.errors import UsageError
from nncompat.migration import recorder
from nncompat.migration.recorder import operations
from nncompat.migration.recording import Recording
from support import DATA

SAMPLE = DATA / "formats" / "recording-1.rec"


def edited(folder, edit):
    with zipfile.ZipFile(SAMPLE) as old, zipfile.ZipFile(folder / "rec", "w") as new:
        manifest = json.loads(old.read("recording.json"))
        edit(manifest, next(call for call in manifest["calls"] if call["tensors"]))
        new.writestr("recording.json", json.dumps(manifest))
        for name in old.namelist()[1:]:
            new.writestr(name, old.read(name))
    return folder / "rec"


def nested(depth):
    value = 0
    for _ in range(depth):
        value = {"is": "sequence", "kind": "list", "items": [value]}
    return value


def test_format_1_opens():
    recording = Recording(SAMPLE)
    recording.check()
    assert (recording.release, recording.manifest.versions["python"]) == ("1.0.0", "3.6.15")
    assert recording.manifest.models[0].weights[0].shape == [20, 6]


NO_NUMBER = {"is": "plain", "dtype": "int", "text": "x"}
OBJECT = {"is": "object", "name": "torch.hub.load", "parts": {"is": "dict", "items": {}}}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m, c: m.update(format=4), "upgrade nncompat"),
        (lambda m, c: c.update(operation="os.getcwd"), "does not allow"),
        (lambda m, c: c.update(operation="torch.save"), "does not allow"),
        (lambda m, c: c["args"].update(items=[OBJECT]), "does not allow"),
        (lambda m, c: c["args"].update(items=[{"is": "constant", "name": "os.stat"}]), "not allow"),
        (lambda m, c: c["tensors"][0].update(offset=2**39), "too many elements"),
        (lambda m, c: c["results"].update(x=NO_NUMBER), "damaged"),
        (lambda m, c: c["kwargs"].update(items={"cdata": 1}), "does not allow"),
        (lambda m, c: c.update(args=nested(40)), "nested more than"),
        (lambda m, c: c.update(file=9), "a file is missing"),
        (lambda m, c: c.update(tensors=[]), "a tensor is missing"),
        (lambda m, c: c["tensors"][0].update(dtype="object"), "not a known type"),
        (lambda m, c: c["tensors"][0].update(data=10**6), "no item named"),
        (lambda m, c: c["tensors"][0].update(shape=[999], strides=[1]), "values are stored"),
        (lambda m, c: c["tensors"][0].update(shape=[2**39], tiled=True), "too many elements"),
        (
            lambda m, c: c["tensors"][0].update(
                indices=c["tensors"][0]["data"], sparse_dimensions=1, shape=[1], strides=None
            ),
            "sparse index is out of range",
        ),
    ],
)
def test_a_bad_recording_is_refused(tmp_path, edit, message):
    with pytest.raises(UsageError, match=message):
        Recording(edited(tmp_path, edit)).check()


def test_nothing_allowed_touches_files_code_or_settings():
    words = {name.rpartition(".")[2].rstrip("_") for name in operations.FUNCTIONS}
    unsafe = "load save from_file apply map register_hook set manual_seed eval getattr compile"
    assert not words & set(unsafe.split())


def test_damage_is_refused_or_harmless(tmp_path):
    generator, whole, refused = random.Random(0), SAMPLE.read_bytes(), 0
    for _ in range(150):
        data = bytearray(whole[: generator.choice([None, None, generator.randrange(len(whole))])])
        for _ in range(3):
            data[generator.randrange(len(data))] = generator.randrange(256)
        (tmp_path / "rec").write_bytes(data)
        try:
            Recording(tmp_path / "rec").check()
        except UsageError:
            refused += 1
    assert refused > 100


def test_the_recorder_has_only_old_syntax_and_imports():
    for path in Path(recorder.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"), feature_version=(3, 6))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and not node.level:
                names = [node.module]
            assert not {name.split(".")[0] for name in names} & {
                *("__future__", "dataclasses", "msgspec", "nncompat", "numpy", "pickle")
            }, path
