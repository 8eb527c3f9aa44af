"""A convolutional network that trains on a CPU while you wait."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from PIL import Image
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from oodbench import Batch, Head, ImageStage, Model, Preprocess, Recipe, Stage, Task, Training, UserError
from oodbench_plugins.models.supervised import class_count, require_labels

LARGEST_SIDE = 32
FEWEST_EPOCHS, FEWEST_STEPS = 3, 300


class SmallCNN(Model):
    """Two convolution blocks and a hidden layer, trained on id.train. For small images such as digits."""

    epochs: PositiveInt | None = None  # by default 3, or enough for 300 steps
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 3e-3  # the peak of one cycle
    width: PositiveInt = 128  # of the features
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.25
    preprocess: Preprocess | None = None  # by default the ID images' own size, at most 32, and their channels

    watches_files = True

    def build(self, task: Task) -> Stage:
        if not isinstance(task.example, Image.Image):
            raise UserError("small-cnn reads images, and the data holds none. For features, use flat-head.")
        side, half = min(*task.example.size, LARGEST_SIDE), (0.5,) * len(task.example.getbands())
        recipe = Recipe(size=side, resize=side, mean=half, std=half).changed(self.preprocess)
        stage = ConvNet(recipe, self.width, class_count(task), self.dropout)
        stage.classes = task.classes
        return stage

    def train(self, stages: Sequence[Stage], training: Training) -> None:
        (stage,), train = stages, training.train
        require_labels(train)
        steps = math.ceil(len(train) / self.batch_size)
        epochs = self.epochs or max(FEWEST_EPOCHS, math.ceil(FEWEST_STEPS / steps))
        optimiser = torch.optim.Adam(stage.parameters(), fused=True)
        for epoch in training.epochs(epochs, optimiser):
            for step, batch in enumerate(training.batches(self.batch_size)):
                done = (epoch * steps + step + 0.5) / (epochs * steps)
                optimiser.param_groups[0]["lr"] = self.learning_rate * min(done / 0.2, (1 - done) / 0.8)
                training.step(optimiser, _loss, stage, batch)


def _loss(stage: Stage, batch: Batch) -> Tensor:
    return nn.functional.cross_entropy(stage(batch)["logits"], batch.labels)


def _block(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    # Pooling first leaves a quarter of the values to normalise.
    return nn.Sequential(convolution, nn.MaxPool2d(2, ceil_mode=True), nn.BatchNorm2d(outputs), nn.ReLU())


class ConvNet(ImageStage):
    def __init__(self, recipe: Recipe, width: int, classes: int, dropout: float) -> None:
        super().__init__(recipe)
        self.block1, self.block2 = _block(recipe.channels, 32), _block(32, 64)
        flat = 64 * math.ceil(recipe.size / 4) ** 2
        self.hidden = nn.Sequential(nn.Flatten(), nn.Linear(flat, width), nn.ReLU(), nn.Dropout(dropout))
        self.classifier = nn.Linear(width, classes)
        self.shapes = {"features": (width,), "logits": (classes,)}
        # On a CPU, pooling is several times quicker in this layout.
        self.to(memory_format=torch.channels_last)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = self.hidden(self.block2(self.block1(batch.inputs)))
        return {"features": features, "logits": self.classifier(features)}

    def head(self) -> Head:
        return Head.of(self.classifier)

    def layers(self) -> dict[str, nn.Module]:
        return {"block1": self.block1, "block2": self.block2}
