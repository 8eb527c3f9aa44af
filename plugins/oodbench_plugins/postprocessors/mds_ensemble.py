"""Mahalanobis distances at every depth of the network."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor, Probe, Reference
from oodbench_plugins.postprocessors.layers import LayerSummary
from oodbench_plugins.postprocessors.mahalanobis import MDS


class MDSEnsemble(Postprocessor):
    """The sum of `mds` over the inner blocks, each on its channel means."""

    paper = "Lee et al. 2018"
    needs = ("inputs", "train")

    samples: Annotated[int, Field(gt=1)] = 50_000  # the most training samples to fit on

    def probes(self) -> Sequence[Probe]:
        return [ChannelMeans()]

    def fit(self, data: Reference) -> None:
        chosen = data.train.sample(self.samples)
        self.layers = {name: MDS() for name in ChannelMeans.names(chosen)}
        for name, mds in self.layers.items():
            mds.fit(Reference.of(chosen.derive(features=itemgetter(name))))

    def score(self, batch: Batch) -> Tensor:
        return torch.stack([mds.score(Batch(features=batch[name])) for name, mds in self.layers.items()]).sum(0)


class ChannelMeans(LayerSummary):
    prefix = "means."

    def summarise(self, maps: Tensor) -> Tensor:
        return maps.mean(2)
