"""Which cells a command runs, and the results that they add up to."""

import hashlib
import inspect
import os
import platform
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.util import find_spec

from msgspec.structs import replace

from nncompat import excerpts, registry
from nncompat.catalog import Case
from nncompat.errors import UsageError
from nncompat.keys import CellKey
from nncompat.results import (
    MAX_SHARDS,
    CaseInfo,
    Cell,
    Results,
    Shard,
    Status,
    TargetInfo,
    printable,
)
from nncompat.selection import selector
from nncompat.settings import Waiver
from nncompat.stale import stale_in_the_catalog
from nncompat.subjects import ModelFile, Subject
from nncompat.targets import REFERENCE, Target, choose_targets, known_targets


@dataclass
class Plan:
    """Grows as models are discovered: a dict of factories is known only once it is imported."""

    patterns: Sequence[str] = ()  # The targets asked for.
    keyword: str | None = None
    waivers: Sequence[Waiver] = ()
    legacy: bool = False
    shard: Shard | None = None
    keys: list[CellKey] = field(default_factory=list)
    elsewhere: list[CellKey] = field(default_factory=list)  # Those of the other shards.
    models: list[Subject] = field(default_factory=list)
    named: list[str] = field(default_factory=list)  # Each MODEL, in the order given.

    def __post_init__(self) -> None:
        self.targets = choose_targets(self.patterns, self.legacy)
        self._defaults = known_targets(self.legacy)
        self._selects = selector(self.keyword, registry.cases())

    def _offers(self, case: Case, target: Target) -> bool:
        """A target that runs only on request, such as a compiler, gets the cases that name it."""
        if not self._defaults[target]:
            return str(target) in (case.frameworks or ())
        return case.runs_on(target.framework, target.backend)

    def _add(self, keys: Iterable[CellKey]) -> list[CellKey]:
        selected = [key for key in keys if self._selects(key.label)]
        if self.shard and selected:
            # Rows are dealt out in turn. Models arrive in any order, so each starts by its name.
            rows = list(dict.fromkeys(key.label for key in selected))
            start = (zlib.crc32(printable(rows[0]).encode()) + self.shard.index) % self.shard.count
            own = set(rows[start :: self.shard.count])
            self.elsewhere += [key for key in selected if key.label not in own]
            selected = [key for key in selected if key.label in own]
        self.keys += selected
        return selected

    def selection(self, by_target: bool) -> Callable[[Cell], bool]:
        """Whether a cell of another run is one that `-k`, `--shard` and maybe `-t` let through."""
        targets, elsewhere = set(map(str, self.targets)), set(map(_name, self.elsewhere))
        return lambda cell: (
            self._selects(cell.label)
            and (cell.target in targets or not by_target)
            and f"{cell.label} {cell.target}" not in elsewhere
        )

    def add_catalog(self) -> list[CellKey]:
        """A row is whole, with `n/a` where it does not apply. The many probes are spared that."""
        return self._add(
            CellKey(case.id, subject, target)
            for case in registry.cases().values()
            if case.subjects or not case.any_model
            if any(self._offers(case, target) for target in self.targets)
            for subject in list[Subject | None](case.subjects) or [None]
            for target in self.targets
            if self._offers(case, target) or (self._defaults[target] and case.kind != "release")
        )

    def add_model(self, subject: Subject, framework: str) -> list[CellKey]:
        """The model cases, on the targets of the model's own framework."""
        targets = [target for target in self.targets if target.framework == framework]
        keys = [
            CellKey(case.id, subject, target)
            for case in registry.cases().values()
            for target in targets
            if case.any_model and self._offers(case, target)
        ]
        selected = self._add(keys)
        if selected or not keys:  # With no target for it, it must show up as unjudged.
            self.models.append(subject)
        return selected

    def _position(self, subject: Subject | None) -> int:
        """Workers discover models in any order. Results keep that of the command line."""
        name = subject.name if subject else ""
        given = (
            i for i, text in enumerate(self.named) if name == text or name.startswith(f"{text}[")
        )
        return next(given, len(self.named))

    def results(
        self,
        done: Mapping[CellKey, Cell],
        targets: Mapping[Target, TargetInfo],
        whole: bool = False,
    ) -> Results:
        """`done` may hold cells that were not selected. Those that block another are kept."""
        planned = sorted(self.keys, key=lambda key: self._position(key.subject))
        keys = dict.fromkeys(key for key in planned if key in done)
        for key in list(keys):
            if blocker := done[key].blocked_by:
                keys.setdefault(key.sibling(registry.cases()[blocker]))
        if self.shard:
            keys |= dict.fromkeys(self._witnesses(keys, done))
        order = {case_id: position for position, case_id in enumerate(registry.cases())}
        cells = [done[key] for key in sorted(keys, key=lambda key: order[key.case_id])]
        columns = dict.fromkeys([*self.targets, *(key.target for key in keys)])
        infos = {
            str(target): replace(info, requested=bool(self.patterns) and target in self.targets)
            for target in columns
            if (info := targets.get(target.sound))
        }
        models = [subject.name for subject in sorted(self.models, key=self._position)]
        tested = [] if self.shard else cells  # A waiver may be for another shard's finding.
        whole = whole and not (self.keyword or self.shard)
        stale = stale_in_the_catalog(self.waivers, tested, whole)
        used = {key.case_id for key in (*keys, *self.elsewhere)}
        cases = {name: case.info() for name, case in registry.cases().items() if name in used}
        results = assemble(cells, infos, models, [*stale, *_caveats(cells, models)], cases)
        if self.shard:
            names = "\n".join(sorted(map(_name, (*self.keys, *self.elsewhere))))
            digest = hashlib.sha256(names.encode()).hexdigest()
            results.shard = replace(self.shard, plan=digest[:16])
        return results

    def _witnesses(self, keys: Iterable[CellKey], done: Mapping[CellKey, Cell]) -> list[CellKey]:
        """For a model with only `n/a` cells in this shard, a prerequisite that it was judged by."""
        unjudged = set(self.models) - {key.subject for key in keys if done[key].status.judged}
        judged = (k for k in self.elsewhere if k in done and done[k].status.judged)
        return list({key.subject: key for key in judged if key.subject in unjudged}.values())


