"""`nncompat run` and `list`, with cases and backends that another package provides."""

import os
import shlex
import signal
import time
from pathlib import Path

import pytest

HEADER = """
import ctypes, os, signal, sys, time
from pathlib import Path
from unittest.mock import patch
import nncompat
from nncompat import reference
case = nncompat.case(kind="extra", source="https://example.org", fix="Mend it.")
"""
NUMPY = ("-t", "reference:numpy")


def cases(project, **bodies):
    functions = (f'@case\ndef x_{k}(trial):\n    "It holds."\n    {v}\n' for k, v in bodies.items())
    project.install("nncompat.cases", HEADER + "".join(functions))


def test_a_run_prints_the_matrix_and_writes_the_report(project):
    code, output = project.run("run", "-k", "clone-then-flatten[siamese]", "-t", "*:numpy")
    assert code == 0
    assert "clone-then-flatten[siamese]  pass      known" in output
    legacy = project.cells(by="target")["legacy:numpy"]
    assert (legacy["subject"], legacy["findings"][0]["kind"]) == ("siamese", "clone")
    assert project.results["format"] == 1
    assert "numpy" in project.results["targets"]["reference:numpy"]["versions"]
    names = {path.name for path in (project.folder / "nncompat-report").iterdir()}
    assert names == {".gitignore", "index.html", "results.json"}
    assert project.run(*shlex.split(legacy["rerun"])[1:])[0] == 0
    assert [cell["status"] for cell in project.results["cells"]] == ["known"]


def test_each_way_of_dying_costs_one_cell(project):
    cases(
        project,
        segfault="ctypes.string_at(0)",
        native_hang="signal.signal(signal.SIGTERM, signal.SIG_IGN); ctypes.PyDLL(None).sleep(99)",
        exit="sys.exit(0)",
        hard_exit="print('bye', flush=True); os._exit(0)",
        interrupt="raise KeyboardInterrupt",
        poison="reference.get_backend('numpy').map = None; trial.expect(True, '')",
        silent="return",
        fine="trial.expect((reference.tensor([1]) + 1).item() == 2, '')",
    )
    assert project.run("run", "-k", "x-", "-j", "1", "--timeout", "2", *NUMPY)[0] == 1
    crashes = dict.fromkeys(
        ("x-segfault", "x-exit", "x-hard-exit", "x-interrupt", "x-poison"), "crash"
    )
    others = {"x-native-hang": "timeout", "x-silent": "fail", "x-fine": "pass"}
    assert {k: v for k, v in project.statuses().items() if k.startswith("x-")} == crashes | others
    cells, source = project.cells(), (project.folder / "site/plugin.py").read_text().splitlines()
    for case, text in {
        "x-segfault": "string_at",
        "x-native-hang": "sleep",
        "x-exit": "exit",
    }.items():
        assert text in source[cells[case]["findings"][0]["line"] - 1]
    assert "code 0, after printing 'bye'" in cells["x-hard-exit"]["reason"]


def test_a_death_is_seen_whatever_became_of_the_pipe(project):
    cases(
        project,
        forks="os.fork() or time.sleep(99); os._exit(3)",
        starts="os.system('sleep 99 &'); os._exit(4)",
        closes="os.closerange(3, 999); time.sleep(99)",
        answers_once="is_parent = os.fork(); is_parent and os.wait(); trial.expect(is_parent, '')",
    )
    project.run("run", "-k", "x-", "-j", "1", "--timeout", "50", *NUMPY)
    reasons = {name: cell["reason"] for name, cell in project.cells().items()}
    assert reasons["x-forks"] == "the process exits with code 3"
    assert reasons["x-starts"] == "the process exits with code 4"
    assert project.statuses()["x-closes"] == "crash"
    assert project.statuses()["x-answers-once"] == "pass"


def test_a_worker_ends_tidily_in_spite_of_a_thread(project):
    leaves = (
        "import threading, multiprocessing.util; trial.expect(True, ''); "
        "Path('temporary').write_text(multiprocessing.util.get_temp_dir()); "
        "threading.Thread(target=time.sleep, args=[999]).start()"
    )
    cases(project, leaves=leaves)
    assert project.run("run", "-k", "x-leaves", *NUMPY)[0] == 0
    assert not Path((project.folder / "temporary").read_text()).exists()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and ") Z " not in status.read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_cells_and_leaves_no_worker(project, number):
    hang = "Path('tmp').write_text(str(os.getpid())); os.rename('tmp', 'pid'); time.sleep(99)"
    cases(project, first="trial.expect(True, '')", second=hang)
    with project.start("run", "-k", "x-first or x-second", "-j", "1", *NUMPY) as process:
        wait_until((project.folder / "pid").exists)
        (os.kill if number == signal.SIGKILL else os.killpg)(process.pid, number)
        process.communicate(timeout=30)
    wait_until(lambda: not is_running((project.folder / "pid").read_text()))
    if number != signal.SIGKILL:
        assert (process.returncode, project.statuses()) == (130, {"x-first": "pass"})
        assert "interrupted after 1 of 2 cells" in project.results["unfinished"]


