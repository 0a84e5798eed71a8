"""The one change to an optimizer that nearly every old training script meets.

Until 1.2, Adam added eps before its bias correction, which is as if eps were 32 times as large at
the first step. Some weight of any model has a gradient small enough to show that.
"""

import math
from typing import Any

import numpy as np

from nncompat.migration.differences import Seen

# Up to this change in a step, the loss curves that were measured moved less than with a new seed.
NOTICEABLE = 0.5


def is_step(operation: str) -> bool:
    return operation in ("torch.optim.Adam.step", "torch.optim.AdamW.step")


def with_old_eps(optimizer: Any) -> None:
    """Have its next step be the one that old releases made."""
    groups = []
    for group in optimizer.param_groups:
        for weight in group["params"]:
            step = float(optimizer.state.get(weight, {}).get("step", 0)) + 1
            eps = group["eps"] / math.sqrt(1 - group["betas"][1] ** step)
            groups.append({**group, "params": [weight], "eps": eps})
    optimizer.param_groups = groups


def change(weights: list[tuple[Seen, Seen, Seen]]) -> float:
    """How far the new step is from the old, for its length. A weight is (new, old, start)."""
    new, old, start = (
        np.concatenate([weight[side].values for weight in weights]) for side in range(3)
    )
    length = float(np.linalg.norm(np.nan_to_num(old - start)))
    return float(np.linalg.norm(np.nan_to_num(new - old))) / length if length else math.inf
