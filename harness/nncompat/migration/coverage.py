"""What a recording does not cover, in words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from nncompat.migration import fixes, schema
from nncompat.migration.recording import Recording
from nncompat.migration.verdicts import Verdict
from nncompat.results import TargetInfo

_LACKS = {
    "torch:cuda-sim": "CUDA's own kernels",
    "torch:cpu": "CUDA's own kernels, in autocast, or in where a tensor must be",
}


def gaps(recording: Recording, verdicts: Iterable[Mapping[int, Verdict]]) -> Iterator[str]:
    manifest = recording.manifest
    for file in manifest.files:
        if file.not_run:
            yield f"not covered, as they did not run: {file.name}:{_ranges(file)}"
    places: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for each in manifest.skipped:
        what = f"{fixes.title(each.operation)} was not recorded, as {each.reason}"
        places[what][f"{recording.file(each.file)}:{each.line}"] = None
    for judged in verdicts:
        for call in manifest.calls:
            if call.id in judged and (reason := judged[call.id].unjudged):
                what = f"for {fixes.title(call.operation)}, {reason}"
                places[what][f"{recording.file(call.file)}:{call.line}"] = None
    for what, where in places.items():
        yield f"not covered at {', '.join(where)}: {what}"


def without_gpu(targets: Mapping[str, TargetInfo]) -> Iterator[str]:
    for target, lacks in _LACKS.items():
        if target in targets and targets[target].available:
            yield f"it was recorded on a GPU, and {target} does not show a change in {lacks}"


def _ranges(file: schema.File) -> str:
    """A range passes over the lines between that have nothing to record."""
    missed, spans = set(file.not_run), []
    for is_missed, group in groupby(sorted({*file.ran, *missed}), missed.__contains__):
        if is_missed:
            first, *rest = group
            spans.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ", ".join(spans)
