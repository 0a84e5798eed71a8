"""Each rule finds its example, rests on evidence, and leaves alone what still works."""

import re
import tomllib
from importlib.resources import files
from itertools import pairwise

import pytest

from nncompat.migration.rules import advice
from nncompat.migration.rules.probes import probes
from nncompat.migration.rules.releases import releases
from nncompat.migration.rules.table import Effect, rules
from nncompat.migration.rules.versions import release
from nncompat.migration.scan.conditions import CONDITIONS
from scanning import breaks, found

each_rule = pytest.mark.parametrize("rule", rules().values(), ids=list(rules()))


@each_rule
def test_it_finds_its_example(rule):
    code = rule.example or probes()[rule.probe].code
    assert rule.id in found(code, start="0.1") + found(code, start="1.0")


@each_rule
def test_its_evidence_shows_a_change_when_it_says(rule):
    if rule.source and not rule.probe:
        assert rule.source.startswith("https://")
        return
    outcomes = probes()[rule.probe].outcomes if rule.probe else releases().examples[rule.id]
    history = [(release(label), outcome) for label, outcome in outcomes.items()]
    if rule.kind == "torchvision":  # Not every environment had it.
        history = [step for step in history if step[1].raises != "ModuleNotFoundError"]
    if rule.library == "Python 3":  # Every environment had Python 3.
        assert {outcome.raises for _, outcome in history}.isdisjoint([None])
    elif rule.effect.fails and rule.span.first > (1, 0):
        changes = [
            (before, after)
            for (before, old), (after, new) in pairwise(history)
            if not old.matches(new)
        ]
        assert any(a < rule.span.last and rule.span.first <= b for a, b in changes), changes
    elif rule.effect is Effect.DEPRECATED:
        assert history[-1][1].warns


def test_no_two_tables_have_one_name():
    tables = (files("nncompat.migration.rules") / "tables").iterdir()
    assert sum(len(tomllib.loads(table.read_text("utf-8"))) for table in tables) == len(rules())


def test_every_condition_is_used():
    assert {rule.when.removeprefix("not ") for rule in rules().values()} == {"", *CONDITIONS}


def changed(probe, old="1.1.0", new="2.13.0"):
    return not probe.outcomes[old].matches(probe.outcomes[new])


def test_no_probe_that_still_does_the_same_fails():
    same = [probe for probe in probes().values() if not changed(probe)]
    assert {probe.id: f for probe in same if (f := breaks(probe.code, start="1.1"))} == {}


def test_no_old_spelling_that_works_fails_from_any_release():
    """The exceptions did something else before 1.0."""
    same = [probe for probe in probes().values() if probe.kind == "same_in_all"]
    assert {probe.id for probe in same if breaks(probe.code)} == {
        "variable_type_equality",
        "dropout_default_training",
    }


def test_it_flags_most_probes_that_changed():
    differing = [probe for probe in probes().values() if changed(probe)]
    flagged = [probe.id for probe in differing if breaks(probe.code, start="1.1")]
    assert len(flagged) >= 0.55 * len(differing)


@pytest.mark.parametrize(
    ("api", "words"),
    [
        ("torch.gesv", "linalg.solve"),
        ("torch.nn.functional.grid_sample", "align_corners=True"),
        ("torch.Tensor.masked_fill", r"mask\.bool\(\)"),
        ("torch.Tensor.view", "reshape"),
    ],
)
def test_advice_is_the_fix_of_the_rule(api, words):
    assert re.search(words, advice(api))


def test_there_is_no_advice_where_nothing_changed():
    assert advice("torch.matmul") is None
