"""The head of Yang et al. (2023): Predicted Embedding Power Regression."""

from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from oodbench import Batch
from oodbench_plugins.models.groups import Groups, group_classes
from oodbench_plugins.models.heads import HeadStage, TrainedHead
from oodbench_plugins.models.softmax import FlatSoftmax, GroupedSoftmax, Softmax, dense

HIDDEN, EMBEDDING = 512, 256


class PEPRHead(TrainedHead):
    """PEPR's embedder, grouped classifier and anchored regressors, trained on a frozen backbone's features."""

    groups: Groups = "imagenet"
    members: PositiveInt = 1  # regressors, beside one embedder and classifier
    gamma: NonNegativeFloat = 0.03  # the pull of each regressor to its initial weights
    softmax: Literal["grouped", "flat"] = "grouped"
    others: bool = True  # whether the regressors read the probabilities of "others" too
    batch_size: Annotated[int, Field(ge=2)] = 512  # BatchNorm needs two

    def stage(self, width: int, classes: Sequence[str]) -> HeadStage:
        classifier: Softmax
        if self.softmax == "flat":
            classifier = FlatSoftmax(EMBEDDING, len(classes))
        else:
            classifier = GroupedSoftmax(EMBEDDING, group_classes(self.groups, classes))
        regressors = Regressors(classifier.columns if self.others else len(classes), self.members, self.gamma)
        return PEPRStage(embedder(width), classifier, regressors, self.others)


def embedder(width: int) -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [dense(inputs, outputs), nn.ELU(), nn.BatchNorm1d(outputs, eps=1e-3, momentum=0.01)]

    return nn.Sequential(
        *block(width, HIDDEN), nn.Dropout(0.1), *block(HIDDEN, HIDDEN), nn.Dropout(0.1), *block(HIDDEN, EMBEDDING)
    )


class AnchoredLayers(nn.Module):
    """One dense layer for each member, on members×N×inputs. It remembers its initial weights; biases start at 0."""

    anchor: Tensor

    def __init__(self, inputs: int, outputs: int, members: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            dense(inputs, outputs, members).weight.detach().view(members, outputs, inputs).mT.contiguous()
        )
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs))
        self.register_buffer("anchor", self.weight.detach().clone())

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs.expand(len(self.weight), -1, -1), self.weight)

    def drift(self) -> Tensor:
        """‖θ − θ₀‖², summed over the members."""
        return nn.functional.mse_loss(self.weight, self.anchor, reduction="sum") + self.bias.square().sum()


class Regressors(nn.Module):
    """Networks that each guess the embedding from the predicted probabilities, run as one."""

    def __init__(self, inputs: int, members: int, gamma: float) -> None:
        super().__init__()
        self.members, self.gamma = members, gamma
        self.first = AnchoredLayers(inputs, HIDDEN, members)
        self.second = AnchoredLayers(HIDDEN, EMBEDDING, members)
        self.third = AnchoredLayers(EMBEDDING, EMBEDDING, members)

    def forward(self, probabilities: Tensor) -> Tensor:
        """members×N×embedding."""
        hidden = self.second(self.first(probabilities).tanh_()).tanh_()
        return nn.functional.leaky_relu_(self.third(hidden), 0.1)

    def loss(self, probabilities: Tensor, embeddings: Tensor) -> Tensor:
        """(‖z − R(ŷ)‖² + ‖γ(θ − θ₀)‖²) / N, summed over the members. It trains nothing but them."""
        guesses = self(probabilities.detach())
        error = nn.functional.mse_loss(guesses, embeddings.detach().expand_as(guesses), reduction="sum")
        drift = self.first.drift() + self.second.drift() + self.third.drift()
        return (error + self.gamma**2 * drift) / len(embeddings)

    def power(self, probabilities: Tensor) -> Tensor:
        """mean(ReLU(R(ŷ))²), N×members."""
        return torch.relu(self(probabilities)).square().mean(2).T


class PEPRStage(HeadStage):
    """Its `features` are the embedding z, in place of the backbone's."""

    def __init__(self, embedder: nn.Module, classifier: Softmax, regressors: Regressors, others: bool) -> None:
        super().__init__(classifier)
        self.embedder, self.regressors, self.others = embedder, regressors, others
        self.shapes = {**classifier.shapes, "features": (EMBEDDING,), "predicted_power": (regressors.members,)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        embeddings = self.embedder(batch.features)
        power = self.regressors.power(self._probabilities(self.classifier(embeddings)))
        return {**self.classifier.outputs(embeddings), "features": embeddings, "predicted_power": power}

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        embeddings = self.embedder(features)
        log_probabilities = self.classifier(embeddings)
        regression = self.regressors.loss(self._probabilities(log_probabilities), embeddings)
        return self.classifier.loss(log_probabilities, labels) + regression

    def _probabilities(self, log_probabilities: Tensor) -> Tensor:
        probabilities = log_probabilities[:, 0].exp()
        return probabilities if self.others else self.classifier.of_classes(probabilities)
