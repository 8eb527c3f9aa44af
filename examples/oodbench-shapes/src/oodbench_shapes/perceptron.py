"""A model."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from oodbench import Batch, Head, Model, Stage, Task, Training, UserError

SIDE = 16


class Perceptron(Model):
    """One hidden layer on grey pixels, trained on id.train."""

    width: int = 64
    epochs: int = 15

    watches_files = True

    def build(self, task: Task) -> Stage:
        if not isinstance(task.example, Image.Image) or task.bags:
            raise UserError("perceptron reads single images.")
        return Layers(self.width, task.classes)

    def train(self, stages: Sequence[Stage], training: Training) -> None:
        [stage] = stages
        optimiser = torch.optim.Adam(stage.parameters(), 3e-3)
        for _ in training.epochs(self.epochs, optimiser):
            for positions in torch.randperm(len(training.train)).split(32):
                batch = training.train.batch(positions.numpy())
                optimiser.zero_grad()
                nn.functional.cross_entropy(stage(batch)["logits"], batch.labels).backward()
                optimiser.step()


class Layers(Stage):
    def __init__(self, width: int, classes: Sequence[str]) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Flatten(), nn.Linear(SIDE * SIDE, width), nn.ReLU())
        self.classifier = nn.Linear(width, len(classes))
        self.shapes, self.classes = {"features": (width,), "logits": (len(classes),)}, classes

    def prepare(self, sample: Image.Image, rng: np.random.Generator | None) -> Tensor:
        return torch.from_numpy(np.array(sample.convert("L").resize((SIDE, SIDE))))

    def normalize(self, prepared: Tensor) -> Tensor:
        return prepared / 255

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = self.hidden(batch.inputs)
        return {"features": features, "logits": self.classifier(features)}

    def head(self) -> Head:
        return Head.of(self.classifier)
