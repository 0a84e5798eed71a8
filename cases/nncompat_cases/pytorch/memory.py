"""Nothing that the model computes depends on uninitialised memory."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from nncompat import Blame, Example, Location, Trial, first_difference, lazy_import
from nncompat_cases import _sources
from nncompat_cases.prerequisites import model_runs
from nncompat_cases.pytorch._toolkit import model_case, structure

if TYPE_CHECKING:
    from nncompat_cases.pytorch import _poison
else:
    _poison = lazy_import(f"{__package__}._poison")


def _run(
    trial: Trial, sites: set[Location | None] | None
) -> tuple[Example, Any, list[Location | None]]:
    """A new model and its outputs in both modes, with the allocations at `sites` poisoned."""
    with _poison.Poison(sites) as poison:
        example, outputs = trial.build(), dict[str, Any]()
        for mode, training in {"evaluation": False, "training": True}.items():
            with suppress(Exception):  # Then outputs are missing, which is a difference too.
                outputs |= {
                    f"{k} in {mode}": v for k, v in trial.outputs(example, training).items()
                }
    return example, outputs, list(poison.seen)


@model_case(
    kind="gradient",
    source=_sources.REPRODUCIBILITY,
    fix="Initialise it: torch.empty and torch.Tensor(n) hold whatever was in memory.",
    requires=[model_runs],
    shortcuts=(),  # It watches the build itself.
)
def memory_is_initialised(trial: Trial) -> None:
    """The output does not depend on uninitialised memory."""
    clean, sites = None, list[Location | None]()
    with suppress(Exception):
        _, clean, sites = _run(trial, set())
    if not clean:
        trial.build().inputs()  # That may be the reason.
        trial.skip("the model does not run under a dispatch mode, through which memory is watched")

    def differs(outputs: Any) -> bool:
        # Loose, for kernels that do not repeat exactly. Poison is NaN, or an integer that is off.
        return first_difference(outputs, clean, rtol=1e-2, atol=1e-2, equal_nan=True) is not None

    example, poisoned, _ = _run(trial, None)
    message, cause = "the output depends on uninitialised memory", Blame()
    if is_affected := differs(poisoned):
        if differs(_run(trial, set())[1]):
            trial.skip("two runs differ even with their memory cleared")
        held = dict(example.model.named_parameters()) | structure.held_tensors(example.model)
        unset = [name for name, t in held.items() if np.isnan(trial.framework.numpy(t)).any()]
        message += f": {unset[0]} is never initialised" if unset else ""
        site = next((site for site in reversed(sites) if differs(_run(trial, {site})[1])), None)
        cause = Blame(at=site, module=next(iter(unset), None))
    trial.expect(not is_affected, message, **cause)
