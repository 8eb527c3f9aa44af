"""Detectors that score every instance of a bag, where pooling would keep the evidence of only a few."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from oodbench import Batch, Head, Postprocessor, Probe, Reference, Skip
from oodbench_plugins.postprocessors.bag_calibration import Values, correlation, lowest, normal_scores, weighted
from oodbench_plugins.postprocessors.instance_layers import LAYOUT, TEXTURE, MapSummaries
from oodbench_plugins.postprocessors.instance_split import split_instances
from oodbench_plugins.postprocessors.knn import KNN
from oodbench_plugins.postprocessors.mahalanobis import MDS

SCORED_AT_ONCE = 8192


@dataclass(frozen=True)
class Named:
    """Reads one output. Equal ones let grid points share their statistics and searches."""

    name: str

    def __call__(self, batch: Batch) -> Tensor:
        return batch[self.name]


class InstanceDetector(Postprocessor):
    """Score the instances on some layers, combine the layers, and aggregate over the bag."""

    needs = ("instances", "train")

    # Inner layers, `features` or `embedding`. By default, every inner layer but the last, and `features`.
    layers: Annotated[list[str], Field(min_length=1)] | None = None
    layer_width: PositiveInt = 512  # an inner map is averaged down to at most so many values
    combine: Literal["worst", "mean"] = "worst"  # an instance's scores on the layers
    # `top` is the mean of the worst `share` of a bag; `any` is the lowest of `worst`, `top` and `mean`.
    aggregate: Literal["any", "worst", "top", "mean", "attention"] = "any"
    share: Annotated[float, Field(gt=0, le=1)] = 0.1
    bank: PositiveInt = 20_000  # the most training instances to fit on
    per_bag: PositiveInt = 1000  # and the most from one bag
    held_out: PositiveInt = 4000  # about how many ID instances to calibrate on

    def methods(self) -> tuple[Postprocessor, Postprocessor | None]:
        """What scores each layer, and what scores the texture of each inner one."""
        raise NotImplementedError

    def probes(self) -> Sequence[Probe]:
        return [] if self._reads_head() else [MapSummaries(layers=self.layers, width=self.layer_width)]

    def fit(self, data: Reference) -> None:
        split = split_instances(data, self.bank, self.per_bag, self.held_out)
        self.head = data.head if self._reads_head() else None
        self.scorers = self._scorers(list(split.bank.batch([0])))
        for name, scorer in self.scorers.items():
            bank = split.bank.derive(features=Named(name))
            if head := self.head:
                bank = bank.derive(logits=lambda batch: head(batch.features))
            scorer.fit(data.map(lambda _: bank))  # noqa: B023

        raw = np.concatenate([self._raw(batch) for batch in split.held_out], axis=1)
        self.held_out_raw = torch.from_numpy(np.sort(raw))
        combined = self._combined(raw)
        self.held_out_combined = torch.from_numpy(np.sort(combined))
        normal = normal_scores(combined, np.sort(combined))
        # The error of the calibration itself is common to all instances, and so adds to their correlation.
        self.correlation = min(1.0, correlation(normal[group] for group in split.groups()) + 1 / len(normal))

    def score_instances(self, batch: Batch) -> Tensor:
        def compute() -> Values:
            return normal_scores(self._combined(self._raw(batch.instances)), self.held_out_combined.cpu().numpy())

        return torch.tensor(batch.once(self, compute))

    def score(self, batch: Batch) -> Tensor:
        ends = batch.sizes.cumsum(0)[:-1].tolist()
        bags = np.split(self.score_instances(batch).numpy(), ends)
        if self.aggregate == "attention":
            weights = np.split(batch.instances.attention.cpu().double().numpy(), ends)
            scores = [weighted(*pair, self.correlation) for pair in zip(bags, weights, strict=True)]
        else:
            scores = [min(lowest(bag, count, self.correlation) for count in self._counts(len(bag))) for bag in bags]
        return torch.tensor(scores, dtype=torch.float64)

    def _reads_head(self) -> bool:
        return bool({"logits", "head"} & set(self.methods()[0].needs))

    def _scorers(self, outputs: list[str]) -> dict[str, Postprocessor]:
        """An unfitted method for each output of the instances that is to be scored."""
        method, texture_method = self.methods()
        if any(each and each.probes() for each in (method, texture_method)):
            raise Skip("scores instances only with methods that do not run the network")
        if self._reads_head():
            if self.layers not in (None, ["embedding"]):
                raise Skip("the head reads only the layer 'embedding'")
            return {"embedding": method.fresh()}
        inner = [name.removesuffix(LAYOUT) for name in outputs if name.endswith(LAYOUT)]
        scorers = {}
        for name in self.layers or [*inner, "features"]:
            if name not in (*inner, *outputs):
                raise Skip(f"needs the layer '{name}', which the model lacks")
            scorers[name + LAYOUT if name in inner else name] = method.fresh()
            if name in inner and texture_method:
                scorers[name + TEXTURE] = texture_method.fresh()
        return scorers

    def _raw(self, instances: Batch) -> Values:
        """A row of scores for each scorer."""

        def scores(name: str, scorer: Postprocessor) -> Tensor:
            chunks = instances[name].split(SCORED_AT_ONCE)
            return torch.cat([scorer.score(_as_samples(chunk, self.head)).cpu().double() for chunk in chunks])

        return torch.stack([scores(*pair) for pair in self.scorers.items()]).numpy()

    def _combined(self, raw: Values) -> Values:
        normal = np.stack(list(map(normal_scores, raw, self.held_out_raw.cpu().numpy())))
        return np.asarray(normal.min(0) if self.combine == "worst" else normal.mean(0))

    def _counts(self, size: int) -> list[int]:
        """How many of a bag's worst instances to average."""
        counts = {"worst": 1, "top": max(1, round(self.share * size)), "mean": size}
        return list(counts.values()) if self.aggregate == "any" else [counts[self.aggregate]]


def _as_samples(features: Tensor, head: Head | None) -> Batch:
    """Instances as an ordinary postprocessor reads samples. It gets a copy, which it may write into."""
    return Batch({"features": features} | ({"logits": head(features)} if head else {})).copy()


class Instances(InstanceDetector):
    """Any postprocessor on each instance of a bag, aggregated and calibrated for the bag's size."""

    score_with: Postprocessor | None = None  # by default mds
    texture_with: Postprocessor | None = None  # also scores the channel means of each inner layer

    def methods(self) -> tuple[Postprocessor, Postprocessor | None]:
        return self.score_with or MDS(), self.texture_with


class InstanceKNN(InstanceDetector):
    """Each instance's distance to the training instances, in layout and in texture, aggregated over the bag."""

    grid = {"k": [1, 5, 20]}

    k: PositiveInt = 1

    def methods(self) -> tuple[Postprocessor, Postprocessor | None]:
        return KNN(k=self.k), MDS()
