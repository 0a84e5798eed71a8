"""Whether a call's values differ only in what PyTorch leaves to the kernel."""

from dataclasses import dataclass
from typing import Any

from nncompat.migration import choices, devices, differences, schema
from nncompat.migration.benches import TargetBench
from nncompat.migration.differences import Pair
from nncompat.migration.recorder import tensors
from nncompat.migration.recorder.rebuild import Values


@dataclass
class Leeway:
    call: schema.Call
    plain: dict[str, Any]  # The call as it was run.
    bench: TargetBench
    results: dict[str, Any]
    unjudged: str = ""  # Why a difference was let through that may be a change all the same.

    def allows(self, pair: Pair) -> bool:
        call = self.call
        if self._off_gpu and choices.casts(call.operation) and pair.name == "the result":
            return self._differs_only_out_of_range(pair)
        on_gpu = self.bench.is_gpu or devices.used_gpu(call)
        if on_gpu and choices.writes(call.operation):
            if choices.writes_twice(call.operation, *self._arguments()):
                self.unjudged = "it writes twice to one place, where a GPU may keep either value"
            return bool(self.unjudged)
        if not (path := choices.index_path(call.operation)):
            return False
        if path in call.results and pair.part == "gradient":
            return self._only_moves_within_ties(pair)
        if path in call.results and on_gpu:
            return self._picks_an_equal(pair, path)
        # Tiles repeat, so they make ties that the script never had.
        if [tensor.tiled for tensor in call.tensors] == [True] and (
            self._picks_an_equal(pair, path) if path in call.results else pair.part == "gradient"
        ):
            self.unjudged = "its input is kept as a repeated sample, whose ties are not judged"
            return True
        return False

    @property
    def _off_gpu(self) -> bool:
        return devices.used_gpu(self.call) and not self.bench.is_gpu

    @property
    def _has_any_mode(self) -> bool:
        """Of equally common values, each device has its own choice."""
        return self._off_gpu and choices.is_mode(self.call.operation)

    def _only_moves_within_ties(self, pair: Pair) -> bool:
        ties = self._ranking().ties(by_count=self._has_any_mode)
        new, old = (choices.totals(each, ties, pair.most) for each in (pair.new, pair.old))
        if differences.difference(new, old, pair.floor):
            return False
        if ties.size > pair.most:
            self.unjudged = "too little of its gradient is kept to sum it over tied values"
        return True

    def _picks_an_equal(self, pair: Pair, path: str) -> bool:
        ranking, old = self._ranking(), pair.old.values
        if self._has_any_mode and pair.name == "the result[0]":
            return ranking.has_level_values(self.results["result[0]"], old, pair.most)
        return pair.name == f"the {path}" and ranking.picks_equal_values(
            self.results[path], old, pair.most
        )

    def _differs_only_out_of_range(self, pair: Pair) -> bool:
        source = next(iter(self._arguments()[0]), None)
        undefined = choices.out_of_range(source, self.results.get("result"))
        if undefined is None or pair.new.type != pair.old.type:
            return False
        undefined = tensors.sample(undefined, pair.most)
        if ((pair.new.values != pair.old.values) & ~undefined.numpy()).any():
            return False
        self.unjudged = (
            "it casts floats that do not fit the integer, which each device does its way"
        )
        return True

    def _ranking(self) -> choices.Ranking:
        return choices.Ranking(self.call.operation, *self._arguments())

    def _arguments(self) -> list[Any]:
        """As they were before the call, on the host."""
        values = Values(self.plain["tensors"], self.bench.host())
        return [values.build(self.plain[kind]) for kind in ("args", "kwargs")]
