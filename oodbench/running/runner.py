"""Every model, postprocessor and seed of a plan, to entries."""

from __future__ import annotations

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from oodbench import progress
from oodbench.caching.cache import Cache, key_of
from oodbench.caching.code import code_hash
from oodbench.errors import Skip, UserError
from oodbench.extraction.chain import is_trained
from oodbench.extraction.hardware import Hardware
from oodbench.reporting.results import Entry
from oodbench.running.bench import Bench, workshop_for
from oodbench.running.evaluation import Evaluation
from oodbench.running.plan import Plan
from oodbench.running.provenance import as_json
from oodbench.running.sanity import accuracy_warnings
from oodbench.specs.registry import BrokenPlugin, explain
from oodbench.specs.spec import MethodSpec, ModelSpec


@dataclass(frozen=True)
class Cell:
    """What becomes one entry."""

    model: ModelSpec
    method: MethodSpec
    seed: int
    seeded: bool


def varies_by_seed(model: ModelSpec) -> bool:
    return len(model.by_seed) > 1 or any(map(is_trained, model.by_seed.values()))


def cells_of(plan: Plan) -> list[Cell]:
    """In the order that they are run: those of one model and seed together."""
    cells = []
    for model in plan.spec.models:
        for seed in plan.spec.seeds:
            for method in model.methods:
                seeded = varies_by_seed(model) or bool(method.method and method.method.random)
                cells += [Cell(model, method, seed, seeded)] if seeded or seed == plan.spec.seeds[0] else []
    return cells


class Runner:
    def __init__(self, plan: Plan, cache: Cache, hardware: Hardware) -> None:
        self.plan, self.workshop = plan, workshop_for(plan, cache, hardware)
        self.warnings: list[str] = []
        self._bench: Bench | None = None
        self._faults: dict[tuple[str, int], Exception] = {}

    def bench(self, model: ModelSpec, seed: int) -> Bench:
        """The model built, but not yet trained or run."""
        if model.broken:
            raise BrokenPlugin(model.broken)
        if missing := self.plan.missing.get(f"models.{model.name}"):
            raise Skip(str(missing))
        try:
            chain = self.workshop.chain(model.at(seed), seed, model.name)
        except UserError as error:
            raise UserError(f"models.{model.name}: {error}") from error
        if self._bench is None or self._bench.chain is not chain:
            self._bench = Bench(self.plan, chain)
            self.workshop.rest(keep=chain)
        return self._bench

    def run(self, cells: Sequence[Cell]) -> list[Entry]:
        entries = []
        with progress.bar("Evaluating", len(cells), "entries") as advance:
            for cell in cells:
                entries.append(self.entry(cell))
                advance(1)
        return entries

    def entry(self, cell: Cell) -> Entry:
        method = cell.method.method
        entry = Entry(cell.model.name, cell.method.name, cell.seed, cell.seeded)
        entry.params = as_json(method.params if method else {}, self.plan.spec)
        with self._recording(entry, cell.model.by_seed and cell.model.at(cell.seed)):
            if cell.method.broken:
                raise BrokenPlugin(cell.method.broken)
            bench = self._ready(cell.model, cell.seed)
            entry.id_accuracy = bench.accuracy
            entry.provenance = {
                "model": {**self._origin(bench.chain.model), "spec": as_json(cell.model.raw, self.plan.spec)},
                "weights": key_of(bench.chain.weights),
                "postprocessor": self._origin(method),
            }
            with self._recording(entry, method):
                self._evaluate(Evaluation(bench, cell.method, cell.seed), entry)
        return entry

    def _ready(self, model: ModelSpec, seed: int) -> Bench:
        """Trained, and run on `id.test`. A model that fails is not tried again for each of its methods."""
        if fault := self._faults.get((model.name, seed)):
            raise fault
        try:
            bench = self.bench(model, seed)
            bench.chain.keys  # noqa: B018
            found = accuracy_warnings(bench, model.name, model.expected_accuracy)
        except Exception as error:
            self._faults[model.name, seed] = error
            raise
        self.warnings += [warning for warning in found if warning not in self.warnings]
        return bench

    def _evaluate(self, evaluation: Evaluation, entry: Entry) -> None:
        entry.sweep = as_json(evaluation.sweep, self.plan.spec)
        entry.params = as_json(evaluation.chosen.params, self.plan.spec)
        for key in self.plan.tested:
            try:
                scores = evaluation.scores(key)
            except Exception as error:
                if self.plan.spec.sets[key].role != "ood" or not evaluation.is_fitted or _ends_run(error):
                    raise
                entry.status = "failed"
                entry.failures[key] = entry.reason = (
                    f"{self._blame(evaluation.given)} failed on {key}: {explain(error)}"
                )
                continue
            entry.scores[key] = scores.samples
            if scores.instances is not None:
                entry.instance_scores[key] = scores.instances
        entry.seconds = evaluation.cost

    @contextmanager
    def _recording(self, entry: Entry, plugin: object) -> Iterator[None]:
        """Whatever goes wrong inside costs this entry alone."""
        try:
            yield
            return
        except Skip as reason:
            entry.status, entry.reason = "skipped", str(reason)
        except BrokenPlugin as error:
            entry.status, entry.reason = "failed", str(error)
        except Exception as error:
            if _ends_run(error):
                raise
            entry.status, entry.reason = "failed", f"{self._blame(plugin)} failed: {explain(error)}"
        entry.scores, entry.instance_scores, entry.failures = {}, {}, {}

    def _origin(self, plugin: object) -> dict[str, Any]:
        offer = self.plan.spec.registry.offer_of(type(plugin))
        names = {"plugin": offer.name, "package": offer.package, "version": offer.version} if offer else {}
        return {"plugin": type(plugin).__name__, **names, "source": code_hash(type(plugin))}

    def _blame(self, plugin: object) -> str:
        origin = self._origin(plugin)
        return f"'{origin['plugin']}'" + (f" from {origin['package']}" if "package" in origin else "")


def _ends_run(error: Exception) -> bool:
    """Bad data and a full disk are no plugin's fault, and would fail every entry alike."""
    full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return full or (isinstance(error, UserError) and not isinstance(error, BrokenPlugin))
