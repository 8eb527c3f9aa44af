"""Flat and grouped softmax classifiers, as the last layer of a trained head."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from oodbench import Head


def dense(inputs: int, outputs: int, members: int = 1) -> nn.Linear:
    """A linear layer that starts as Keras starts it. With `members`, so many such layers side by side."""
    layer = nn.Linear(inputs, members * outputs)
    for weight in layer.weight.detach().chunk(members):
        nn.init.xavier_uniform_(weight)
    nn.init.zeros_(layer.bias)
    return layer


class Softmax(nn.Module):
    """`forward` takes features to log-probabilities, N×members×`columns`."""

    columns: int
    shapes: dict[str, tuple[int, ...]]

    def loss(self, log_probabilities: Tensor, labels: Tensor) -> Tensor:
        """The mean over the samples, summed over the members so that each learns as it would alone."""
        raise NotImplementedError

    def of_classes(self, values: Tensor) -> Tensor:
        """The columns of the real classes, in their order."""
        return values

    def outputs(self, features: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def head(self) -> Head | None:
        return None


class FlatSoftmax(Softmax):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.linear, self.columns = dense(width, classes), classes
        self.shapes = {"logits": (classes,)}

    def forward(self, features: Tensor) -> Tensor:
        return torch.log_softmax(self.linear(features), 1)[:, None]

    def loss(self, log_probabilities: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.nll_loss(log_probabilities[:, 0], labels)

    def outputs(self, features: Tensor) -> dict[str, Tensor]:
        return {"logits": self.linear(features)}

    def head(self) -> Head:
        return Head.of(self.linear)


class GroupedSoftmax(Softmax):
    """A softmax within each group, over a column for "others" and then one for each of its classes."""

    class_columns: Tensor
    targets: Tensor  # classes × groups: the column that each group should choose

    def __init__(self, width: int, groups: Sequence[Sequence[int]], members: int = 1) -> None:
        super().__init__()
        self.sizes = [1 + len(group) for group in groups]
        *starts, self.columns = accumulate(self.sizes, initial=0)
        self.linear = dense(width, self.columns, members)
        self.shapes = {"group_logits": (members, len(groups)), "predictions": ()}
        class_columns = torch.empty(self.columns - len(groups), dtype=torch.int64)
        targets = torch.tensor(starts).repeat(len(class_columns), 1)
        for position, (start, group) in enumerate(zip(starts, groups, strict=True)):
            class_columns[list(group)] = targets[list(group), position] = start + 1 + torch.arange(len(group))
        self.register_buffer("class_columns", class_columns)
        self.register_buffer("targets", targets)

    def forward(self, features: Tensor) -> Tensor:
        logits = self.linear(features).unflatten(1, (-1, self.columns))
        return torch.cat([group.log_softmax(2) for group in logits.split(self.sizes, 2)], 2)

    def loss(self, log_probabilities: Tensor, labels: Tensor) -> Tensor:
        return -log_probabilities.take_along_dim(self.targets[labels][:, None], 2).sum() / len(labels)

    def of_classes(self, values: Tensor) -> Tensor:
        return values[..., self.class_columns]

    def outputs(self, features: Tensor) -> dict[str, Tensor]:
        """`group_logits` are the log-odds of each group's classes against its "others". The first member predicts."""
        log_probabilities = self(features)
        odds = [group[..., 1:].logsumexp(2) - group[..., 0] for group in log_probabilities.split(self.sizes, 2)]
        return {"group_logits": torch.stack(odds, 2), "predictions": self.of_classes(log_probabilities[:, 0]).argmax(1)}
