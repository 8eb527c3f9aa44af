"""An exported detector, loaded and ready to judge."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from oodbench.caching.cache import Cache
from oodbench.caching.files import StrPath
from oodbench.contract.plugins import Postprocessor
from oodbench.data.samples import Samples
from oodbench.deploy import archive, conformal
from oodbench.deploy.codec import Codec
from oodbench.deploy.inputs import Reader, Unreadable
from oodbench.deploy.restored import Restored
from oodbench.deploy.seal import Form, Seal
from oodbench.deploy.verdicts import Verdict
from oodbench.errors import MissingError, UserError
from oodbench.extraction.chain import Workshop
from oodbench.extraction.hardware import Hardware
from oodbench.running.scoring import score
from oodbench.specs.building import nested
from oodbench.specs.registry import Registry, explain

JUDGED_AT_ONCE = 1024
PLUGIN_STEP = "If a plugin was edited, export again. What `fit` keeps under a leading underscore is not stored."


class Detector:
    """A model, a fitted postprocessor and a threshold. Make one with `export`, and open it with `load`."""

    def __init__(self, path: Path, registry: Registry, device: str = "auto", batch_size: int | None = None) -> None:
        self.path, self._lock = path, threading.Lock()
        scoring_device = Hardware.choose(device).scoring_device
        with archive.read(path, Codec(registry, path.absolute().parent), scoring_device) as (about, content):
            self.about: dict[str, Any] = about
            self.threshold: float = about["threshold"]
            self.calibration: conformal.Values = content["calibration"].cpu().numpy()
            self.postprocessor: Postprocessor = content["postprocessor"]
            self._names: dict[int, str] = content["names"]
            self._reader = Reader(form := Form(**content["form"]), registry, content["dataset"])
            model, trained, seal = content["model"], content["trained"], Seal(**content["seal"])
            hardware, seed = Hardware.choose(device, about["precision"], batch_size), about["seed"]
        if absent := [value for value in nested(model) if isinstance(value, Path) and not value.exists()]:
            raise MissingError("A file of the detector's model", absent[0], "Put it there, or beside the detector.")
        witnesses = form.witnesses()
        with hardware.in_use():
            # Nothing is trained or cached, so the workshop's cache and training set are only stand-ins.
            workshop = Workshop(Cache(path), hardware, form.task(witnesses), witnesses)
            self._chain = Restored(workshop, model, seed, trained)
        self._refuse_changes(seal, witnesses)

    @classmethod
    def load(
        cls, path: StrPath, *, device: str = "auto", batch_size: int | None = None, plugins: Iterable[StrPath] = ()
    ) -> Detector:
        """Open a detector. One whose weights, preprocessing or scores have changed since its export is refused."""
        return cls(Path(path).expanduser(), Registry(map(Path, plugins)), str(device), batch_size)

    def detect(self, *inputs: Any) -> list[Verdict]:
        """A verdict for each sample of some files, folders, PIL images, arrays, or lists of these, in order.

        What cannot be read or scored gets the verdict "error", with the reason.
        """
        verdicts = []
        for piece in self._reader.read(inputs):
            if isinstance(piece, Unreadable):
                verdicts.append(Verdict(piece.name, "error", error=piece.reason))
                continue
            for start in range(0, len(piece), JUDGED_AT_ONCE):
                with self._lock, self._chain.working():
                    verdicts += self._isolating(piece.take(np.arange(start, min(start + JUDGED_AT_ONCE, len(piece)))))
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
        except Exception as error:
            if len(samples) > 1:
                halves = np.array_split(np.arange(len(samples)), 2)
                return [verdict for half in halves for verdict in self._isolating(samples.take(half))]
            reason = str(error) if isinstance(error, UserError) else explain(error)
            return [Verdict(str(samples.ids[0]), "error", error=reason)]

    def _judge(self, samples: Samples) -> list[Verdict]:
        outputs = self._chain.outputs(samples, "the input", probes=self.postprocessor.probes())
        scores = score(self.postprocessor, outputs, samples.ids).samples
        predictions: list[str | None] = [None] * len(samples)
        if "predictions" in outputs or "logits" in outputs:
            columns = outputs.load("predictions") if "predictions" in outputs else outputs.load("logits").argmax(-1)
            predictions = [self._names.get(column, str(column)) for column in columns.long().tolist()]
        p_values = conformal.p_values(self.calibration, scores)
        return [
            Verdict(str(name), "id" if value >= self.threshold else "ood", prediction, float(value), float(p_value))
            for name, prediction, value, p_value in zip(samples.ids, predictions, scores, p_values, strict=True)
        ]

    def _refuse_changes(self, seal: Seal, witnesses: Samples) -> None:
        try:
            with self._chain.working():
                now = Seal.of(self._chain, self.postprocessor, witnesses)
        except (UserError, OSError):
            raise
        except Exception as error:
            raise UserError(f"The detector fails once it is loaded: {explain(error)}. {PLUGIN_STEP}") from error
        since = "changed since the detector was calibrated, so its threshold no longer holds."
        if now.weights != seal.weights:
            raise UserError(f"The model's weights have {since} Bring back the old ones, or export it again.")
        if not seal.same_inputs(now):
            raise UserError(f"The model's preprocessing has {since} Export it again.")
        if not seal.same_scores(now, self.calibration, self.about["precision"]):
            raise UserError(f"The scores have {since} {PLUGIN_STEP}")
