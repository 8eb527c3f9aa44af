"""Neuron activation coverage, on the last layer."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, product


class NAC(Postprocessor):
    """The mean over neurons of how often training samples put the neuron in the same state."""

    paper = "Liu et al. 2024"
    grid = {"alpha": [50, 100, 1000, 3000], "enough": [10, 50, 500]}
    needs = ("features", "head", "train")
    random = True

    alpha: Annotated[float, Field(gt=0)] = 100  # the steepness of the sigmoid
    enough: Annotated[int, Field(gt=0)] = 50  # the count at which a state is fully covered
    bins: Annotated[int, Field(ge=4, multiple_of=2)] = 50
    samples: Annotated[int, Field(gt=0)] = 1000  # the most training samples to count

    def fit(self, data: Reference) -> None:
        self.weight = data.head.weight
        # The edges crowd logarithmically toward ½, where most states lie.
        lower = torch.linspace(1, math.sqrt(1000), self.bins // 2, dtype=torch.float64).log()[1:-1] / math.log(1000)
        # As bounds on the sigmoid's argument they are exact about zero, the state of every silent neuron.
        lower = lower.logit() / self.alpha
        self.edges = torch.cat([lower, lower.new_zeros(1), -lower.flip(0)]).to(self.weight)
        counts = self.weight.new_zeros(len(self.edges) + 1, self.weight.shape[1])
        for batch in data.train.sample(self.samples, data.seed):
            states = self._states(batch)
            counts.scatter_add_(0, states, counts.new_ones(states.shape))
        self.coverage = (counts / self.enough).clamp(max=1)

    def score(self, batch: Batch) -> Tensor:
        return self.coverage.gather(0, self._states(batch)).mean(1, dtype=torch.float64)

    def _states(self, batch: Batch) -> Tensor:
        """The bin of each activation times its gradient of the divergence from a uniform prediction."""
        p = batch.logits.softmax(1).to(self.weight.dtype)
        slope = product(p - 1 / p.shape[1], self.weight)
        return torch.bucketize(slope.mul_(batch.features), self.edges, right=True)
