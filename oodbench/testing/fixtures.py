"""Made-up data and a tiny network, with every kind of output that a postprocessor can ask for."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from oodbench.contract.batch import Batch
from oodbench.contract.network import Head, Stage, Task
from oodbench.contract.plugins import Dataset, Model, Postprocessor
from oodbench.data.samples import Samples
from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.request import Request

Kind = Literal["images", "bags of images", "features", "bags of features"]
KINDS: tuple[Kind, ...] = ("images", "bags of images", "features", "bags of features")
CLASSES, SIDE, WIDTH, BAG_SIZES = 4, 16, 32, (2, 5, 3, 4)
TEST, OOD = "id.test", "ood.made-up.blends"
COUNTS = {"train": 240, "val": 60, "calibration": 40, "test": 24}


def pictures(count: int, seed: int, foreign: bool = False) -> tuple[Any, Any]:
    """Each class is a pattern under noise. A foreign picture is a faint blend of them all."""
    rng, labels = np.random.RandomState(seed), np.arange(count) % CLASSES
    patterns = np.random.RandomState(0).choice([-1.0, 1.0], (CLASSES, 4, 4, 3)).repeat(4, 1).repeat(4, 2)
    weights = 0.6 * rng.dirichlet([8] * CLASSES, count) if foreign else np.eye(CLASSES)[labels]
    values = np.tensordot(weights * rng.uniform(0.85, 1.15, (count, 1)), patterns, 1)
    values += rng.normal(0, 0.25, values.shape)
    return np.clip(128 + 64 * values, 0, 255).astype(np.uint8), labels


class MadeUp(Dataset):
    """Pictures of four patterns, or features of them, alone or in bags."""

    kind: Kind
    count: int
    foreign: bool = False

    def load(self, root: Path) -> Samples:
        bags = self.kind.startswith("bags")
        sizes = np.resize(np.repeat(BAG_SIZES, CLASSES), self.count) if bags else np.ones(self.count, int)
        images, labels = pictures(self.count * max(BAG_SIZES), self.seed, self.foreign)
        labels = labels[: self.count]
        # Pictures that lie a multiple of `count` apart are of one class.
        images = images[np.concatenate([bag + self.count * np.arange(size) for bag, size in enumerate(sizes)])]
        if self.kind.endswith("images"):
            flat = Samples.from_images(images, None if bags else labels)
        else:
            features = images.reshape(len(images), -1)[:, :: SIDE * SIDE * 3 // WIDTH - 1][:, :WIDTH] / 255
            flat = Samples.from_outputs({"features": features}, None if bags else labels)
        return Samples.from_bags(flat, sizes, labels=labels) if bags else flat


class Convolutions(Stage):
    shapes = {"features": (WIDTH,), "embedding": (WIDTH,)}
    input_std = 0.25

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU())
        self.second = nn.Sequential(nn.Conv2d(8, 16, 3, 2, 1), nn.ReLU())
        self.hidden = nn.Sequential(nn.Flatten(), nn.Linear(SIDE * SIDE, WIDTH), nn.ReLU(), nn.Dropout(0.2))

    def prepare(self, sample: Image.Image, rng: np.random.Generator | None) -> Tensor:
        return torch.from_numpy(np.array(sample.convert("RGB").resize((SIDE, SIDE)))).permute(2, 0, 1)

    def normalize(self, prepared: Tensor) -> Tensor:
        return (prepared / 255 - 0.5) / self.input_std

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return dict.fromkeys(self.shapes, self.hidden(self.second(self.first(batch.inputs))))

    def layers(self) -> dict[str, nn.Module]:
        return {"first": self.first, "second": self.second}


class Pooling(Stage):
    shapes = {"features": (WIDTH,), "instances.attention": ()}
    pools = True

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        bags = batch.instances.features.split(batch.sizes.tolist())
        weights = [bag.mean(1).softmax(0) for bag in bags]
        pooled = [attention @ bag for attention, bag in zip(weights, bags, strict=True)]
        return {"features": torch.stack(pooled), "instances.attention": torch.cat(weights)}


class Heads(Stage):
    """A linear head, and from it stand-ins for the outputs of other kinds of head, each with two members."""

    shapes = {
        "logits": (CLASSES,),
        "cosines": (CLASSES,),
        "member_logits": (2, CLASSES),
        "group_logits": (2, 2),
        "predicted_power": (2,),
    }

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, CLASSES)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.linear(batch.features)
        members = torch.stack([0.9 * logits, 1.1 * logits], 1)
        return {
            "logits": logits,
            "cosines": nn.functional.cosine_similarity(batch.features[:, None], self.linear.weight, dim=2),
            "member_logits": members,
            "group_logits": members.unflatten(2, (2, -1)).logsumexp(3),
            "predicted_power": members.softmax(2).square().mean(2),
        }

    def head(self) -> Head:
        return Head.of(self.linear)


@cache
def _trained() -> tuple[Convolutions, Heads]:
    """Once for the process, and the same each time."""
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(0)
        body, heads = Convolutions(), Heads()
        images, labels = map(torch.from_numpy, pictures(64, seed=100))
        batch = Batch(inputs=body.normalize(images.permute(0, 3, 1, 2)))
        weights = [*body.parameters(), *heads.parameters()]
        # Plain steps, since a first optimiser of torch takes seconds to import.
        for _ in range(80):
            loss = nn.functional.cross_entropy(heads.linear(body(batch)["features"]), labels)
            for weight, slope in zip(weights, torch.autograd.grad(loss, weights), strict=True):
                weight.data -= 0.15 * slope
    return body, heads


class Tiny(Model):
    """Convolutions with dropout, pooling if the data holds bags, and heads."""

    def build(self, task: Task) -> Sequence[Stage]:
        body, heads = copy.deepcopy(_trained())
        return [body, Pooling(), heads] if task.bags else [body, heads]


def made_up_spec(kind: Kind, model: Model) -> dict[str, Any]:
    ids = {role: MadeUp(kind=kind, count=count, seed=seed) for seed, (role, count) in enumerate(COUNTS.items(), 1)}
    blends = MadeUp(kind=kind, count=COUNTS["test"], foreign=True, seed=9)
    return {"id": ids, "ood": {"made-up": {"blends": blends}}, "models": {"model": model}, "postprocessors": "all"}


@contextmanager
def outputs_of(kind: Kind, model: Model, batch_size: int | None = None) -> Iterator[ModelOutputs]:
    """The model as a run would have it, with a cache that nothing else shares."""
    spec = made_up_spec(kind, model) | {"postprocessors": [Postprocessor()]}
    with (
        TemporaryDirectory() as folder,
        Request(spec, None, folder, "cpu", batch_size=batch_size, loaders=0).open() as run,
    ):
        outputs = run.build(run.spec.models[0], seed=0)
        for part in outputs.model.lineage:
            run.train(part)
        yield outputs
