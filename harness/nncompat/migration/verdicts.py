"""What a worker says of one replayed call. Its parent turns that into findings."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nncompat.results import Status


class Cause(NamedTuple):
    """A change at one call, which reaches others through its result."""

    call: int
    kind: Literal["mask", "dtype", "layout", "view"]  # A mask went from uint8 to bool.


class Carried(NamedTuple):
    """What is new about a result, and so about the inputs of the calls that use it."""

    shape: list[int]
    dtype: str | None = None
    strides: list[int] | None = None
    one_of_views: bool = False  # Of those that `chunk` or `split` gives, and so now read-only.
    retyped_by: Cause | None = None
    arranged_by: Cause | None = None


class Problem(NamedTuple):
    # A "mask" has only become bool, which matters or not by what is done with it.
    kind: Literal[
        "raises",
        "shape",
        "dtype",
        "value",
        "gradient",
        "mask",
        "eps",
        "side effect",
        "branch",
        "conjugate",
    ]
    text: str
    cause: Cause | None = None  # Unless the call itself has changed.
    harmless: bool = False  # It is shown, and does not fail.


@dataclass
class Verdict:
    problems: list[Problem] = field(default_factory=list)
    carried: dict[str, Carried] = field(default_factory=dict)  # By path in the result.
    unjudged: str = ""  # What is not covered.
    judged: bool = True  # Whether any of it is.
    judged_gradients: bool = False
    died: Status | None = None
