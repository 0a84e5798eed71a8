"""Recorded calls, judged in this process."""

import pytest

from nncompat.migration.recording import Recording
from support import DATA

pytestmark = pytest.mark.usefixtures("torch")


def problems(recording, call):
    import torch

    from nncompat.migration.benches import TargetBench
    from nncompat.migration.trials import Trial

    return Trial(call, recording, TargetBench(recording.read, torch.device("cpu"))).problems()


def test_adams_eps_fails_only_where_training_would_notice():
    recording = Recording(DATA / "migration" / "adam-1.1.0.rec")
    slight, *large = [call for call in recording.manifest.calls if call.operation.endswith("step")]
    assert [(each.kind, each.harmless) for each in problems(recording, slight)] == [("eps", True)]
    for call in large:
        assert [(each.kind, each.harmless) for each in problems(recording, call)] == [
            ("eps", False)
        ]
    # Any other change in the step is not put down to eps.
    slight.args.items[0].parts.items["groups"].items[0].items["lr"] *= 1.02
    assert [(each.kind, each.harmless) for each in problems(recording, slight)] == [
        ("value", False)
    ]
