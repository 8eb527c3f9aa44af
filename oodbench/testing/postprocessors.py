"""The contract of a postprocessor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oodbench.contract.plugins import Postprocessor
from oodbench.data.sources import Rows
from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.scoring import BadScores, score
from oodbench.engine.tuning import fit
from oodbench.metrics import Scores, auroc
from oodbench.testing.fixtures import OOD, TEST, Kind, Tiny, outputs_of
from oodbench.testing.report import Report, Violation
from oodbench.testing.watching import left_alone

# Of the scores' spread. Rounding can tip a sample or two over a step in a method, such as the sign of a gradient.
ROUNDING, TIPPED = 1e-3, 2


def check_postprocessor(method: Postprocessor, name: str) -> Report:
    """On single images, or on bags if the method skips those."""
    kinds: list[Kind] = ["images", "bags of images"]
    for kind in kinds:
        with outputs_of(kind, Tiny()) as run, outputs_of(kind, Tiny(), batch_size=5) as other:
            subject = Checks(method, run, other)
            checks = {
                "finite scores": subject.finite,
                "direction": subject.direction,
                "independent of batch and order": subject.independent,
                "repeatable fit": subject.repeatable,
                "inputs left alone": subject.harmless,
            }
            report = Report.of(name, f"made-up {kind}", checks)
        if report.outcomes[0].status != "not checked":
            break
    return report


@dataclass
class Checks:
    method: Postprocessor
    run: ModelOutputs
    other: ModelOutputs  # the same model and data, with its own cache and smaller passes through the network

    @cached_property
    def fitted(self) -> Postprocessor:
        self.run.require(self.method)
        return fit(self.run, self.method, seed=0)

    @cached_property
    def scores(self) -> Scores:
        return _scores(self.fitted, self.run, _whole)

    def finite(self) -> None:
        try:
            self.scores  # noqa: B018
        except BadScores as error:
            raise Violation(f"{error}. Every sample needs one finite score.") from error

    def direction(self) -> None:
        if (figure := auroc(*np.split(self.scores, 2))) <= 50:
            raise Violation(f"AUROC is {figure:.1f} on easy data. A higher score must mean ID: negate a distance.")

    def independent(self) -> None:
        for words, cut in {"in reverse order": _reversed, "scored alone": _alone}.items():
            if count := self._differing(_scores(self.fitted, self.other, cut)):
                raise Violation(
                    f"{count} of {len(self.scores)} samples score differently when {words}. "
                    "Take statistics in `fit`, never from the batch, and keep nothing between calls."
                )

    def repeatable(self) -> None:
        if count := self._differing(_scores(fit(self.other, self.method, seed=0), self.run, _whole)):
            raise Violation(
                f"{count} of {len(self.scores)} samples score differently after a second fit. "
                "Seed every random generator with `data.seed`, and set `random = True`."
            )

    def harmless(self) -> None:
        batch = self.run.on(OOD, self.fitted.probes()).batch(np.arange(4))
        with left_alone(batch, "`score`"):
            self.fitted.score(batch)
            if "instances" in batch:
                self.fitted.score_instances(batch)

    def _differing(self, scores: Scores) -> int:
        count = int((np.abs(scores - self.scores) > ROUNDING * self.scores.std()).sum())
        return count if count > TIPPED else 0


def _whole(rows: Rows) -> list[Rows]:
    return [rows]


def _reversed(rows: Rows) -> list[Rows]:
    return [rows[::-1]]


def _alone(rows: Rows) -> list[Rows]:
    return np.split(rows, len(rows))


def _scores(method: Postprocessor, run: ModelOutputs, cut: Callable[[Rows], list[Rows]]) -> Scores:
    """Those of the ID test set and then of the OOD set, in their own order however they were batched."""
    parts = []
    for key in (TEST, OOD):
        outputs, ids = run.on(key, method.probes()), run.plan.sets[key].ids
        parts.append(scores := np.empty(len(ids)))
        for rows in cut(np.arange(len(ids))):
            scores[rows] = score(method, outputs.take(rows), ids[rows])[0]
    return np.concatenate(parts)
