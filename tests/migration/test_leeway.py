"""What replay lets through, and what it must not let through with that."""

import sys
from functools import partial
from operator import neg

import pytest

from nncompat.migration.recording import Recording
from support import DATA

OLD = DATA / "migration" / "leeway-1.1.0.rec"
RANKINGS = ["max", "sort", "topk", "kthvalue", "median", "mode"]
LARGE = """
import torch
torch.rand(300, 300, 2).round().requires_grad_().max(2)[0]
torch.rand(40, 30000, requires_grad=True).argmax(1)
torch.rand(40, 30000, requires_grad=True).min(0)
torch.linalg.eigh(torch.tensor([[2.0, 1], [1, -3]], requires_grad=True))
"""


@pytest.fixture
def judge(torch, monkeypatch):
    """Judge the first call with this name, as if this release gave something else."""
    from nncompat.migration import trials
    from nncompat.migration.benches import TargetBench
    from nncompat.migration.recorder.exercise import exercise

    def run(name, gradient=None, results=(), path=OLD, had_gradient=True):
        def changed(*args):
            outcome = exercise(*args)
            if gradient:
                outcome.gradients["0"] = gradient(outcome.gradients["0"])
            for part, change in dict(results).items():
                outcome.results[part] = change(outcome.results[part])
            outcome.random = not torch.equal(state, torch.get_rng_state())
            return outcome

        monkeypatch.setattr(trials, "exercise", changed)
        recording, state = Recording(path), torch.get_rng_state()
        call = next(c for c in recording.manifest.calls if c.operation.endswith(f".{name}"))
        call.gradients = call.gradients if had_gradient else {}
        run.trial = trials.Trial(call, recording, TargetBench(recording.read, torch.device("cpu")))
        return [problem.kind for problem in run.trial.problems()]

    return run


def test_only_the_calls_that_changed_fail(project, torch):
    assert project.run("replay", OLD)[0] == 1
    lines = OLD.with_name("leeway.py").read_text("utf-8").splitlines()
    found = {finding["line"] for cell in project.results["cells"] for finding in cell["findings"]}
    assert found == {number for number, line in enumerate(lines, 1) if "# breaks" in line}


@pytest.mark.parametrize("name", RANKINGS)
def test_a_gradient_may_only_move_within_a_tie(judge, name):
    assert judge(name) == []
    for wrong in (lambda g: g * 1.01, lambda g: g * 0, lambda g: g.flip(0), lambda g: g.flip(1)):
        assert judge(name, wrong) == ["gradient"]


def test_a_tie_is_along_the_ranked_dimension(judge):
    def swapped(gradient):
        return gradient[:, [1, 0, 2, 3]]

    assert judge("topk", swapped) == []
    assert judge("sort", swapped) == ["gradient"]


def test_nans_are_tied_and_a_number_is_its_own_tie(torch):
    from nncompat.migration.choices import Ranking

    nan = float("nan")
    assert Ranking("torch.sort", (torch.tensor([nan, 1, nan]),), {}).ties().tolist() == [1, 0, 1]
    assert Ranking("torch.max", (torch.tensor(1.0), 0), {}).ties().tolist() == [0]


def test_a_gradient_where_there_was_none_is_a_change(judge):
    assert judge("mul") == []
    assert judge("mul", had_gradient=False) == ["gradient"]


def test_a_gradient_that_follows_from_a_changed_value_is_not_counted_as_judged(judge):
    assert judge("mul", lambda g: g * 2, {"result": lambda y: y * 2}) == ["value"]
    assert not judge.trial.judged_gradients


def test_a_call_that_has_become_random_is_not_taken_for_noisy(judge, torch):
    assert judge("mul", results={"result": lambda y: y * torch.rand_like(y)}) == ["value"]


def test_a_few_values_that_jump_excuse_no_others(torch):
    from nncompat.migration.differences import Pair, seen
    from nncompat.migration.rounding import beyond_noise

    new = torch.arange(100.0)
    jiggled, alike = (seen(new + (new == at), 100) for at in (3, 7))
    assert not beyond_noise(Pair("result", "", seen(new, 100), alike), jiggled)
    assert beyond_noise(Pair("result", "", seen(new, 100), seen(new + 1, 100)), jiggled)


def test_samples_and_free_signs_are_judged_as_far_as_they_can_be(project, judge, torch):
    from nncompat.migration.recorder.tensors import SAMPLE, sample

    project.write("large.py", LARGE)
    assert project.run("record", "--python", sys.executable, "-o", "rec", "large.py")[0] == 0
    judged = partial(judge, path=project.folder / "rec")

    for name in "max", "min", "eigh":
        assert judged(name, lambda g: g * 2) == ["gradient"]
    assert judged("argmax", None, {"result": lambda index: (index + 1) % 30000}) == ["value"]
    tile = len(sample(torch.empty(40, 30000), SAMPLE))
    assert judged("argmax", None, {"result": lambda index: index + tile * (index < 13000)}) == []
    assert "repeated sample" in judge.trial.unjudged

    assert judged("eigh", None, {"result[0]": neg}) == ["value"]
    assert judged("eigh", neg, {"result[1]": neg}) == []
    assert ("other signs" in judge.trial.unjudged, judge.trial.judged_gradients) == (True, False)
