"""Where one pass of a migrated model parts from the recorded pass."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import torch

from nncompat.locations import Location
from nncompat.migration import differences, rounding, schema
from nncompat.migration.differences import Difference, Pair, Seen
from nncompat.migration.layers import Comparing, Key
from nncompat.migration.recorder import passes
from nncompat.migration.recorder.tensors import SAMPLE
from nncompat.reporting.wording import some
from nncompat.results import LayerError, plural

Pairs = Mapping[str, list[tuple[Seen, Seen]]]  # New and old values, by layer.
_TABLES = 8  # Findings of a pass that list every layer's error. It is the same list for each.


class Divergence(NamedTuple):
    kind: str
    message: str
    layer: str
    at: Location | None = None
    layers: tuple[LayerError, ...] = ()


class Divergences:
    def __init__(
        self, recorded: schema.Pass, run: Callable[[frozenset[str], bool], Comparing]
    ) -> None:
        """`run(isolated, jiggles)` runs the model. Runs with jiggled values tell its noise."""
        self._recorded, self._run = recorded, cache(run)
        self.natural = self._run(frozenset(), False)
        # A layer that now runs more or less often cannot be matched with its recorded runs.
        self.matched = frozenset(k for k, n in recorded.runs.items() if self.natural.runs[k] == n)
        self._alone = self._run(self.matched, False)
        self._again = cache(lambda: run(self.matched, False))
        draws = (recorded.first_random, self.natural.first_random)
        self.first_random = next((layer for layer in draws if layer is not None), None)

    def compares_all_layers(self) -> bool:
        """A draw after the last layer is harmless, unless there was no layer to compare."""
        if self.first_random == "":
            return any(layer for layer, _, _ in self.natural.sightings)
        return self.first_random is None

    def of_outputs(self) -> Iterator[Divergence]:
        """The causes: what differs though all before it hands on its recorded values."""
        pairs: Pairs = defaultdict(list)
        for (layer, _, path), sighting in self.natural.sightings.items():
            if layer in self.matched and path.startswith("output"):
                pairs[layer or "the model"].append((sighting.new, sighting.old))
        spread, found = _Spread(pairs), False
        for key, sighting in self._alone.sightings.items():
            if key[0] in self.matched and (difference := self._differs(key, self.matched)):
                found = True
                yield spread.from_(key, difference, sighting.caller)
                if not sighting.replaced:  # All that follows is wrong through it.
                    return
        for event in self._recorded.events if self._alone.first_random is None else ():
            key = "", 0, event.path
            if event.layer or event.path.startswith(passes.BUFFER):
                continue
            if key not in self.natural.sightings:
                yield Divergence("shape", f"the {event.path} of the model is missing", "")
            # Errors too small to blame on any one layer may still add up.
            elif not found and (difference := self._differs(key, frozenset())):
                yield spread.from_(key, difference, None)

    def of_randomness(self) -> Iterator[Divergence]:
        """Dropout is switched off, so only its rates can tell that it has changed."""
        recorded, first_random = self._recorded, self.natural.first_random
        rates = sorted(self.natural.draws.rates)
        if recorded.first_random is not None:
            return
        if first_random is None and rates != recorded.dropout:
            message = f"it has {_dropout(rates)}, and had {_dropout(recorded.dropout)}"
            yield Divergence("value", message, "")
        elif first_random is not None and not (recorded.sampled or recorded.dropout):
            message = f"it now draws random numbers, by the time of {first_random or 'its output'}"
            yield Divergence("value", message, first_random)

    def _differs(self, key: Key, isolated: frozenset[str]) -> Difference | None:
        new, old, _, _ = self._run(isolated, False).sightings[key]
        if not differences.difference(new, old):
            return None
        other = self._run(isolated, True).sightings.get(key)
        if other and differences.difference(other.new, new):
            # Noise would excuse anything in a model that has a generator of its own.
            again = self._again().sightings.get(key) if isolated else None
            if again and differences.difference(again.new, new) and self.first_random is None:
                self.first_random = key[0]
        return rounding.beyond_noise(Pair("result", key[2], new, old), other and other.new)

    def of_gradients(
        self, layers: Mapping[str, str], read: Callable[[int], bytes]
    ) -> Iterator[Divergence]:
        """`layers` has the layer of each weight, and "" for each input."""
        recorded, run = self._recorded.gradients, self._alone
        order = {layer: position for position, layer in enumerate(self._recorded.runs) if layer}
        # Errors in gradients spread from the last layer to the first.
        names = sorted(layers, key=lambda name: -order.get(layers[name], -1))
        values, pairs = {}, defaultdict(list)
        for name in names:
            if name in recorded:
                old = differences.recorded(recorded[name], read, run.through)
            elif name in run.gradients:  # It used to have none.
                old = differences.seen(torch.zeros_like(run.gradients[name]), SAMPLE)
            else:
                continue
            values[name] = self._gradient(run, name, old), old
            pairs[layers[name] or name].append(values[name])
        wrong = {}
        for name, (new, old) in values.items():
            # A gradient that should be 0, as a bias's before a normalisation, is only rounding.
            sizes = [differences.largest(each) for _, each in pairs[layers[name] or name]]
            slack = old.relative * max(sizes)
            if differences.difference(new, old, slack):
                other = self._gradient(self._run(self.matched, True), name, old)
                slack += rounding.noise(new, other, old.precision)
                if difference := differences.difference(new, old, slack):
                    wrong[name] = difference.text if name in run.gradients else "is now missing"
        if first := next(iter(wrong), None):
            message = (
                f"the gradient of {first} {wrong[first]}. The outputs are right, so the backward "
                f"pass of its layer or a later one has changed. "
                f"{plural(len(wrong), 'gradient')} in all: {some(list(wrong))}"
            )
            yield Divergence("gradient", message, layers[first], layers=_errors(pairs))

    def _gradient(self, run: Comparing, name: str, old: Seen) -> Seen:
        result = self._recorded.gradients.get(name)
        gradient = run.gradients[name] if name in run.gradients else torch.zeros(old.shape)
        return differences.seen(gradient, result.most if result else SAMPLE)


def of_settings(model: object, recorded: schema.Model) -> Iterator[Divergence]:
    for layer, settings in passes.settings(model).items():
        for name, value in settings.items():
            if value != (old := recorded.settings.get(layer, {}).get(name, value)):
                message = f"the {name} of {layer or 'the model'} is {value}, not {old}"
                yield Divergence("value", message, layer)


def _dropout(rates: list[float]) -> str:
    return f"dropout at {', '.join(map(str, rates))}" if rates else "no dropout"


class _Spread:
    """How far the errors of one pass go."""

    def __init__(self, pairs: Pairs) -> None:
        self._errors, self._told = _errors(pairs), 0
        wrong = [e.layer for e in self._errors if e.error is None or e.error > e.tolerance]
        self._summary = f". {plural(len(wrong), 'output')} in all: {some(wrong)}" if wrong else ""

    def from_(self, key: Key, difference: Difference, caller: Location | None) -> Divergence:
        layer, _, path = key
        message = f"the {path} of {layer or 'the model'} {difference.text}"
        if path.startswith("input"):
            message += ". The code since the layer before it has changed"
            layer = layer.rpartition(".")[0]
        elif path.startswith(passes.BUFFER):
            name = path.removeprefix(passes.BUFFER).strip("[]'")
            message, layer = f"{name} afterwards {difference.text}", name.rpartition(".")[0]
        self._told += 1
        errors = self._errors if self._told <= _TABLES else ()
        return Divergence(difference.kind, message + self._summary, layer, caller, errors)


def _errors(pairs: Pairs) -> tuple[LayerError, ...]:
    found = []
    for layer, members in pairs.items():
        errors = [differences.error(*pair) for pair in members if pair[1].values is not None]
        worst = None if None in errors else max(filter(None, errors), default=0.0)
        if errors:
            found.append(LayerError(layer=layer, error=worst, tolerance=members[0][1].relative))
    return tuple(found)
