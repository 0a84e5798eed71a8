"""The rules that apply between two releases, filed for the evaluator."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from nncompat.errors import UsageError
from nncompat.migration.rules.probes import probes
from nncompat.migration.rules.releases import releases
from nncompat.migration.rules.table import Effect, Rule, rules
from nncompat.migration.rules.versions import NEWEST, Release, release, spell
from nncompat.migration.scan.patterns import UNHEARD_OF, Index, pattern

_METHODS = {"torch.Tensor": "TENSOR", "numpy.ndarray": "ARRAY"}


@dataclass(frozen=True)
class Window:
    start: Release | None  # None if the user did not say.
    end: Release

    @staticmethod
    def between(start: str | None, end: str | None) -> "Window":
        first = None if start is None else release(start)
        window = Window(first, NEWEST if end is None else release(end, last=True))
        if first and first > window.end:
            raise UsageError(f"--from {start} is later than --to {end or spell(NEWEST)}")
        return window

    def has(self, rule: Rule) -> bool:
        if rule.span.first > self.end:
            return False
        if self.start is None:
            return rule.effect is not Effect.DRIFTS
        if rule.effect is Effect.DIFFERS and rule.probe and self._changed_back(rule.probe):
            return False
        return rule.effect is Effect.RAISES or not self.predates(rule)

    def predates(self, rule: Rule) -> bool:
        """Whether the change had come by the start."""
        # What is deprecated stays so, and --from says nothing of NumPy's or Python's version.
        lasting = rule.effect is Effect.DEPRECATED or rule.library or rule.since == "0.1"
        return self.start is not None and not lasting and rule.span.last <= self.start

    def _changed_back(self, probe: str) -> bool:
        outcomes = {release(label): each for label, each in probes()[probe].outcomes.items()}
        first, last = outcomes.get(self.start or (0, 0)), outcomes.get(self.end)
        return bool(first and last and first.matches(last) and not probe.startswith("numpy"))


@cache
def _measured(rule: str, since: str, name: str, message: str = "") -> Rule:
    template = rules()[rule]
    library = "NumPy" if name == "numpy" else ""
    return replace(template, since=since, library=library, message=message or template.message)


def _measured_rules() -> Iterator[tuple[Rule, object, str]]:
    """The names and keywords that installed releases lost, each with a key and a pattern."""
    for name, since in releases().removed.items():
        owner, _, last = name.rpartition(".")
        top = name.partition(".")[0]
        if hole := _METHODS.get(owner):
            yield (
                _measured("removed-name", since, top, f"{name} is gone."),
                f".{last}",
                f"{hole}.{last}",
            )
        else:
            yield _measured("removed-name", since, top), name, name
    yield rules()["unknown-name"], UNHEARD_OF, "A"
    for entry, since in releases().keywords.items():
        name, _, word = entry[:-1].partition("(")
        message = f"{name} no longer takes {word}."
        rule = _measured("removed-keyword", since, name.partition(".")[0], message)
        yield rule, f"{name}()", f"{name}(..., {word}=A)"


@cache
def index(window: Window) -> Index:
    written = [
        (rule, pattern(text).key, text) for rule in rules().values() for text in rule.patterns()
    ]
    keys = {key for _, key, _ in written}
    measured = [
        (rule, key, text)
        for rule, key, text in _measured_rules()
        if rule.id == "removed-keyword" or keys.isdisjoint([key, f"{key}()"])
    ]
    filed = Index()
    for rule, key, text in written + measured:
        if window.has(rule):
            filed.setdefault(key, []).append((rule, text))
    return filed
