"""What shows that a loaded detector is the one that was calibrated.

It rests on values alone, never on names, source code or versions, so that a file outlives the release that wrote it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from oodbench.adapters.checkpoints import USUAL_KEYS
from oodbench.cache.digests import mix
from oodbench.contract.network import LogitForm, Task
from oodbench.contract.parameters import nested
from oodbench.contract.plugins import Model, Postprocessor
from oodbench.data.depth import Scale
from oodbench.data.samples import Samples
from oodbench.deploy.network import outputs_of
from oodbench.engine.scoring import BadScores, score
from oodbench.errors import UserError
from oodbench.inference.model import BuiltModel
from oodbench.inference.weights import digest_weights
from oodbench.metrics import Scores

MADE_UP, BAG_SIZE, BLOCKS = 5, 3, 32
MADE_UP_TEXTS = (
    "The river rose in the night, and by morning the lower road was gone.",
    "What time does the library open on Saturdays?",
    "A dull, slow film that wastes a fine cast.",
    "Order 4021 was shipped on 3 March.",
    "Thank you, that was wonderful!",
)
# Shares of the inputs' range (a quarter of a grey level) and of a score's scale. They allow for other hardware.
INPUT_TOLERANCE = 1e-3
SCORE_TOLERANCE = {"fp32": 0.01, "tf32": 0.1, "fp16": 0.1, "bf16": 0.25}


@dataclass(frozen=True)
class InputFormat:
    """What a detector's samples are like."""

    classes: tuple[str, ...]
    shapes: dict[str, tuple[int, ...]]  # empty for images and texts
    pixels: tuple[int, ...] | None  # the shape of one ID image
    bags: bool
    logit_form: LogitForm | None = None
    texts: bool = False
    scale: dict[str, Any] | None = None  # the fields of a Scale; None where each deep file had the range of its type

    @classmethod
    def of(cls, task: Task) -> InputFormat:
        if not (task.shapes or isinstance(task.example, Image.Image | str)):
            raise UserError(
                f"A detector reads images, texts or features, and this data holds {type(task.example).__name__}s."
            )
        texts, is_image = isinstance(task.example, str), isinstance(task.example, Image.Image)
        pixels = np.shape(task.example) if is_image else None
        scale = (is_image and task.example.info.get("scale")) or Scale({})
        return cls(task.classes, dict(task.shapes), pixels, task.bags, task.logit_form, texts, vars(scale))

    def task(self) -> Task:
        example = self.made_up_samples().instances.read(0) if self.pixels or self.texts else None
        return Task(self.classes, self.shapes, example, self.bags, self.logit_form)

    def made_up_samples(self) -> Samples:
        """The same in every release. They stand in for real ones, which may be confidential."""
        count = MADE_UP * (BAG_SIZE if self.bags else 1)
        if self.pixels:
            rows, columns = (np.arange(side) * BLOCKS // side for side in self.pixels[:2])
            flat = Samples.from_images(_noise(count, BLOCKS, BLOCKS, *self.pixels[2:])[:, rows][:, :, columns])
        elif self.texts:
            flat = Samples.from_texts(islice(cycle(MADE_UP_TEXTS), count))
        else:
            flat = Samples.from_outputs({name: _noise(count, *shape) / 256 for name, shape in self.shapes.items()})
        return Samples.from_bags(flat, [BAG_SIZE] * MADE_UP) if self.bags else flat


def _noise(*shape: int) -> Any:
    return mix(np.arange(math.prod(shape), dtype=np.uint64), 0).astype(np.uint8).reshape(shape)


@dataclass(frozen=True)
class Signature:
    weights: str  # of the frozen stages
    inputs: Tensor | None  # a made-up sample, preprocessed
    scores: Tensor | None  # of the made-up samples, unless the method cannot score such odd samples

    @classmethod
    def of(cls, model: BuiltModel, method: Postprocessor, samples: Samples) -> Signature:
        try:
            scores = torch.from_numpy(score(method, outputs_of(model, method, samples), samples.ids)[0])
        except (BadScores, UserError):
            scores = None
        inputs = model.inputs(samples.instances).batch([0]).inputs[0].cpu() if model.example else None
        return cls(frozen_weights(model), inputs, scores)

    def same_inputs(self, other: Signature) -> bool:
        if self.inputs is None or other.inputs is None:
            return self.inputs is other.inputs
        ours, theirs = self.inputs.cpu().double(), other.inputs.cpu().double()
        # Whole numbers are tokens, and the next one is another word.
        allowed = INPUT_TOLERANCE * (ours.max() - ours.min()) * self.inputs.is_floating_point()
        return ours.shape == theirs.shape and bool((ours - theirs).abs().mean() <= allowed)

    def same_scores(self, other: Signature, calibration: Scores, precision: str) -> bool:
        if self.scores is None or other.scores is None:
            return self.scores is None
        ours, theirs = self.scores.cpu().numpy(), other.scores.cpu().numpy()
        scale = calibration.std() + np.abs(ours - np.median(calibration))
        # By majority, since rounding can tip a sample over a step in a method, such as the sign of a gradient.
        return bool(np.mean(np.abs(ours - theirs) <= SCORE_TOLERANCE[precision] * scale) > 0.5)


def frozen_weights(model: BuiltModel) -> str:
    return digest_weights(stage for part in model.lineage if not part.trains for stage in part.own)


def with_calibrated_weights(plugin: Model, build: Callable[[], BuiltModel], weights: str) -> BuiltModel:
    """A checkpoint may hold several networks. A detector keeps its own, whichever a run would now prefer."""
    if frozen_weights(first := build()) == weights:
        return first
    unset = [part for part in nested(plugin) if isinstance(part, Model) and getattr(part, "checkpoint_key", "") is None]
    for key in USUAL_KEYS if unset else ():
        for part in unset:
            vars(part)["checkpoint_key"] = key
        with suppress(UserError):
            if frozen_weights(other := build()) == weights:
                return other
    return first
