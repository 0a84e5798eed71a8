"""Making instances of a subject for a trial, by a shortcut where its case allows one."""

import random
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nncompat import inputs, registry
from nncompat.catalog import Shortcut
from nncompat.errors import NotApplicable, describe
from nncompat.frameworks import Copier, Example, Framework
from nncompat.subjects import Fixture, Subject
from nncompat.targets import Target


@dataclass
class _Known:
    """What the first two builds showed, on one target."""

    reused: list[str] = field(default_factory=list)
    is_large: bool = False
    copy: Copier | None = None
    cuts: set[Shortcut] | None = None  # Not tried until a case asks, as it runs the model.
    results: dict[Hashable, Any] = field(default_factory=dict)  # Of shared experiments.


@dataclass
class Liberties:
    """How a trial's instances may depart from the factory's, and how they have."""

    wakes: bool
    shortcuts: Collection[Shortcut]
    woken: list[str] = field(default_factory=list)
    has_copied: bool = False
    has_cut: bool = False


_known: WeakKeyDictionary[Subject, dict[Target, _Known]] = WeakKeyDictionary()


def reseed(framework: Framework, seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    framework.seed(seed)


def has_remarks(framework: Framework) -> bool:
    """What the target has seen in this cell, it has to see in each, so no work may be reused."""
    return bool(framework.findings() or framework.unjudged() or framework.caveats())


def _forget_copiers(but: Subject) -> None:
    """Each holds a model's weights, and a run may have many models."""
    for subject, by_target in _known.items():
        for known in by_target.values() if subject != but else ():
            known.copy = None


class Builder:
    def __init__(
        self, subject: Subject, target: Target, framework: Framework, liberties: Liberties
    ) -> None:
        self._subject, self._target, self._framework = subject, target, framework
        self._liberties = liberties

    def _call_factory(self, variant: int = 0) -> Example:
        reseed(self._framework, variant)
        example = self._subject.make(self._target.framework)
        if not self._framework.owns(example):
            if any(other.owns(example) for other in registry.frameworks().values()):
                raise NotApplicable(f"it is not a {self._target.framework} model")
            raise TypeError(f"no framework takes a {type(example.model).__name__} as a model")
        return example

    def _learn(self) -> _Known:
        framework = self._framework
        _forget_copiers(but=self._subject)
        first, second = self._call_factory(), cache(self._call_factory)
        known = _Known(is_large=framework.is_large(self._with_inputs(first, 0)))
        if known.is_large and "copy" in self._liberties.shortcuts:
            known.copy = framework.copier(first, second)
        if has_remarks(framework):
            known.copy = None
        later = framework.addresses(second().model).items()
        earlier = set(framework.addresses(first.model).values())
        known.reused = [name for name, address in later if address in earlier]
        return known

    @property
    def known(self) -> _Known:
        if isinstance(self._subject, Fixture):
            return _Known()
        by_target = _known.setdefault(self._subject, {})
        if self._target not in by_target:
            by_target[self._target] = self._learn()
        return by_target[self._target]

    def _with_inputs(self, example: Example, variant: int) -> Example:
        if example.args is not None or not self._subject.inputs:
            return example
        ranges = *self._framework.input_ranges(example.model), np.random.default_rng(variant)
        made = (inputs.make(spec, *ranges) for spec in self._subject.inputs)
        return Example(example.model, tuple(map(self._framework.tensor, made)))

    def _instance(self, variant: int) -> Example:
        known = self.known
        if known.copy and "copy" in self._liberties.shortcuts and not variant:
            self._liberties.has_copied = True
            example = known.copy(self._call_factory)
        else:
            example = self._call_factory(variant)
        if known.reused:  # Cases overwrite weights, and these are someone else's.
            try:
                example = example.on(self._framework.clone(example.model))
            except Exception as error:
                raise TypeError(
                    f"the factory returns the same {known.reused[0]} on each call, and the model "
                    f"cannot be copied ({describe(error)}); build a new one on each call"
                ) from error
        return self._with_inputs(example, variant)

    def _on_the_host(self) -> Example:
        """For trying two samples. On a GPU, a bad index would end CUDA for the process."""
        example = self._framework.place(self._instance(0), host=True)
        reseed(self._framework, 0)
        return example

    def _may_cut(self, example: Example) -> bool:
        known, wanted = self.known, set(self._liberties.shortcuts) - {"copy"}
        if wanted and known.is_large and known.cuts is None:
            known.cuts = self._framework.sound_cuts(example, self._on_the_host)
            self._liberties.has_cut = True  # A finding may be from those calls, and not the case's.
        return not wanted.isdisjoint(known.cuts or ())

    def build(self, variant: int, host: bool) -> Example:
        example = self._instance(variant)
        if self._liberties.wakes:  # Before a move, which unties weights that share memory.
            example, self._liberties.woken = self._framework.wake(example, variant)
        if self._may_cut(example):
            example, self._liberties.has_cut = self._framework.cut(example), True
        return self._framework.place(example, host)
