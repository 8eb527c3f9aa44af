"""Monte Carlo dropout, for dropout layers and for calls of the dropout functions alike."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from oodbench import Batch, Network, Postprocessor, Probe, Skip, Stage
from oodbench_plugins.postprocessors.ensembles import Average, confidence
from oodbench_plugins.postprocessors.probing import require

OF_ELEMENTS = functional.dropout, torch.dropout
OF_CHANNELS = functional.dropout1d, functional.dropout2d, functional.dropout3d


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
    passes: int
    average: Average

    def outputs(self, network: Network) -> Sequence[str]:
        require(network, "logits")
        return ["dropout_confidence"]

    def run(self, network: Network, batch: Batch) -> Mapping[str, Tensor]:
        fixed, varying = _split_at_dropout(network, batch)
        before = fixed(batch)
        with Dropping(batch) as dropping:
            logits = torch.stack([varying(before).logits for _ in range(self.passes)], dim=1)
        if not dropping.calls:
            raise Skip("needs dropout, which the model lacks")
        return {"dropout_confidence": confidence(logits, self.average)}


class Watching(TorchFunctionMode):
    """Inside, it counts the calls of dropout, whatever their `training` says. Dropout layers make such calls too."""

    calls = 0

    def __torch_function__(self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in OF_ELEMENTS or function in OF_CHANNELS:
            given = dict(zip(("input", "p"), args, strict=False)) | (kwargs or {})
            if 0 < given["p"] < 1:
                self.calls += 1
                return self.drop(given["input"], given["p"], function in OF_CHANNELS)
        return function(*args, **kwargs or {})

    def drop(self, values: Tensor, rate: float, whole_channels: bool) -> Tensor:
        return values


class Dropping(Watching):
    """Each sample's masks are drawn from its content, so they are the same in any batch and on any device."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.generators = [np.random.default_rng(list(digest.tobytes())) for digest in batch.digests.cpu().numpy()]
        self.reads_tokens = "inputs" in batch and not batch.inputs.is_floating_point()

    def drop(self, values: Tensor, rate: float, whole_channels: bool) -> Tensor:
        shape = (values.shape[1], *[1] * (values.ndim - 2)) if whole_channels else values.shape[1:]
        counts = _rows_per_sample(self.batch, len(values))
        # Padding takes more draws, so for tokens each call has a stream of its own.
        generators = [rng.spawn(1)[0] for rng in self.generators] if self.reads_tokens else self.generators
        draws = [rng.random((count, *shape), np.float32) for rng, count in zip(generators, counts, strict=True)]
        return values * torch.from_numpy(np.concatenate(draws) >= rate).to(values.device) / (1 - rate)


def _split_at_dropout(network: Network, batch: Batch) -> tuple[Network, Network]:
    """The stages before any dropout or pooling, which give the same outputs in every pass, and the others.

    Each is in its quick form, unless that has lost calls of dropout.
    """
    flat = batch.instances if "instances" in batch else batch
    sample = Batch({name: partial(_first_row, flat, name) for name in flat})
    plain, quick = _calls(network, sample), _calls(network.quick, sample)
    stages: list[Stage] = list(network.stages)
    for place, count in enumerate(plain):
        if quick[place] == count:
            stages[place] = network.quick.stages[place]
    cut = next((place for place, count in enumerate(plain) if count), len(plain))
    return Network(stages[:cut]), Network(stages[cut:])


def _calls(network: Network, sample: Batch) -> list[int]:
    """How often each stage before the pooling calls dropout."""
    counts = []
    for stage in takewhile(lambda stage: not stage.pools, network.stages):
        with Watching() as watching:
            sample = sample.replace(stage(sample))
        counts.append(watching.calls)
    return counts


def _first_row(batch: Batch, name: str) -> Tensor:
    return batch[name][:1].clone()


def _rows_per_sample(batch: Batch, rows: int) -> list[int]:
    """A layer may have a row for each sample, for each instance, or for each of their windows."""
    sizes: list[int] = batch.sizes.tolist() if "instances" in batch and rows != len(batch) else [1] * len(batch)
    if rows % sum(sizes):
        raise Skip("needs dropout whose rows follow the samples")
    return [size * rows // sum(sizes) for size in sizes]
