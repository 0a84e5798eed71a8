"""`nncompat exec`, as a process of its own."""

import os
import signal
import time

import pytest

TRAIN = """
    import argparse, atexit, torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    parser = argparse.ArgumentParser()
    parser.add_argument("--out")
    parser.add_argument("--bugs", action="store_true")
    args = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn, self.head = nn.GRU(2, 4, batch_first=True), nn.Linear(4, 2)

        def forward(self, x):
            hidden = torch.zeros(1, len(x), 4, device=None if args.bugs else x.device)  # BUG
            return self.head(self.rnn(x, hidden)[1][0])

    model = Net().to(device)
    optimizer = torch.optim.Adam(model.parameters())
    data = TensorDataset(torch.randn(8, 3, 2), torch.randint(2, (8,)))
    for x, y in DataLoader(data, 2, num_workers=1, pin_memory=True):  # BUG
        loss = nn.functional.cross_entropy(model(x.to(device)), y if args.bugs else y.to(device))
        loss.backward()
        optimizer.step()
        print("loss", (loss if args.bugs else loss.cpu()).detach().numpy())  # BUG
    atexit.register(lambda: args.out and torch.save(model, args.out))
"""


def outcome(project, source, *options):
    project.write("a.py", "import os, sys, torch", source)
    with project.start("exec", *options, "a.py") as process:
        output = process.communicate()[0]
    (cell,) = project.results["cells"]
    return process.returncode, cell["status"], cell, output


def test_a_correct_script_passes_and_says_how_much_ran_on_the_device(project):
    project.write("train.py", TRAIN)
    code, output = project.run("exec", "--steps", 9, "train.py", "--out", "model.pt")
    assert (code, output.count("loss"), project.results["warnings"]) == (0, 4, [])
    assert "operations ran on the simulated device" in output
    assert (project.folder / "model.pt").is_file()


def test_three_bugs_give_three_findings_in_one_run(project):
    source = project.write("train.py", TRAIN).read_text().splitlines()
    code, output = project.run("exec", "--steps", 2, "train.py", "--bugs")
    (cell,) = project.results["cells"]
    marked = [number for number, line in enumerate(source, 1) if "# BUG" in line]
    assert (code, [finding["line"] for finding in cell["findings"]]) == (1, marked)
    assert "--steps ended the script" in output


@pytest.mark.parametrize(
    ("source", "status", "words"),
    [
        ("torch.ones(2, device='cuda').cpu().cuda().cpu().sum()", "n/a", "never used the device"),
        ("torch.ones(2).cuda().sum()\nimport flash_attn", "n/a", "flash_attn needs a real GPU"),
        (
            "torch.ones(2).cuda().sum()\ntry:\n torch.cuda.CUDAGraph()\nexcept Exception:\n pass",
            "n/a",
            "a CUDA graph cannot be simulated",
        ),
        ("assert torch.ones(1).is_cuda, 'x must be a CUDA tensor'", "fail", "AssertionError"),
        ("torch.ones(2).cuda().sum()\nsys.exit(3)", "fail", "exits with 3"),
        ("torch.ones(2).cuda().numpy()\nos.abort()", "crash", "can't convert cuda:0"),
        (
            "torch.ones(2).cuda().sum()\nclass Late:\n __del__ = lambda _, die=os.abort: die()\n"
            "sys.late = Late()",
            "crash",
            "killed by signal 6",
        ),
        (
            "import threading\ntorch.ones(2).cuda().sum()\n"
            "threading.Timer(0.2, lambda: 1/0).start()",
            "fail",
            "a thread raises ZeroDivisionError",
        ),
    ],
    ids=["unused", "library", "caught", "own check", "exit", "abort", "at shutdown", "thread"],
)
def test_a_script_that_was_not_judged_whole_does_not_pass(project, source, status, words):
    code, found, _, output = outcome(project, source)
    assert (code, found) == (1, status)
    assert words in output


def test_child_processes_are_simulated_too(project):
    source = """
        def work(x):
            return x + torch.ones(2)

        class Data(torch.utils.data.Dataset):
            __len__ = lambda self: 1
            __getitem__ = lambda self, index: torch.zeros(1).cuda()

        if __name__ == "__main__":
            child = torch.multiprocessing.get_context("spawn").Process(
                target=work, args=[torch.ones(2).cuda()]
            )
            child.start()
            child.join()
            list(torch.utils.data.DataLoader(Data(), num_workers=2, multiprocessing_context="fork"))
    """
    _, _, cell, _ = outcome(project, source)
    first, second = (finding["message"] for finding in cell["findings"])
    assert "meets one on cuda:0 in add" in first
    assert "forked subprocess" in second


def test_an_interrupt_keeps_the_findings_and_leaves_no_process(project):
    source = "import os, time, torch\ntorch.ones(1).cuda().numpy()\nprint(os.getpid(), flush=True)"
    project.write("a.py", source, "time.sleep(600)")
    with project.start("exec", "a.py") as process:
        pid = int(process.stdout.readline())
        time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
        process.communicate()
    assert (process.returncode, len(project.results["cells"][0]["findings"])) == (130, 1)
    assert project.results["unfinished"]
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_script_that_cannot_be_read_is_bad_input(project):
    project.write("old.py", "print 'x'")
    for name, words in ("none.py", "cannot be read"), ("old.py", "not a Python script"):
        code, output = project.run("exec", name)
        assert (code, words in output) == (2, True)


def test_a_module_is_run_as_python_runs_it(project):
    project.write("pkg/__init__.py", "import torch; GPU = torch.cuda.is_available()")
    project.write("pkg/tools/train.py", "from .. import GPU; assert GPU", TRAIN)
    assert project.run("exec", "-m", "pkg.tools.train", "--bugs")[0] == 1
    (cell,) = project.results["cells"]
    assert (cell["subject"], len(cell["findings"])) == ("pkg.tools.train", 3)
    assert cell["rerun"] == "nncompat exec -m pkg.tools.train --bugs"
    for name in "pkg", "pkg.absent", "pkg.tools.train.py", ".train", "__main__":
        code, output = project.run("exec", "-m", name)
        assert (code, f"there is no module {name} " in output) == (2, True)
