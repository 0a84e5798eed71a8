"""The options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Targets = Annotated[
    list[str] | None,
    typer.Option("-t", "--target", metavar="TARGET", help="Such as reference:opencl. Repeatable."),
]
Keyword = Annotated[
    str | None,
    typer.Option("-k", metavar="WORDS", help="Only matching cases, as in 'flatten and not save'."),
]
Jobs = Annotated[
    int | None,
    typer.Option("-j", "--jobs", help="Worker processes.  [default: one a core, up to 8]"),
]
Timeout = Annotated[
    float | None, typer.Option(help="Seconds that a cell may take.  [default: 300]")
]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="For results.json and index.html.  [default: nncompat-report]"
    ),
]
Shard = Annotated[
    str | None,
    typer.Option(metavar="I/N", help="Only the Ith of N parts, which `nncompat report` joins."),
]
Baseline = Annotated[
    Path | None,
    typer.Option(metavar="OLD", help="Earlier results. Only what got worse since then fails."),
]
AsModule = Annotated[
    bool, typer.Option("-m", help="SCRIPT is a module, such as pkg.train, as for python -m.")
]
