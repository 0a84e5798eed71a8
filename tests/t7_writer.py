"""Writes Torch7 files, to make the ones that the recorded files do not include."""

import struct
from dataclasses import dataclass, field

import numpy as np

CLASS_NAMES = {"float64": "Double", "float32": "Float", "int64": "Long", "uint8": "Byte"}


@dataclass(eq=False)
class Lua:
    type: str
    fields: dict = field(default_factory=dict)


@dataclass(eq=False)
class Function:
    upvalues: list
    tag: int = 8


@dataclass(eq=False)
class Storage:
    values: np.ndarray
    prefix: str | None = None


@dataclass(eq=False)
class View:
    storage: Storage
    shape: tuple
    strides: tuple
    offset: int = 0


def layer(name, *modules, **fields):
    children = {"modules": list(modules)} if modules else {}
    return Lua(name, {"output": [], **children, **fields})


def dense(values, prefix=None):
    strides = tuple(stride // values.itemsize for stride in values.strides)
    return View(Storage(values.ravel(), prefix), values.shape, strides)


def dumps(root, text=False):
    out, seen = [], {}

    def numbers(values, dtype):
        values = np.asarray(values, dtype)
        if not text:
            out.append(values.tobytes())
        elif values.size:
            raw = values.tobytes() if values.itemsize == 1 else None
            out.append((raw or " ".join(map(str, values.ravel().tolist())).encode()) + b"\n")

    def integer(*values):
        for value in values:
            out.append(b"%d\n" % value if text else struct.pack("<i", value))

    def string(value):
        integer(len(value.encode()))
        numbers(np.frombuffer(value.encode(), np.uint8), np.uint8)

    def is_new(tag, value):
        if tag == 6:  # The oldest kind of function has no index.
            integer(tag)
            return True
        new = id(value) not in seen
        integer(tag, seen.setdefault(id(value), (len(seen) + 1, value))[0])
        return new

    def array_class(storage, kind):
        string("V 1")
        string(f"torch.{storage.prefix or CLASS_NAMES[storage.values.dtype.name]}{kind}")

    def write(value):
        match value:
            case None:
                integer(0)
            case bool():
                integer(5, value)
            case int() | float():
                integer(1)
                numbers(value, np.float64)
            case str():
                integer(2)
                string(value)
            case np.ndarray():
                write(dense(value))
            case list() | dict() if is_new(3, value):
                entries = value if isinstance(value, dict) else dict(enumerate(value, 1))
                integer(len(entries))
                for item in (item for entry in entries.items() for item in entry):
                    write(item)
            case Function() if is_new(value.tag, value):
                string("\x1bLJ os.exit(1)\n")
                write(value.upvalues)
            case Lua() if is_new(4, value):
                string("V 1")
                string(value.type)
                write(value.fields)
            case Storage() if is_new(4, value):
                array_class(value, "Storage")
                numbers(value.values.size, np.int64)
                numbers(value.values, value.values.dtype)
            case View() if is_new(4, value):
                array_class(value.storage, "Tensor")
                integer(len(value.shape))
                for longs in (value.shape, value.strides, value.offset + 1):
                    numbers(longs, np.int64)
                write(value.storage)

    write(root)
    return b"".join(out)