def _caveats(cells: list[Cell], models: list[str]) -> list[str]:
    """What a target let a model do without fully judging it."""
    passed = (cell for cell in cells if cell.status is Status.PASS and cell.subject in models)
    found = (f"{c.subject} on {c.target}: {line}" for c in passed for line in c.reason.splitlines())
    return list(dict.fromkeys(found))


def _name(key: CellKey) -> str:
    return printable(f"{key.label} {key.target}")


def parse_shard(text: str | None) -> Shard | None:
    if text is None:
        return None
    parts = re.fullmatch(r"(\d{1,5})/(\d{1,5})", text.strip())
    if not (parts and 1 <= int(parts[1]) <= int(parts[2]) <= MAX_SHARDS):
        raise UsageError(
            f"--shard takes I/N with 1 <= I <= N <= {MAX_SHARDS}, as in 1/4; not {text!r}"
        )
    return Shard(index=int(parts[1]), count=int(parts[2]))


def assemble(
    cells: list[Cell],
    targets: dict[str, TargetInfo],
    models: list[str],
    warnings: list[str],
    cases: dict[str, CaseInfo],
) -> Results:
    """The results of a run that has just ended here, with the source lines of its findings."""
    excerpts.attach(cells)
    name = os.environ.get("NNCOMPAT_ENVIRONMENT") or os.environ.get("TOX_ENV_NAME")
    return Results(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        environment={
            **({"name": name} if name else {}),
            "nncompat": version("nncompat"),
            "python": platform.python_version(),
            "platform": f"{platform.system()} {platform.machine()}",
        },
        targets=targets,
        cases=cases,
        models=models,
        warnings=warnings,
        cells=cells,
    )


def framework_of(subject: Subject) -> str:
    """Which framework a user's model belongs to. If its module does not tell, it is built once."""
    if isinstance(subject, ModelFile):
        return REFERENCE
    adapters = registry.frameworks()
    with suppress(Exception, SystemExit):  # Its cells will report that.
        packages = _packages_beside(subject.factory(REFERENCE))
        used = [
            name
            for name, adapter in adapters.items()
            if any(f"{package}.".startswith(f"{adapter.package}.") for package in packages)
        ]
        if len(used) == 1:
            return used[0]
        example = subject.make(REFERENCE)
        for name, adapter in adapters.items():
            if adapter.owns(example):
                return name
    return likeliest_framework()


def _packages_beside(factory: object) -> set[str]:
    """Where the names in a factory's module were imported from."""
    module = inspect.getmodule(getattr(factory, "func", factory))
    values = vars(module).values() if module else ()
    return {
        value.__name__ if inspect.ismodule(value) else value.__module__
        for value in values
        if inspect.ismodule(value) or inspect.isclass(value)
    }


def likeliest_framework() -> str:
    """For a model that cannot be built: the reference framework only if no other is installed."""
    others = {name: a.package for name, a in registry.frameworks().items() if name != REFERENCE}
    return next((name for name, package in others.items() if find_spec(package)), REFERENCE)
