"""One postprocessor on one model and seed: tuned, fitted and scored, each only if the cache lacks the result."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch

from oodbench.caching import state
from oodbench.caching.cache import key_of
from oodbench.caching.code import code_hash
from oodbench.caching.identity import identity
from oodbench.contract.plugins import Postprocessor
from oodbench.errors import Skip
from oodbench.running import scoring, tuning
from oodbench.running.bench import Bench
from oodbench.running.scoring import Scores
from oodbench.specs.spec import MethodSpec


def applicable(bench: Bench, spec: MethodSpec) -> Postprocessor:
    """The spec's method, unless it is plain without computing that it must be skipped."""
    assert spec.method
    bench.require(spec.method)
    if spec.grid and not bench.plan.tunable:
        raise Skip("its grid needs `tuning` and `id.val`, which are missing")
    return spec.method


class Evaluation:
    def __init__(self, bench: Bench, spec: MethodSpec, seed: int) -> None:
        self.given = applicable(bench, spec)
        self.bench, self.spec, self.seed = bench, spec, seed if self.given.random else 0
        self.grid = spec.points(bench.plan.tunable)
        self.seconds: dict[str, float] = {}

    @cached_property
    def sweep(self) -> list[tuning.Point]:
        if not self.grid:
            return []

        def compute() -> list[dict[str, Any]]:
            with self._timed("tune"):
                points = tuning.sweep(self.bench, self.given, self.grid, self.seed, self.spec.name)
            return [{name: value for name, value in point.items() if name != "params"} for point in points]

        outcomes = self._cached(compute, "tuning", identity(self.given), identity(self.grid))
        return [{"params": params, **outcome} for params, outcome in zip(self.grid, outcomes, strict=True)]

    @cached_property
    def chosen(self) -> Postprocessor:
        """Unfitted, with the values finally used. If no point of a method's own grid is possible, its defaults are."""
        winner = tuning.best(self.sweep)
        if winner is None and self.spec.grid:
            raise Skip(f"no point of its grid is possible: {self.sweep[0]['reason']}")
        return self.given if winner is None else self.given.fresh(**self.grid[winner])

    @cached_property
    def fitted(self) -> Postprocessor:
        chosen = self.chosen
        with self._timed("fit"):
            return scoring.fit(self.bench, chosen, self.seed)

    @property
    def is_fitted(self) -> bool:
        return "fitted" in vars(self)

    def scores(self, key: str) -> Scores:
        def compute() -> list[Any]:
            method = self.fitted
            with self._timed(f"score {key}"):
                found = scoring.score(method, self.bench.outputs(key, method.probes()), self.bench.plan.sets[key].ids)
            return [None if values is None else torch.from_numpy(values) for values in (found.samples, found.instances)]

        samples, instances = self._cached(compute, key, identity(self.chosen))
        return Scores(samples.numpy(), None if instances is None else instances.numpy())

    @property
    def cost(self) -> dict[str, float]:
        """Seconds to tune, fit and score, as first computed, without the model's own pass."""
        steps = ("tune", "fit", "score")
        return {step: sum(spent for name, spent in self.seconds.items() if name.startswith(step)) for step in steps}

    def _cached(self, compute: Callable[[], Any], key: str, *ingredients: Any) -> Any:
        bench, sets = self.bench, self.bench.plan.sets
        data = [sets[name].cache_key if name in sets else None for name in ("id.train", "id.val", key)]
        model = bench.chain.keys, sorted(bench.chain.hidden), bench.chain.task.classes, bench.columns
        name = key_of(code_hash(sys.modules[__name__]), model, data, self.seed, ingredients)
        if stored := bench.cache.read("scores", name):
            value, seconds = state.loads(stored)
            self.seconds |= seconds
            return value
        value = compute()
        bench.cache.write("scores", name, state.dumps([value, self.seconds]))
        return value

    @contextmanager
    def _timed(self, step: str) -> Iterator[None]:
        tally = self.bench.chain.workshop.tally
        began = time.perf_counter() - tally.seconds
        yield
        self.seconds[step] = time.perf_counter() - tally.seconds - began
