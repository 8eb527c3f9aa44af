"""What shows that a loaded detector is the one that was calibrated.

It rests on values alone, never on names, source code or versions, so that a file outlives the release that wrote it.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from oodbench.caching.files import mix
from oodbench.contract.network import Task
from oodbench.contract.plugins import Postprocessor
from oodbench.data.samples import Samples
from oodbench.deploy.conformal import Values
from oodbench.errors import UserError
from oodbench.extraction.chain import Chain
from oodbench.running.scoring import BadScores, score

WITNESSES, BAG_SIZE, BLOCKS = 5, 3, 32
# Shares of the inputs' range (a quarter of a grey level) and of a score's scale. They allow for other hardware.
INPUT_TOLERANCE = 1e-3
SCORE_TOLERANCE = {"fp32": 0.01, "tf32": 0.1, "fp16": 0.1, "bf16": 0.25}


@dataclass(frozen=True)
class Form:
    """What a detector's samples are like."""

    classes: tuple[str, ...]
    shapes: dict[str, tuple[int, ...]]  # empty for images
    pixels: tuple[int, ...] | None  # the shape of one ID image
    bags: bool

    @classmethod
    def of(cls, task: Task) -> Form:
        if not (task.shapes or isinstance(task.example, Image.Image)):
            raise UserError(f"A detector reads images or features, and this data holds {type(task.example).__name__}s.")
        pixels = None if task.shapes else np.shape(task.example)
        return cls(task.classes, dict(task.shapes), pixels, task.bags)

    def task(self, witnesses: Samples) -> Task:
        flat = witnesses.bags.instances if witnesses.bags else witnesses
        return Task(self.classes, self.shapes, flat.read(0) if self.pixels else None, self.bags)

    def witnesses(self) -> Samples:
        """Made-up samples, the same in every release. They stand in for real ones, which may be confidential."""
        count = WITNESSES * (BAG_SIZE if self.bags else 1)
        if self.pixels:
            rows, columns = (np.arange(side) * BLOCKS // side for side in self.pixels[:2])
            flat = Samples.from_images(_noise(count, BLOCKS, BLOCKS, *self.pixels[2:])[:, rows][:, :, columns])
        else:
            flat = Samples.from_outputs({name: _noise(count, *shape) / 256 for name, shape in self.shapes.items()})
        return Samples.from_bags(flat, [BAG_SIZE] * WITNESSES) if self.bags else flat


def _noise(*shape: int) -> Any:
    return mix(np.arange(math.prod(shape), dtype=np.uint64), 0).astype(np.uint8).reshape(shape)


@dataclass(frozen=True)
class Seal:
    weights: str  # of the frozen stages
    inputs: Tensor | None  # a witness, preprocessed
    scores: Tensor | None  # of the witnesses, unless the method cannot score such odd samples

    @classmethod
    def of(cls, chain: Chain, method: Postprocessor, witnesses: Samples) -> Seal:
        outputs = chain.outputs(witnesses, "made-up samples", probes=method.probes())
        first = outputs.batch([0])
        flat = first.instances if witnesses.bags else first
        try:
            scores = torch.from_numpy(score(method, outputs, witnesses.ids).samples)
        except (BadScores, UserError):
            scores = None
        frozen = (stage for link in chain.lineage if not link.trains for stage in link.own)
        return cls(digest_values(frozen), flat.inputs[0].cpu() if "inputs" in flat else None, scores)

    def same_inputs(self, other: Seal) -> bool:
        if self.inputs is None or other.inputs is None:
            return self.inputs is other.inputs
        ours, theirs = self.inputs.cpu().double(), other.inputs.cpu().double()
        allowed = INPUT_TOLERANCE * (ours.max() - ours.min())
        return ours.shape == theirs.shape and bool((ours - theirs).abs().mean() <= allowed)

    def same_scores(self, other: Seal, calibration: Values, precision: str) -> bool:
        if self.scores is None or other.scores is None:
            return self.scores is None
        ours, theirs = self.scores.cpu().numpy(), other.scores.cpu().numpy()
        scale = calibration.std() + np.abs(ours - np.median(calibration))
        # By majority, since rounding can tip a sample over a step in a method, such as the sign of a gradient.
        return bool(np.mean(np.abs(ours - theirs) <= SCORE_TOLERANCE[precision] * scale) > 0.5)


def digest_values(stages: Iterable[nn.Module]) -> str:
    """Covers the values of the weights, whatever a library calls them and in whichever order it makes them."""
    digests = set()
    for stage in stages:
        loose = (value for part in stage.modules() for value in vars(part).values())
        for tensor in (*stage.state_dict().values(), *loose):
            if isinstance(tensor, Tensor):
                values = tensor.detach().cpu().contiguous().flatten().view(torch.uint8)
                digests.add(hashlib.sha256(values.numpy().data).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()
