"""The `--out` folder."""

from pathlib import Path
from tempfile import TemporaryFile

from nncompat.errors import UsageError
from nncompat.reference.files import replacing
from nncompat.reporting import html
from nncompat.results import Results

DEFAULT = Path("nncompat-report")
RESULTS, PAGE = "results.json", "index.html"


def prepare(out: Path | None) -> Path:
    """Make the folder and try it, so that a bad one costs no run."""
    folder = out or DEFAULT
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
        if out is None:
            (folder / ".gitignore").write_text("# Created by nncompat.\n*\n")
    except OSError as error:
        raise UsageError(f"cannot write to the folder {folder}: {error.strerror}") from error
    return folder


def write(results: Results, folder: Path) -> Path:
    """Replace the results and the page, once both are whole. Returns the page's path."""
    try:
        with replacing(folder / PAGE) as page, replacing(folder / RESULTS) as data:
            data.write_bytes(results.to_json())
            page.write_text(html.render(results), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write the report to {folder}: {error.strerror}") from error
    return folder / PAGE
