"""Scores of the grouped head and of the PEPR head."""

from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from oodbench import Batch, Postprocessor, Skip


def first_members(values: Tensor, count: int) -> Tensor:
    if values.shape[1] < count:
        raise Skip(f"needs {count} members, and the head has {values.shape[1]}; set `members: {count}` on the model")
    return values[:, :count].double()


class MOS(Postprocessor):
    """Minimum others score: minus the least probability that any group gives to "others"."""

    paper = "Huang and Li 2021"
    needs = ("group_logits",)

    members: PositiveInt = 1  # average the scores of so many heads

    def score(self, batch: Batch) -> Tensor:
        others = (-first_members(batch.group_logits, self.members)).sigmoid()
        return -others.amin(2).mean(1)


class PEPR(Postprocessor):
    """Power of the embedding that a regressor predicts from the class probabilities: mean(ReLU(R(ŷ))²)."""

    paper = "Yang et al. 2023"
    needs = ("predicted_power",)

    members: PositiveInt = 1  # average the scores of so many regressors

    def score(self, batch: Batch) -> Tensor:
        return first_members(batch.predicted_power, self.members).mean(1)


class EPOW(Postprocessor):
    """Power of the embedding itself: ψ·mean(z²)."""

    paper = "Yang et al. 2023"
    needs = ("features",)

    psi: PositiveFloat = 0.01

    def score(self, batch: Batch) -> Tensor:
        return self.psi * batch.features.double().square().mean(1)


class CombinedPEPR(Postprocessor):
    """The sum of PEPR and EPOW."""

    paper = "Yang et al. 2023"
    needs = ("predicted_power", "features")

    members: PositiveInt = 1
    psi: PositiveFloat = 0.01

    def score(self, batch: Batch) -> Tensor:
        return PEPR(members=self.members).score(batch) + EPOW(psi=self.psi).score(batch)
