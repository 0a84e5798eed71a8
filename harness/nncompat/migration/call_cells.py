"""From the verdicts on single calls to cells: one for each file and case."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from nncompat.migration import fixes, schema
from nncompat.migration.recorder import operations
from nncompat.migration.recording import Recording
from nncompat.migration.verdicts import Cause, Problem, Verdict
from nncompat.results import CaseInfo, Cell, Finding, Status, plural

RESULTS, GRADIENTS, STEPS, FINISH = "same-results", "same-gradients", "same-steps", "calls-finish"
CASES = {
    name: CaseInfo(kind="migration", summary=summary, source="")
    for name, summary in {
        RESULTS: "Each recorded call runs, and gives the values, shape and type that it gave.",
        GRADIENTS: "Each recorded call has the gradients that it had.",
        STEPS: "Optimizers and schedulers make the steps that they made.",
        FINISH: "No recorded call crashes or hangs the process.",
    }.items()
}
_NOW = {
    "mask": "gives bool, not uint8",
    "dtype": "gives another type",
    "layout": "lays its result out otherwise",
    "view": "gives views that may not be changed",
}
_JUDGED = ". The recorded calls that use it are judged with that"
_KINDS = {
    "raises": "api",
    "mask": "dtype",
    "eps": "value",
    "side effect": "value",
    "branch": "api",
    "conjugate": "gradient",
}


def cells(
    recording: Recording, verdicts: Mapping[int, Verdict], target: str, rerun: str
) -> Iterator[Cell]:
    calls = [call for call in recording.manifest.calls if call.id in verdicts]
    calls = [call for call in calls if verdicts[call.id].judged]
    writer = _Writer(recording)
    counts: defaultdict[tuple[int, str], int] = defaultdict(int)
    found: defaultdict[tuple[int, str], dict[object, dict[int, Finding]]] = defaultdict(dict)
    deaths: dict[tuple[int, str], Status] = {}
    for call in sorted(calls, key=lambda call: (call.file, call.line)):
        verdict = verdicts[call.id]
        own = FINISH if verdict.died else STEPS if ".optim." in call.operation else RESULTS
        counts[call.file, own] += 1
        if verdict.died:
            deaths.setdefault((call.file, own), verdict.died)
        elif verdict.judged_gradients:
            counts[call.file, GRADIENTS] += 1
        for problem in verdict.problems:
            key = call.file, GRADIENTS if problem.kind in ("gradient", "conjugate") else own
            counts[key] += key not in counts
            if finding := writer.finding(call, problem, verdict):
                # These are told once for a file, with their other lines.
                is_routine = problem.kind in ("eps", "conjugate")
                is_routine |= problem.kind == "mask" and finding.advisory
                cause = (
                    problem.kind if is_routine else (call.line, call.operation),
                    finding.advisory,
                )
                found[key].setdefault(cause, {}).setdefault(call.line, finding)
    for file, case in sorted(counts, key=lambda key: (key[0], list(CASES).index(key[1]))):
        causes = found[file, case]
        for kind in ("eps", "conjugate"):
            if (kind, False) in causes:
                causes.pop((kind, True), None)
        findings = list(map(_as_one, causes.values()))
        failed = any(finding.fails for finding in findings)
        yield Cell(
            case=case,
            subject=recording.file(file),
            target=target,
            status=deaths.get((file, case), Status.FAIL if failed else Status.PASS),
            reason="" if failed else f"{plural(counts[file, case], 'call')} replayed",
            findings=findings,
            rerun=rerun,
        )


def _as_one(by_line: Mapping[int, Finding]) -> Finding:
    first, *others = by_line.values()
    if others:
        first.message += f". So too at line{'s' * (len(others) > 1)} "
        first.message += ", ".join(str(each.line) for each in others)
    return first


class _Writer:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._calls = {call.id: call for call in recording.manifest.calls}
        worked = [call for call in self._calls.values() if not call.raised]
        origins = (t.origin for call in worked for t in call.tensors if t.origin)
        self._used = {_site(self._calls[made]) for made, _ in origins if made in self._calls}

    def finding(self, call: schema.Call, problem: Problem, verdict: Verdict) -> Finding | None:
        message = f"{fixes.title(call.operation)} {problem.text}"
        advisory = problem.harmless
        if call.operation == operations.LOAD and "Weights only" in message:
            message = "torch.load now refuses this file, which holds objects other than tensors"
        if problem.kind == "mask":
            # The calls that use it are judged with the new type, and tell whether it matters.
            advisory = _site(call) in self._used
            if advisory and problem.cause:
                return None
            message += _JUDGED if advisory else ", and no recorded call shows that this is harmless"
        if problem.cause:
            message = f"{message.rstrip('.')}. {self._because(problem.cause)}"
        if call.stepped_at and problem.kind == "raises":
            step = f"{self._recording.file(call.stepped_at[0])}:{call.stepped_at[1]}"
            message = f"the step at {step} comes before the backward pass of this call. {message}"
        return Finding(
            kind="crash" if verdict.died else _KINDS.get(problem.kind, problem.kind),
            message=message,
            expected=f"What it did in PyTorch {self._recording.release}.",
            file=self._recording.file(call.file),
            line=call.line,
            module=call.operation.removesuffix(".forward"),
            blames="line",
            fix="Report it to PyTorch, or raise --timeout if it is only slow."
            if verdict.died
            else fixes.fix(call, problem),
            advisory=advisory,
        )

    def _because(self, cause: Cause) -> str:
        source = self._calls[cause.call]
        place = f"{self._recording.file(source.file)}:{source.line}"
        return f"That is because {fixes.title(source.operation)} at {place} now {_NOW[cause.kind]}"


def _site(call: schema.Call) -> tuple[int, int, str]:
    return call.file, call.line, call.operation
