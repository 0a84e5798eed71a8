"""A rewritten file, saved over the old one or shown as a patch."""

import difflib
import os
import re
import shutil
from pathlib import Path

from nncompat.reference.files import replacing


def save(path: Path, old: bytes, new: bytes) -> None:
    status = path.stat()
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):
        raise OSError("it is read-only")
    if status.st_nlink > 1:
        raise OSError("it has another hard link, which would keep the old text")
    with replacing(path) as scratch:
        with scratch.open("xb") as file:
            shutil.copymode(path, scratch)
            file.write(new)
            file.flush()
            os.fsync(file.fileno())
        if (made := scratch.stat()).st_uid != status.st_uid or made.st_gid != status.st_gid:
            os.chown(scratch, status.st_uid, status.st_gid)
        if path.read_bytes() != old:
            raise OSError("it changed during the scan")


def diff(name: str, old: bytes, new: bytes) -> bytes:
    label = os.fsencode(name) + b"\t" * (" " in name)
    old_lines, new_lines = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (old, new))
    lines = difflib.diff_bytes(
        difflib.unified_diff, old_lines, new_lines, b"a/" + label, b"b/" + label
    )
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )
