"""Which files the paths on a command line stand for."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from nncompat.errors import UsageError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_SUFFIXES = (".py", ".ipynb")
_SKIPPED = {".git", ".hg", ".ipynb_checkpoints", "__pycache__", "node_modules"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
Ignores = list[tuple[Path, "GitIgnoreSpec"]]  # Each with its folder, the outermost first.


def discover(paths: Sequence[str | Path]) -> list[Path]:
    """A path that is named is scanned even if git ignores it. A folder that cannot be listed is
    given as itself, so that it becomes a finding."""
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        if not os.path.exists(path):
            raise UsageError(f"{path} does not exist")
        for file in _walk(path, _inherited(path.resolve())) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    if not found:
        raise UsageError(f"there is no .py file or notebook in {', '.join(map(str, paths))}")
    return list(found.values())


def _read(folder: Path, name: str = ".gitignore") -> Ignores:
    if not os.path.isfile(folder / name):
        return []
    from pathspec import GitIgnoreSpec  # Slow to import, and often not needed.

    spec = GitIgnoreSpec([])
    with suppress(OSError):  # Git too goes on without it.
        for line in (folder / name).read_text("utf-8-sig", "surrogateescape").splitlines():
            with suppress(ValueError):  # And without a line that is no pattern.
                spec += GitIgnoreSpec.from_lines([line])
    return [(folder, spec)]


def _inherited(folder: Path) -> Ignores:
    """What the rest of its repository says, unless that ignores the folder itself."""
    line = [folder, *folder.parents]
    root = next((each for each in line if os.path.exists(each / ".git")), folder)
    ignores = _read(root, ".git/info/exclude")
    for each in reversed(line[: line.index(root) + 1]):
        if each != root and _is_ignored(each, True, ignores):
            return []
        ignores += _read(each) if each != folder else []
    return ignores


def _is_ignored(path: Path, is_folder: bool, ignores: Ignores) -> bool:
    for folder, spec in reversed(ignores):
        verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False


def _walk(folder: Path, ignores: Ignores) -> Iterator[Path]:
    real = folder.resolve()
    ignores = ignores + _read(real)
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        yield folder
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            path = folder / entry.name
            is_environment = any(os.path.exists(path / mark) for mark in _ENVIRONMENT_MARKS)
            skipped = entry.name in _SKIPPED or is_environment
            if not (skipped or _is_ignored(real / entry.name, True, ignores)):
                yield from _walk(path, ignores)
        elif entry.name.lower().endswith(_SUFFIXES) and not _is_ignored(
            real / entry.name, False, ignores
        ):
            yield folder / entry.name
