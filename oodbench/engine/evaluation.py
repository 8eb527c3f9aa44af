"""One postprocessor on one model and seed: tuned, fitted and scored, each only if the cache lacks the result."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from oodbench import progress
from oodbench.cache import serialization
from oodbench.cache.dependencies import Dependencies, recording
from oodbench.cache.keys import key_of
from oodbench.contract.plugins import Postprocessor
from oodbench.contract.reference import Reference
from oodbench.engine import scoring, tuning
from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.provenance import as_json
from oodbench.errors import FAILURES, Skip, ends_run, explain
from oodbench.inference.hardware import seed_all
from oodbench.results.results import Entry
from oodbench.spec.spec import MethodSpec

# The core's own code that lies between outputs and scores.
CORE = tuning.sweep, scoring.score, Reference, ModelOutputs.reference, ModelOutputs.checked_head


class Evaluation:
    """Each step writes what it finds into the entry."""

    def __init__(self, outputs: ModelOutputs, spec: MethodSpec, entry: Entry) -> None:
        self.outputs, self.spec, self.entry, self.plan = outputs, spec, entry, outputs.plan
        self.method = outputs.applicable(spec)  # unfitted; after `tune`, with the tuned values
        self.fitted: Postprocessor | None = None
        self.seed = entry.seed if self.method.random else 0
        self._dependencies: Dependencies = {}
        self._seconds: dict[str, float] = {}  # by step, as first computed, without the model's own pass
        self._keys: dict[str, str] = {}
        self._caveat = ""  # about tuning; it becomes a warning once there are scores

    def tune(self) -> None:
        """The first point with the highest AUROC wins. If none of a method's own grid is possible, its defaults do."""
        if not (grid := tuning.grid(self.outputs, self.spec, self.seed)):
            return
        key = self._keys_on(["tuning"], grid)["tuning"]
        aurocs = self._read(key) or [None] * len(grid)
        points: list[tuning.Point] = [
            {"params": p} | ({} if auroc is None else {"auroc": auroc}) for p, auroc in zip(grid, aurocs, strict=True)
        ]
        # Reasons are not stored, since no key covers a message. A point is found impossible at little cost.
        if unknown := [point for point in points if "auroc" not in point]:
            cost = dict(self._seconds)
            with self._step("tune"), progress.bar(f"Tuning {self.spec.name}", len(unknown), "points") as advance:
                tuning.sweep(self.outputs, self.method, unknown, self.seed, advance)
            self._seconds |= cost
            self._write(key, [point.get("auroc") for point in points])
        self.entry.sweep = as_json(points, self.plan.spec)
        if possible := [point for point in points if "auroc" in point]:
            best = max(possible, key=lambda point: point["auroc"])
            self.method = self.method.fresh(**best["params"])
            self.entry.params = as_json(self.method.params, self.plan.spec)
            if best["auroc"] < 50:
                self._caveat = (
                    f"even its best point is below chance on id.val against tuning (AUROC {best['auroc']:.1f}), "
                    "so the tuned values mean little. Fix them in the spec, or tune on other OOD data."
                )
        elif self.spec.grid:
            raise Skip(f"no point of its grid is possible: {points[0]['reason']}")
        else:
            self._caveat = f"its defaults apply, since no point of its grid is possible: {points[0]['reason']}."

    def unscored(self) -> list[str]:
        """The sets whose scores the cache lacks. It takes the others from there."""
        self._keys = self._keys_on(self.plan.scored)
        for key in self.plan.scored:
            if stored := self._read(self._keys[key]):
                self._keep(key, *stored)
        return [key for key in self.plan.scored if key not in self.entry.scores]

    def fit(self) -> Postprocessor:
        if self.fitted is None:
            self._seconds.pop("fit", None)
            with self._step("fit"):
                self.fitted = tuning.fit(self.outputs, self.method, self.seed)
        return self.fitted

    def score(self, key: str) -> None:
        """A failure on an OOD set costs that set alone."""
        try:
            with self._step(f"score {key}"):
                seed_all(self.seed)
                found = scoring.score(
                    method := self.fit(), self.outputs.on(key, method.probes()), self.plan.sets[key].ids
                )
        except FAILURES as error:
            if self.plan.spec.sets[key].role != "ood" or ends_run(error):
                raise
            reason = f"{self.plan.spec.registry.blame(self.method)} failed on {key}: {explain(error)}"
            self.entry.status, self.entry.reason, self.entry.failures[key] = "failed", reason, reason
            return
        tensors = [None if values is None else torch.from_numpy(values) for values in found]
        # A parameter left at None, here or in an inner method, may have got its value from `fit`.
        unset = [name for name, value in self.method.params.items() if isinstance(value, Postprocessor | None)]
        chosen = as_json({name: getattr(method, name) for name in unset}, self.plan.spec)
        self._write(self._keys[key], [chosen, *tensors])
        self._keep(key, chosen, *tensors)

    def _keep(self, key: str, chosen: dict[str, Any], samples: Any, instances: Any) -> None:
        self.entry.params = self.entry.params | chosen
        if self._caveat and (warning := f"{self.entry.name}: {self._caveat}") not in self.plan.warnings:
            self.plan.warnings.append(warning)
        self.entry.scores[key] = samples.numpy()
        if instances is not None:
            self.entry.instance_scores[key] = instances.numpy()
        self.entry.seconds = dict.fromkeys(("tune", "fit", "score"), 0.0)
        for step, seconds in self._seconds.items():
            self.entry.seconds[step.partition(" ")[0]] += seconds

    def _keys_on(self, keys: Sequence[str], *more: Any) -> dict[str, str]:
        outputs, extractor, sets = self.outputs, self.outputs.extractor, self.plan.sets
        fitted_on = [extractor.data_key(sets[key]) for key in ("id.train", "id.val") if key in sets]
        model = extractor.model_key(outputs.model), outputs.numberings, sorted(outputs.offered)
        shared = key_of(CORE, model, fitted_on, self.method, self.seed, more)
        return {key: key_of(shared, extractor.data_key(sets[key])) for key in keys}

    def _read(self, key: str) -> Any:
        with recording(self._dependencies):
            stored = self.outputs.extractor.cache.read("scores", key)
        value, seconds = serialization.loads(stored) if stored else (None, {})
        self._seconds |= seconds
        return value

    def _write(self, key: str, value: Any) -> None:
        self.outputs.extractor.cache.write(
            "scores", key, serialization.dumps([value, self._seconds]), self._dependencies
        )

    @contextmanager
    def _step(self, name: str) -> Iterator[None]:
        with recording(self._dependencies), self.outputs.extractor.timed(self._seconds, name):
            yield
