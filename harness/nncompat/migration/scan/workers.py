"""Sharing out files among processes."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from nncompat.errors import UsageError
from nncompat.migration.scan.files import Job, Scanned, scan_file
from nncompat.migration.scan.selection import index

_WORTH_A_WORKER = 200_000  # Bytes of source.
_BATCHES = 32  # For each worker.


@contextmanager
def scanning(files: Sequence[Path], job: Job, jobs: int) -> Iterator[Callable[[], list[Scanned]]]:
    """Start, and yield a function that waits for the results, in the order of `files`."""
    work = partial(scan_file, job=job)
    sizes = {file: file.stat().st_size if os.path.isfile(file) else 0 for file in files}
    workers = min(jobs, len(files), sum(sizes.values()) // _WORTH_A_WORKER)
    if workers < 2:
        yield lambda: list(map(work, files))
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    index(job.window)  # Built once, for workers that are forked.
    # The small files come last, so that the workers end together.
    order = sorted(files, key=sizes.__getitem__, reverse=True)
    # On Ctrl-C, a worker finishes the file that it may be rewriting.
    pool = ProcessPoolExecutor(
        workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    )

    def finish() -> list[Scanned]:
        by_file = dict(zip(order, results, strict=True))
        return [by_file[file] for file in files]

    try:
        results = pool.map(work, order, chunksize=1 + len(files) // (workers * _BATCHES))
        yield finish
    except BrokenExecutor as error:
        raise UsageError("a worker was killed, perhaps for lack of memory; try -j 1") from error
    finally:
        pool.shutdown(cancel_futures=True)
