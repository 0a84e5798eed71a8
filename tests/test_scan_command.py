"""`nncompat scan` on files and folders."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nncompat.errors import UsageError
from nncompat.migration.rules.table import rules
from nncompat.migration.scan import scan
from nncompat.migration.scan.conditions import CONDITIONS
from nncompat.migration.scan.discovery import discover

DOCS = Path(__file__).parents[1] / "docs"
PAGE, RULES_PAGE = ((DOCS / name).read_text("utf-8") for name in ("scan.md", "scan-rules.md"))


def block(language, page=PAGE):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)[0]


def test_the_page_shows_real_output_with_no_pytorch_installed(project):
    project.write("site/torch.py", "raise ImportError")
    project.write("train.py", block("python"))
    command, *shown = block("console").splitlines()
    code, output = project.run(*command.split()[2:])
    assert (code, output.splitlines()) == (1, shown)
    assert project.statuses()["cuda-only"] == project.statuses()["source-parses"] == "pass"
    assert (project.folder / "nncompat-report/index.html").exists()


def test_the_page_shows_a_real_rule_and_names_every_field():
    assert (
        block("toml", RULES_PAGE)
        in (Path(scan.__code__.co_filename).parents[1] / "rules/tables/dtypes.toml").read_text()
    )
    fields = set(rules()["gesv"].__struct_fields__) - {"id", "kind"}
    assert [name for name in fields if f"`{name}`" not in RULES_PAGE] == []
    assert set(re.findall(r'when = "(?:not )?(.*?)"', RULES_PAGE)) <= set(CONDITIONS)


def test_the_diff_is_a_patch_that_does_what_fix_does(project):
    old = b"import numpy as np\r\nx = np.int(1)\r\ny = np.Inf"
    for name in ("a b.py", "fixed.py"):
        (project.folder / name).write_bytes(old)
    command = [sys.executable, "-m", "nncompat", "scan", "--diff", "a b.py"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True)
    assert (done.returncode, (project.folder / "a b.py").read_bytes()) == (1, old)
    subprocess.run(["git", "apply"], input=done.stdout, cwd=project.folder, check=True)
    code, output = project.run("scan", "--fix", "fixed.py")
    assert (code, "Rewrote 1 file." in output) == (0, True)
    assert (project.folder / "a b.py").read_bytes() == (project.folder / "fixed.py").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.py"], "missing.py does not exist"),
        (["empty"], "no .py file or notebook in empty"),
        (["--from", "latest", "a.py"], "'latest' is not a PyTorch version"),
        (["--from", "2.0", "--to", "1.4", "a.py"], "later than"),
        (["--fix", "--diff", "a.py"], "not both"),
    ],
)
def test_bad_usage_exits_with_2(project, arguments, words):
    project.write("a.py", "np.int")
    project.write("empty/README")
    code, output = project.run("scan", *arguments)
    assert (code, words in output) == (2, True)


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.py", b"x = 1\ndef broken(:", "a.py:2"),
        ("a.py", b"x = '\xff'", "a.py"),
        ("a.py", b"# coding: nonsense", "a.py"),
        ("a.py", b"x = 1\0", "a.py"),
        ("a.py", b"x = " + b"-" * 100_000 + b"1", "a.py"),
        ("a.py", b"#" * (11 << 20), "a.py"),
        ("a.ipynb", b"{", "a.ipynb"),
        ("a.ipynb", b"{}", "a.ipynb"),
        ("a.ipynb", b'{"cells": [{"cell_type": "code", "source": 1}]}', "a.ipynb"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_read_is_a_finding(tmp_path, monkeypatch, name, data, words):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(data)
    [finding] = scan(".").findings
    assert finding.where.startswith(words)
    assert "was not scanned" in finding.message


def test_long_chains_are_scanned(tmp_path):
    branches = "".join(f"elif x == {n}: y = {n}\n" for n in range(400))
    (tmp_path / "a.py").write_text(f"if x: pass\n{branches}z = {'1 + ' * 2000}np.Inf")
    assert [finding.line for finding in scan(tmp_path).findings] == [402]


def test_a_notebook_is_one_program_and_a_broken_cell_hides_no_other(tmp_path):
    sources = [
        "%matplotlib inline\nimport torch as T",
        "oops(",
        "%%time\nfiles = !ls\nT.gesv(a, b)",
    ]
    cells = [{"cell_type": "code", "source": source} for source in sources]
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": cells}))
    findings = scan(tmp_path).findings
    assert [(f.module, f.line) for f in findings] == [("cell 2", 1), ("cell 3", 3)]
    assert findings[1].excerpt.text(3) == "T.gesv(a, b)"


def test_a_cell_that_writes_a_python_file_is_scanned(tmp_path):
    sources = ["%%writefile a.py\nnp.int", "%%writefile a.txt\nnp.int is gone!"]
    cells = [{"cell_type": "code", "source": source} for source in sources]
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": cells}))
    assert [(f.module, f.line) for f in scan(tmp_path).findings] == [("cell 1", 2)]


def test_a_notebook_in_another_language_is_not_judged(tmp_path):
    metadata = {"kernelspec": {"language": "lua"}}
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": [], "metadata": metadata}))
    assert scan(tmp_path).problems() == ["nothing was judged"]


def test_folders_are_walked_as_git_would(project):
    project.write(".git/info/exclude", "local.py")
    project.write(".gitignore", "\ufeffbuild/\n*_pb.py\n!\n/top.py")
    project.write("src/.gitignore", "!kept_pb.py")
    project.write("env/pyvenv.cfg")
    scanned = ["src/a.py", "src/kept_pb.py", "src/top.py"]
    for name in [*scanned, "top.py", "build/b.py", "src/x_pb.py", "src/local.py", "env/c.py"]:
        project.write(name)
    (project.folder / "src/loop").symlink_to("..")

    def files(*names):
        found = discover([project.folder / name for name in names])
        return [path.relative_to(project.folder).as_posix() for path in found]

    assert files(".") == files("src", "src/a.py") == scanned
    assert files("build", "top.py") == ["build/b.py", "top.py"]
    with pytest.raises(UsageError):
        files(".git")


def test_what_broke_before_the_start_is_counted(tmp_path):
    (tmp_path / "a.py").write_text("torch.gesv(a, b)")
    results = scan(tmp_path, start="1.4")
    assert (results.ok, "leave out --from" in results.warnings[0]) == (True, True)


def test_workers_give_the_same_cells(tmp_path):
    for number in range(4):
        (tmp_path / f"{number}.py").write_text("np.int\n" + "# padding\n" * 10_000 * number)
    assert scan(tmp_path, jobs=2).cells == scan(tmp_path).cells


def test_the_waiver_on_the_page_covers_its_files_and_keeps_fix_out_of_them(project):
    project.write("pyproject.toml", block("toml"))
    for name in ("vendored/a.py", "b.py"):
        project.write(name, "np.int")
    code, output = project.run("scan", "--fix", ".")
    assert (code, "1 ignored" in output, "Warning" in output) == (0, True, False)
    texts = [(project.folder / name).read_text() for name in ("vendored/a.py", "b.py")]
    assert texts == ["np.int", "int"]
    assert project.statuses()["numpy-builtin-alias"] == "known"


@pytest.mark.parametrize(
    ("fields", "code", "failing", "is_stale"),
    [
        ('case = "gesv"', "torch.gesv, np.int", ["numpy-builtin-alias"], False),
        ('case = "gesv"', "np.int", ["numpy-builtin-alias"], True),
        ('case = "gesv"\nsubject = "other.py"', "torch.gesv", ["gesv"], False),
        ('case = "cuda-only"', "x.cuda()", [], False),
        ('subject = "src/a.py"', "def broken(:", [], False),
        ('subject = "src/a.py"', "# coding: nonsense", [], False),
        ('target = "torch:cpu"', "torch.gesv", ["gesv"], False),
        ('case = "runs-in-float16"', "torch.gesv", ["gesv"], False),
    ],
)
def test_waivers_apply_from_any_folder(project, monkeypatch, fields, code, failing, is_stale):
    project.write("pyproject.toml", f'[[tool.nncompat.waivers]]\nreason = "Unused."\n{fields}')
    project.write("src/a.py", code)
    monkeypatch.chdir(project.folder / "src")
    results = scan(".")
    assert [cell.case for cell in results.cells if cell.status.fails] == failing
    assert (bool(results.warnings), results.advisories()) == (is_stale, [])
    assert {cell.reason for cell in results.cells} <= {"", "waived: Unused."}
