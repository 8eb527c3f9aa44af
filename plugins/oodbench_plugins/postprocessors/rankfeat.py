"""RankFeat: the prediction without the dominant component of a late map."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from oodbench import Batch, Network, Postprocessor, Probe, Skip
from oodbench_plugins.postprocessors.probing import require
from oodbench_plugins.postprocessors.softmax import energy

NO_MAPS = "needs convolution maps, which the model lacks"


class RankFeat(Postprocessor):
    """Energy of the mean logits, after removing the top singular component of each of the last blocks in turn."""

    paper = "Song et al. 2022"
    needs = ("logits", "inputs")

    blocks: Annotated[int, Field(gt=0)] = 2

    def probes(self) -> Sequence[Probe]:
        return [RankRemoval(blocks=self.blocks)]

    def score(self, batch: Batch) -> Tensor:
        return batch.deflated_energy


class RankRemoval(Probe):
    blocks: int

    def outputs(self, network: Network) -> Sequence[str]:
        require(network, "logits")
        if not network.layers():
            raise Skip(NO_MAPS)
        return ["deflated_energy"]

    def run(self, network: Network, batch: Batch) -> Mapping[str, Tensor]:
        logits = []
        for layer in list(network.quick.layers().values())[-self.blocks :]:
            with layer.register_forward_hook(_deflate):
                logits.append(network.quick(batch).logits)
        return {"deflated_energy": energy(torch.stack(logits).mean(0))}


def _deflate(_layer: nn.Module, _inputs: Any, maps: Any) -> Tensor:
    if not isinstance(maps, Tensor) or maps.ndim != 4:
        raise Skip(NO_MAPS)
    matrix = maps.flatten(2).double()
    wide = matrix.shape[2] > matrix.shape[1]
    tall = matrix.mT if wide else matrix
    # The top eigenvector of the smaller Gram matrix is the top singular vector, at a fraction of the cost of an SVD.
    vector = torch.linalg.eigh(tall.mT @ tall).eigenvectors[..., -1:]
    rest: Tensor = tall - tall @ vector @ vector.mT
    return (rest.mT if wide else rest).reshape(maps.shape).to(maps.dtype)
