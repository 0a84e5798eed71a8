"""The manifest of a recording in formats 1 to 3. The recorder writes it; `recording` checks it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from nncompat.migration.recorder.store import MAX_ELEMENTS

Index = Annotated[int, Meta(ge=0, le=1 << 40)]
Shape = Annotated[list[Index], Meta(max_length=64)]


class _Data(Struct, kw_only=True, omit_defaults=True):
    pass


class _Node(_Data, tag_field="is"):
    pass


class TensorReference(_Node, tag="tensor"):
    index: Index


class Sequence(_Node, tag="sequence"):
    kind: Literal["list", "tuple", "Size", "slice", "complex", "PackedSequence"]
    items: "list[Value]"


class Dict(_Node, tag="dict"):
    items: "dict[str, Value]"


class Array(_Node, tag="array"):
    dtype: str
    shape: Shape | None  # None for a NumPy scalar.
    data: Index


class Object(_Node, tag="object"):
    """A layer, an optimizer or a distribution."""

    name: str
    parts: Dict


class Device(_Node, tag="device"):
    name: Annotated[str, Meta(max_length=20)]


class NonFinite(_Node, tag="float"):
    name: Literal["nan", "inf", "-inf"]


class Constant(_Node, tag="constant"):
    name: str


Value = (
    (TensorReference | Sequence | Dict | Array | Object | Device | NonFinite | Constant)
    | (bool | int | float | str)
    | None
)


class Tensor(_Data):
    label: str
    dtype: str
    shape: Shape
    data: Index
    strides: Shape | None = None
    offset: Index | None = None  # In the memory that it shares with the others that have one.
    tiled: bool = False  # Its data is a sample, which is repeated to fill it.
    indices: Index | None = None  # Of a sparse tensor, whose data is its values.
    sparse_dimensions: Index = 0
    requires_grad: bool = False
    computed: bool = False
    on_device: bool = False
    gradient: Index | None = None
    origin: tuple[Index, str] | None = None  # The call that made it, and its path in the result.


class Result(_Data):
    kind: Literal["tensor", "array", "plain"] = field(name="is")
    dtype: str
    shape: Shape = []
    strides: Shape | None = None
    data: Index | None = None  # None where its values are random.
    most: Annotated[int, Meta(ge=1, le=MAX_ELEMENTS)] = 1  # The size of the sample in `data`.
    text: str | None = None  # Of a plain value.


class Clause(_Data):
    """An `except` clause, or a `contextlib.suppress`."""

    types: list[str]
    catches: bool


class Raised(_Data):
    """An error that the script survived."""

    type: str
    message: str
    routes: list[list[Clause]]  # The clauses that it met in turn, for each way that it went.


class Call(_Data):
    id: Index
    operation: str
    file: Index
    line: Index
    args: Sequence
    kwargs: Dict
    tensors: list[Tensor]
    results: dict[str, Result]
    gradients: dict[int, Result]  # By input.
    changes: dict[int, Result]  # The inputs that it changed, as it left them.
    random: bool = False
    no_grad: bool = False
    no_backward: bool = False
    # The old release's convention. Without one, `gradients` come from the real results alone.
    complex_gradients: Literal["plain", "conjugate"] | None = None
    default_dtype: Literal["float16", "bfloat16", "float32", "float64"] = "float32"
    autocast: dict[Literal["cpu", "cuda"], Literal["float16", "bfloat16", "float32"]] = {}
    wanted: list[int] | None = None  # The positions in its result that the code takes.
    cleared: list[Index] = []  # The weights that have had no gradient since `zero_grad`.
    stepped: list[Index] = []  # Those that an optimizer moved before its backward pass.
    stepped_at: tuple[Index, Index] | None = None
    raised: Raised | None = None  # Then it has no results.


class Event(_Data):
    """A tensor that went into a layer, or came out."""

    layer: str
    run: Index
    path: str
    value: Result


class Pass(_Data):
    mode: Literal["evaluation", "training"]
    problem: str = ""
    allows_autocast: bool = True  # As in format 1, where a model's own code could switch it on.
    imaginary: bool = False  # Whether the backward pass began at imaginary parts too.
    events: list[Event] = []
    runs: dict[str, Index] = {}
    first_random: str | None = None  # By then it has drawn a number that has no stand-in.
    sampled: list[str] = []  # The random functions that fixed values stood in for.
    dropout: list[float] = []  # The rates that were in use, each once.
    gradients: dict[str, Result] = {}


class Model(_Data):
    name: str
    problem: str = ""
    args: Sequence | None = None
    kwargs: Dict | None = None
    tensors: list[Tensor] = []
    weights: list[Tensor] = []
    state: dict[str, Index] = {}
    attributes: dict[str, Index] = {}
    settings: dict[str, dict[str, float | None]] = {}  # By layer.
    passes: list[Pass] = []


class File(_Data):
    name: str
    ran: list[Index]
    not_run: list[Index]


class Skipped(_Data):
    file: Index
    line: Index
    operation: str
    reason: str


class Manifest(_Data):
    format: int
    subject: str
    versions: dict[str, str]
    failure: str  # How the script ended, unless it ended well.
    stopped: bool  # By --steps.
    files: list[File]
    calls: list[Call]
    skipped: list[Skipped]
    models: list[Model]
