"""Heads that are trained on the cached features of a frozen backbone, as in the PEPR paper."""

from collections.abc import Iterator, Sequence

import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from oodbench import Batch, Head, Model, Outputs, Stage, Task, Training, UserError
from oodbench_plugins.models.groups import Groups, group_classes
from oodbench_plugins.models.softmax import FlatSoftmax, GroupedSoftmax, Softmax
from oodbench_plugins.models.supervised import class_count, require_labels

# Features are read for several steps at once, in the order in which they lie on disk.
ROWS_PER_READ = 4096


class HeadStage(Stage):
    def __init__(self, classifier: Softmax) -> None:
        super().__init__()
        self.classifier, self.shapes = classifier, classifier.shapes

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self.classifier.outputs(batch.features)

    def head(self) -> Head | None:
        return self.classifier.head()

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        return self.classifier.loss(self.classifier(features), labels)


class TrainedHead(Model):
    backbone: Model | None = None  # leave it out if the data holds features
    views: NonNegativeInt = 0  # augmented views of each training image; with 0, the image as it is tested
    epochs: PositiveInt = 10
    steps: PositiveInt = 1000  # per epoch
    batch_size: PositiveInt = 512
    learning_rate: PositiveFloat = 3e-4

    watches_files = True

    def stage(self, width: int, classes: Sequence[str]) -> HeadStage:
        raise NotImplementedError

    def views_needed(self) -> int:
        return self.views

    def base(self) -> Model | None:
        return self.backbone

    def build(self, task: Task) -> HeadStage:
        if self.views and task.example is None:
            raise UserError("Augmented views need images, and the data holds only features. Leave out `views`.")
        class_count(task)
        stage = self.stage(task.feature_width(), task.classes)
        stage.classes = task.classes
        return stage

    def train(self, stages: Sequence[Stage], training: Training) -> None:
        (stage,) = stages
        assert isinstance(stage, HeadStage)
        require_labels(training.train)
        labels = training.train.load("labels")
        views = [training.view(number + 1) for number in range(self.views)] or [training.train]
        optimiser = self.optimiser(stage)
        for epoch in training.epochs(self.epochs, optimiser):
            optimiser.param_groups[0]["lr"] = self.rate(epoch)
            for features, positions in draw(views, self.steps, self.batch_size):
                step(stage, optimiser, features, labels[positions])

    def optimiser(self, stage: HeadStage) -> torch.optim.Optimizer:
        return torch.optim.Adam(stage.parameters(), self.learning_rate, eps=1e-7, fused=True)  # Keras's epsilon

    def rate(self, epoch: int) -> float:
        """It falls after 80% and after 90% of the epochs, which count from 0."""
        return self.learning_rate * 0.6 ** sum(10 * epoch >= tenths * self.epochs for tenths in (8, 9))


def step(stage: HeadStage, optimiser: torch.optim.Optimizer, features: Tensor, labels: Tensor) -> None:
    optimiser.zero_grad()
    stage.loss(features, labels).backward()
    optimiser.step()


def draw(views: Sequence[Outputs], steps: int, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Batches of features, drawn with replacement from all the views, with the positions of their images."""
    count, device = len(views[0]), views[0].device
    for drawn in torch.randint(len(views) * count, (steps * size,), device="cpu").split(
        max(1, ROWS_PER_READ // size) * size
    ):
        distinct, places = drawn.unique(return_inverse=True)
        wanted = [distinct[distinct // count == number] % count for number in range(len(views))]
        read = [view.batch(rows.numpy()).features for view, rows in zip(views, wanted, strict=True) if len(rows)]
        features = torch.cat(read).float()[places.to(device)]
        yield from zip(features.split(size), (drawn % count).to(device).split(size), strict=True)


class FlatHead(TrainedHead):
    """A linear softmax classifier, trained on a frozen backbone's features."""

    def stage(self, width: int, classes: Sequence[str]) -> HeadStage:
        return HeadStage(FlatSoftmax(width, len(classes)))


class GroupedHead(TrainedHead):
    """A linear classifier with a softmax per group of classes, for MOS, trained on a frozen backbone's features."""

    groups: Groups = "imagenet"
    members: PositiveInt = 1  # heads that start from different weights and see the same batches

    def stage(self, width: int, classes: Sequence[str]) -> HeadStage:
        return HeadStage(GroupedSoftmax(width, group_classes(self.groups, classes), self.members))
