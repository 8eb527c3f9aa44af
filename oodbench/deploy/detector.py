"""An exported detector, loaded and ready to judge."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.cache.files import StrPath
from oodbench.contract.outputs import BATCH_INSTANCES
from oodbench.contract.parameters import nested
from oodbench.contract.plugins import Postprocessor
from oodbench.data.depth import Range, Scale
from oodbench.data.samples import Samples
from oodbench.deploy import archive, conformal
from oodbench.deploy.codec import Codec
from oodbench.deploy.inputs import Reader, Unreadable
from oodbench.deploy.integrity import InputFormat, Signature, with_calibrated_weights
from oodbench.deploy.network import outputs_of, restored
from oodbench.deploy.verdicts import Verdict
from oodbench.engine.scoring import predictions, score
from oodbench.errors import FAILURES, MissingError, UserError, explain
from oodbench.inference.hardware import Hardware
from oodbench.metrics import Scores
from oodbench.spec.registry import Registry

JUDGED_AT_ONCE = 1024
PLUGIN_STEP = "If a plugin was edited, export again. What `fit` keeps under a leading underscore is not stored."


class Detector:
    """A model, a fitted postprocessor and a threshold. Make one with `export`, and open it with `load`."""

    def __init__(
        self,
        path: Path,
        registry: Registry,
        device: str = "auto",
        batch_size: int | None = None,
        pixel_range: Range | None = None,
    ) -> None:
        self.path, self._lock = path, threading.Lock()
        scoring_device = Hardware.choose(device).scoring_device
        with archive.read(path, Codec(registry, path.absolute().parent), scoring_device) as (about, content):
            self.about: dict[str, Any] = about
            self.threshold: float = about["threshold"]
            self.calibration: Scores = content["calibration"].cpu().numpy()
            self.postprocessor: Postprocessor = content["postprocessor"]
            self._names: dict[int, str] = content["names"]
            form = InputFormat(**content["form"])
            scale = Scale.given(pixel_range) if pixel_range else Scale(**form.scale) if form.scale else None
            self._reader = Reader(form, registry, content["dataset"], scale)
            model, trained, signature = content["model"], content["trained"], Signature(**content["seal"])
            hardware, seed = Hardware.choose(device, about["precision"], batch_size), about["seed"]
        if absent := [value for value in nested(model) if isinstance(value, Path) and not value.exists()]:
            raise MissingError("A file of the detector's model", absent[0], "Put it there, or beside the detector.")
        build = partial(restored, model, trained, form.task(), seed, hardware)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the export has said these
            self._model = with_calibrated_weights(model, build, signature.weights)
        self._refuse_changes(signature, form.made_up_samples())

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        device: str = "auto",
        batch_size: int | None = None,
        plugins: Iterable[StrPath] = (),
        pixel_range: Range | None = None,
    ) -> Detector:
        """Open a detector. One whose weights, preprocessing or scores have changed since its export is refused.

        `pixel_range` is black and white in images of more than 8 bits; by default, as in the ID data.
        """
        return cls(Path(path).expanduser(), Registry(plugins), str(device), batch_size, pixel_range)

    def detect(self, *inputs: Any) -> list[Verdict]:
        """A verdict for each sample of some files, folders, PIL images, arrays, or lists of these, in order.

        To a detector of texts a string is a text, so give it files as Paths.
        What cannot be read or scored gets the verdict "error", with the reason.
        """
        verdicts = []
        for piece in self._reader.read(inputs):
            if isinstance(piece, Unreadable):
                verdicts.append(Verdict(piece.name, "error", error=piece.reason))
                continue
            largest = int(np.diff(piece.bags.offsets).max()) if piece.bags else 1
            size = max(1, min(JUDGED_AT_ONCE, BATCH_INSTANCES // largest))
            for rows in np.split(np.arange(len(piece)), range(size, len(piece), size)):
                with self._lock, self._model.hardware.seeded(0):
                    self._model.expect(len(piece.instances))
                    verdicts += self._isolating(piece.take(rows))
        return verdicts

    def __repr__(self) -> str:
        about = self.about
        return (
            f"{about['model']}/{about['postprocessor']}: scores of {self.threshold:.6g} or more are ID. That keeps "
            f"{about['keep']:g}% of ID data, by {len(self.calibration):,} calibration samples."
        )

    def _isolating(self, samples: Samples) -> list[Verdict]:
        """Halve the samples until those at fault stand alone."""
        try:
            return self._judge(samples)
        except FAILURES as error:
            if len(samples) > 1:
                halves = np.array_split(np.arange(len(samples)), 2)
                return [verdict for half in halves for verdict in self._isolating(samples.take(half))]
            reason = str(error) if isinstance(error, UserError) else explain(error)
            return [Verdict(str(samples.ids[0]), "error", error=reason)]

    def _judge(self, samples: Samples) -> list[Verdict]:
        outputs = outputs_of(self._model, self.postprocessor, samples)
        scores, _ = score(self.postprocessor, outputs, samples.ids)
        classes: list[str | None] = [None] * len(samples)
        if "predictions" in outputs or "logits" in outputs:
            classes = [self._names.get(column, str(column)) for column in predictions(outputs).tolist()]
        p_values = conformal.p_values(self.calibration, scores)
        return [
            Verdict(str(name), "id" if value >= self.threshold else "ood", prediction, float(value), float(p_value))
            for name, prediction, value, p_value in zip(samples.ids, classes, scores, p_values, strict=True)
        ]

    def _refuse_changes(self, signature: Signature, samples: Samples) -> None:
        try:
            with self._model.hardware.seeded(0):
                now = Signature.of(self._model, self.postprocessor, samples)
        except (UserError, OSError):
            raise
        except FAILURES as error:
            raise UserError(f"The detector fails once it is loaded: {explain(error)}. {PLUGIN_STEP}") from error
        since = "changed since the detector was calibrated, so its threshold no longer holds."
        if now.weights != signature.weights:
            raise UserError(f"The model's weights have {since} Bring back the old ones, or export it again.")
        if not signature.same_inputs(now):
            raise UserError(f"The model's preprocessing has {since} Export it again.")
        if not signature.same_scores(now, self.calibration, self.about["precision"]):
            raise UserError(f"The scores have {since} {PLUGIN_STEP}")
