"""What can be known about a value without running the code.

A value is a qualified name ("torch.nn.Linear"), a tuple of values, or a set of the bits below, in
which 0 means that nothing is known. They are plain ints because enum flags are ten times as slow.
"""

from typing import TypeAlias

Value: TypeAlias = int | str | tuple["Value", ...]

TENSOR = 1 << 0
ARRAY = 1 << 1  # Of NumPy.
GUESS = 1 << 2  # It rests on what something is called, so no rewrite may rely on it.
UNSET = 1 << 3  # None.

# Elements.
FLOATING = 1 << 4
INTEGER = 1 << 5
BYTE = 1 << 6
COMPARISON = 1 << 7  # Of tensors: uint8 before 1.2, and bool since.
INDEX = 1 << 8  # From max, topk, sort or multinomial.
STEPS = 1 << 9  # From arange, which was floating-point before 1.0.
COUNT = 1 << 10  # The sum of a comparison.
ELEMENTS = COUNT | FLOATING | INTEGER | BYTE | COMPARISON | INDEX | STEPS

# Shape.
SCALAR = 1 << 11
SHAPED = 1 << 12  # It has a dimension at least.
VECTOR = 1 << 13
REDUCED = 1 << 14  # Along a dimension, without keepdim.
MATRIX = 1 << 15
ROWS_REDUCED = 1 << 16  # Along dimension 0.
SHAPE = SCALAR | SHAPED | VECTOR | MATRIX | REDUCED | ROWS_REDUCED

# Memory.
TRANSPOSED = 1 << 17
CHANNELS_LAST = 1 << 18
RESTRIDED = 1 << 19  # A new tensor that used to be contiguous, and now has its input's strides.
EXPANDED = 1 << 20
CHUNK = 1 << 21  # One of several views that one call returned.
DATA = 1 << 22  # Read from `.data`, or computed from that: once a Tensor, not a Variable.

# Python's own.
WHOLE = 1 << 23
REAL = 1 << 24
QUOTIENT = 1 << 25  # From `/`, which gave an int in Python 2.
NUMBER = WHOLE | REAL
SIZE = 1 << 26
LAZY = 1 << 27  # A list in Python 2: what map, filter and zip return, or a view of a dict.
RANGE = 1 << 28

# Objects.
CRITERION = 1 << 29  # A loss that reduces to one number.
CONVOLUTION = 1 << 30
POINTWISE = 1 << 31  # A layer such as Dropout.
OPTIMIZER = 1 << 32
SCHEDULER = 1 << 33
ITERATOR = 1 << 34
PACKED = 1 << 35
CHUNKS = 1 << 36
LAYER = 1 << 37
MAPPING = 1 << 38
BCE = 1 << 39
FUNCTION_CLASS = 1 << 40  # Of autograd.
FUNCTION = 1 << 41
NEGATIVE = 1 << 42
ON_DEVICE = 1 << 43
FLOAT32 = 1 << 44  # Of an array.
WAS_BYTE = 1 << 45  # The array of a comparison of tensors.
OBJECT = CRITERION | CONVOLUTION | OPTIMIZER | SCHEDULER | ITERATOR | PACKED | LAYER | FUNCTION


def bits(value: Value | None) -> int:
    return value if type(value) is int else 0


def operand_bits(value: Value | None) -> int:
    """As `bits`, but a shape or an index with a quotient among its parts counts as one."""
    if type(value) is int:
        return value
    return QUOTIENT if type(value) is tuple and any(bits(each) & QUOTIENT for each in value) else 0


def common(first: Value, second: Value) -> Value:
    """What holds after either of two branches. None and a starting number yield to a tensor."""
    if first == second or second == UNSET:
        return first
    if first == UNSET:
        return second
    one, other = bits(first), bits(second)
    if one & NUMBER and other & SCALAR:
        return other | GUESS
    if other & NUMBER and one & SCALAR:
        return one | GUESS
    return one & other and one & other | (one | other) & GUESS