def test_a_cell_draws_the_same_numbers_in_any_order(project):
    draw = "import random, numpy; trial.fail(str((trial.rng.random(), random.random(), numpy.random.rand(), reference.generator().random())))"  # noqa: E501
    cases(project, first=draw, second=draw)
    project.run("run", "-k", "x-first or x-second", "-j", "1", *NUMPY)
    first, second = (cell["findings"] for cell in project.results["cells"])
    project.run("run", "-k", "x-second", *NUMPY)
    assert project.cells()["x-second"]["findings"] == second != first


def test_a_fault_that_is_missed_or_mistaken_fails_the_run(project):
    source = """
@nncompat.fault(symptom="the symptom")
def harmless():
    "It does nothing."
    yield
declare = nncompat.case(kind="extra", source="", fix="", fault=harmless)
@declare
def x_passes(trial):
    "It holds."
    trial.expect(True, "")
@declare
def x_errs(trial):
    "It holds."
    trial.expect(False, "the symptom")
    raise ValueError("something else")
"""
    project.install("nncompat.cases", HEADER + source)
    assert project.run("run", "-k", "x-passes or x-errs", "-t", "legacy:numpy")[0] == 1
    assert [cell["findings"][0]["message"] for cell in project.results["cells"]] == [
        "the case passes with its fault applied",
        "the case fails in another way with its fault applied",
    ]


def test_a_run_that_judged_nothing_fails(project):
    code, output = project.run("run", "-k", "mask-zero-backend", "-t", "legacy:numpy")
    assert (code, project.statuses()) == (1, {"mask-zero-backend": "n/a"})
    assert "nothing was judged" in output


BACKEND = """
import ctypes
from nncompat.reference.backends.numpy import NumPyBackend
class Extra(NumPyBackend):
    name = "extra"
    def map(self, *arguments):
        {}
"""


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        ("raise RuntimeError('unknown target CPU')", "cannot run a kernel"),
        ("pass", "computes [1, 2] + 0.5 as"),
        ("ctypes.string_at(0)", "signal 11"),
    ],
)
def test_a_backend_is_available_only_once_a_kernel_has_run(project, kernel, reason):
    project.install("nncompat.backends", BACKEND.format(kernel), target="plugin:Extra")
    assert project.run("run", "-k", "nested-registration")[0] == 0
    cell = project.cells(by="target")["reference:extra"]
    assert (cell["status"], reason in cell["reason"]) == ("unavailable", True)
    assert project.run("run", "-k", "nested-registration", "-t", "reference:extra", *NUMPY)[0] == 1


def test_a_framework_that_is_no_subclass_may_leave_out_the_optional_methods(project):
    source = """
        from nncompat.frameworks.reference import ReferenceFramework

        own = {name: value for name, value in vars(ReferenceFramework).items() if name[0] != "_"}
        Plain = type("Plain", (), {**own, "__init__": ReferenceFramework.__init__})
    """
    project.install("nncompat.frameworks", source, "plain", "plugin:Plain")
    assert project.run("run", "-k", "mask-count-exact", "-t", "plain:numpy")[0] == 0


def test_the_opencl_device_can_be_chosen(project, opencl):
    project.environment["PYOPENCL_CTX"] = "no such platform"
    code, output = project.run("run", "-k", "nested-registration", "-t", "reference:opencl")
    assert code == 1
    assert "no OpenCL device opens" in output


@pytest.mark.parametrize(
    ("group", "source", "target", "problem"),
    [
        ("cases", "raise ImportError('no numba')", "plugin", "no numba"),
        ("cases", "def forgot_to_decorate(trial): pass", "plugin", "has no function decorated"),
        (
            "cases",
            HEADER + "@case\ndef model_runs(trial): 'Again.'",
            "plugin",
            "model-runs a second time",
        ),
        ("cases", HEADER + "@case\ndef bare(trial): pass", "plugin", "needs a docstring"),
        ("frameworks", "class Half: package = 'half'", "plugin:Half", "it lacks backends, owns"),
        ("backends", "class Half: pass", "plugin:Half", "it lacks allocate"),
        (
            "backends",
            "from nncompat.reference.backends.arrays import ArrayBackend\n"
            "class Half(ArrayBackend): read = write = print",
            "plugin:Half",
            "it lacks _strided",
        ),
    ],
)
def test_a_bad_plugin_is_rejected_by_name(project, group, source, target, problem):
    project.install(f"nncompat.{group}", source, "acme", target)
    code, output = project.run("run")
    assert (code, "'acme'" in output, problem in output) == (2, True, True), output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "-t", "reference:metal"], "choose from reference:numpy"),
        (["run", "-k", "no-such-thing"], "matches no case"),
        (["run", "-k", "a b"], "is not words joined by"),
        (["run", "-j", "0"], "must be positive"),
        (["run", "--timeout", "nan"], "must be positive"),
        (["run", "--out", "file/out"], "cannot write to the folder"),
        (["check"], "name a MODEL"),
        (["check", "-t", "legacy:numpy", "file"], "only in `nncompat run`"),
        (["list", "everything"], "cases"),
    ],
)
def test_bad_usage_exits_with_2(project, arguments, message):
    project.write("file", "")
    code, output = project.run(*arguments)
    assert (code, message in output) == (2, True), output


def test_listings(project):
    assert "A mask's count is exact." in project.run("list", "cases")[1]
    assert project.run("list", "targets")[1].split()[:2] == ["reference:numpy", "available"]
