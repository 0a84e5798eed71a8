"""Keeping users' text printable."""

import msgspec


def printable(text: str) -> str:
    """Escape what is not text: control codes, and the surrogates of undecodable file names."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Record(msgspec.Struct, kw_only=True):
    """Its strings are safe to encode and to print, whatever a model put into them."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if type(value) is str and not value.isprintable():
                setattr(self, name, printable(value))
            elif type(value) is list and value and type(value[0]) is str:
                value[:] = map(printable, value)
            elif type(value) is dict:
                clean = {k: printable(v) if type(v) is str else v for k, v in value.items()}
                setattr(self, name, {printable(key): each for key, each in clean.items()})
