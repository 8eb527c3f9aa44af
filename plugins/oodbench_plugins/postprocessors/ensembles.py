"""The confidence of several predictions together: from checkpoints, or from passes with dropout."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from oodbench import Batch, Network, Postprocessor, Probe, Skip
from oodbench_plugins.postprocessors.probing import require
from oodbench_plugins.postprocessors.softmax import log_odds

Average = Literal["logits", "probabilities"]
Dropout = nn.Dropout | nn.Dropout1d | nn.Dropout2d | nn.Dropout3d


class Ensemble(Postprocessor):
    """The largest softmax probability, as log-odds, of the mean over several checkpoints."""

    paper = "Lakshminarayanan et al. 2017"
    needs = ("member_logits",)

    average: Average = "logits"

    def score(self, batch: Batch) -> Tensor:
        return _confidence(batch.member_logits, self.average)


class MCDropout(Postprocessor):
    """The largest softmax probability, as log-odds, of the mean over several passes with the model's dropout on."""

    paper = "Gal and Ghahramani 2016"
    needs = ("logits",)

    passes: Annotated[int, Field(gt=0)] = 5
    average: Average = "logits"

    def probes(self) -> Sequence[Probe]:
        return [DropoutPasses(**self.params)]

    def score(self, batch: Batch) -> Tensor:
        return batch.dropout_confidence


class DropoutPasses(Probe):
    """Each sample's masks are drawn from its content, so they are the same in any batch and on any device."""

    passes: int
    average: Average

    def outputs(self, network: Network) -> Sequence[str]:
        require(network, "logits")
        if not _dropouts(network):
            raise Skip("needs dropout, which the model lacks")
        return ["dropout_confidence"]

    def run(self, network: Network, batch: Batch) -> Mapping[str, Tensor]:
        network = network.quick
        generators = [np.random.default_rng(list(digest.tobytes())) for digest in batch.digests.cpu().numpy()]
        # The stages before any dropout or pooling give the same outputs in every pass.
        fixed = next((place for place, stage in enumerate(network.stages) if stage.pools or _dropouts(stage)), 0)
        before, rest = Network(network.stages[:fixed])(batch), Network(network.stages[fixed:])
        with ExitStack() as hooks:
            for layer in _dropouts(network):
                hooks.enter_context(layer.register_forward_hook(partial(_drop, batch, generators)))
            logits = torch.stack([rest(before).logits for _ in range(self.passes)], dim=1)
        return {"dropout_confidence": _confidence(logits, self.average)}


def _confidence(member_logits: Tensor, average: Average) -> Tensor:
    logits = member_logits.double()
    return log_odds(logits.mean(1) if average == "logits" else logits.log_softmax(2).logsumexp(1))


def _dropouts(module: nn.Module) -> list[Dropout]:
    return [layer for layer in module.modules() if isinstance(layer, Dropout) and 0 < layer.p < 1]


def _drop(batch: Batch, generators: list[np.random.Generator], layer: Dropout, _inputs: Any, values: Tensor) -> Tensor:
    # All but the plain layer drop whole channels.
    shape = values.shape[1:] if isinstance(layer, nn.Dropout) else (values.shape[1], *[1] * (values.ndim - 2))
    counts = _rows_per_sample(batch, len(values))
    draws = [rng.random((count, *shape), np.float32) for rng, count in zip(generators, counts, strict=True)]
    return values * torch.from_numpy(np.concatenate(draws) >= layer.p).to(values.device) / (1 - layer.p)


def _rows_per_sample(batch: Batch, rows: int) -> list[int]:
    """A layer may have a row for each sample, for each instance, or for each of their windows."""
    sizes: list[int] = batch.sizes.tolist() if "instances" in batch and rows != len(batch) else [1] * len(batch)
    if rows % sum(sizes):
        raise Skip("needs dropout layers whose rows follow the samples")
    return [size * rows // sum(sizes) for size in sizes]
