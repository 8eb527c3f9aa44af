"""Detectors that score every instance of a bag, where pooling would keep the evidence of only a few."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from oodbench import Batch, Head, Postprocessor, Probe, Reference, Skip
from oodbench_plugins.postprocessors.bag_calibration import Values, correlation, lowest, normal_scores, weighted
from oodbench_plugins.postprocessors.instance_layers import LAYOUT, TEXTURE, MapSummaries
from oodbench_plugins.postprocessors.instance_split import split_instances
from oodbench_plugins.postprocessors.knn import KNN
from oodbench_plugins.postprocessors.mahalanobis import MDS

SCORED_AT_ONCE = 8192
# In standard deviations. A bag's lowest scores are skewed, so under `any` they would drown out its mean.
TAIL_MARGIN = 0.5


@dataclass(frozen=True)
class Vectors:
    """Reads one output of the instances. Equal ones let grid points share their statistics and searches."""

    name: str
    power: float

    def __call__(self, instances: Batch) -> Tensor:
        values = instances[self.name]
        return values if self.power == 1 or self.name == TEXTURE else values.abs().pow_(self.power).copysign_(values)


class InstanceDetector(Postprocessor):
    """Score the instances on some layers, and aggregate over the bag.

    A rare outlier may show in one layer only, so `worst` and `top` take each instance's worst layer. A shift of the
    whole bag shows a little in all, so `mean` and `attention` take the average of the layers.
    """

    needs = ("instances", "train")

    # Inner layers, `features` or `embedding`. By default, every inner layer but the last, and `features`.
    layers: Annotated[list[str], Field(min_length=1)] | None = None
    layer_width: PositiveInt = 512  # an inner map is averaged down to at most so many values
    power: PositiveFloat = 1  # applied to each value, keeping its sign; below 1, the largest ones weigh less
    # `top` is the mean of the worst `share` of a bag; `any` is the lowest of `worst`, `top` and `mean`.
    aggregate: Literal["any", "worst", "top", "mean", "attention"] = "any"
    share: Annotated[float, Field(gt=0, le=1)] = 0.1
    bank: PositiveInt = 20_000  # the most training instances to fit on
    per_bag: PositiveInt = 1000  # and the most from one bag
    held_out: PositiveInt = 4000  # about how many ID instances to calibrate on

    def methods(self) -> tuple[Postprocessor, Postprocessor | None]:
        """What scores each layer, and what scores the texture of the first inner one."""
        raise NotImplementedError

    def probes(self) -> Sequence[Probe]:
        return [] if self._reads_head() else [MapSummaries(layers=self.layers, width=self.layer_width)]

    def fit(self, data: Reference) -> None:
        split = split_instances(data, self.bank, self.per_bag, self.held_out)
        if self.aggregate == "attention" and "attention" not in data.train.batch([0]).instances:
            raise Skip("needs attention, which the model does not give")
        self.head = data.head if self._reads_head() else None
        self.scorers = self._scorers(list(split.bank.batch([0])))
        for name, scorer in self.scorers.items():
            bank = split.bank.derive(features=Vectors(name, self.power))
            if head := self.head:
                bank = bank.derive(logits=lambda batch: head(batch.features))
            scorer.fit(data.map(lambda _: bank))  # noqa: B023

        layers = np.concatenate([self._layer_scores(batch) for batch in split.held_out], axis=1)
        self.held_out_layers = _sorted(layers)
        combined = self._worst_and_average(layers)
        self.held_out_combined = _sorted(combined)
        groups = list(split.groups())
        self.correlations = [correlation(row, groups) for row in _normal(combined, self.held_out_combined)]

    def score_instances(self, batch: Batch) -> Tensor:
        return torch.tensor(self._instance_scores(batch)[0])

    def score(self, batch: Batch) -> Tensor:
        ends = batch.sizes.cumsum(0)[:-1].tolist()
        attends = self.aggregate == "attention"
        weights = batch.instances.attention if attends else 1 / batch.sizes.double()[batch.owners]
        bags = np.split(np.vstack([self._instance_scores(batch), weights.cpu().numpy()]), ends, axis=1)
        return torch.tensor([self._aggregated(*bag) for bag in bags], dtype=torch.float64)

    def _aggregated(self, worst_layer: Values, average_layer: Values, weights: Values) -> float:
        counts = 1, max(1, round(self.share * len(weights)))
        worst, top = (lowest(worst_layer, count, self.correlations[0]) for count in counts)
        mean = weighted(average_layer, weights, self.correlations[1])
        anywhere = min(worst + TAIL_MARGIN, top + TAIL_MARGIN, mean)
        return {"any": anywhere, "worst": worst, "top": top, "mean": mean, "attention": mean}[self.aggregate]

    def _instance_scores(self, batch: Batch) -> Values:
        """Two rows of normal scores: by each instance's worst layer, and by the average of its layers."""

        def compute() -> Values:
            return _normal(self._worst_and_average(self._layer_scores(batch.instances)), self.held_out_combined)

        return batch.once(self, compute)

    def _worst_and_average(self, layers: Values) -> Values:
        normal = _normal(layers, self.held_out_layers)
        return np.stack([normal.min(0), normal.mean(0)])

    def _layer_scores(self, instances: Batch) -> Values:
        def scores(name: str, scorer: Postprocessor) -> Tensor:
            chunks = Vectors(name, self.power)(instances).split(SCORED_AT_ONCE)
            return torch.cat([scorer.score(_as_samples(chunk, self.head)).cpu().double() for chunk in chunks])

        return torch.stack([scores(*pair) for pair in self.scorers.items()]).numpy()

    def _scorers(self, outputs: list[str]) -> dict[str, Postprocessor]:
        """An unfitted method for each output of the instances that is to be scored."""
        method, texture_method = self.methods()
        if any(each and each.probes() for each in (method, texture_method)):
            raise Skip("scores instances only with methods that do not run the network")
        if self._reads_head() and self.layers not in (None, ["embedding"]):
            raise Skip("the head reads only the layer 'embedding'")
        inner = [name.removesuffix(LAYOUT) for name in outputs if name.endswith(LAYOUT)]
        scorers = {TEXTURE: texture_method.fresh()} if texture_method and inner else {}
        for name in ["embedding"] if self._reads_head() else self.layers or [*inner, "features"]:
            if name not in (*inner, *outputs):
                raise Skip(f"needs the layer '{name}', which the model lacks")
            scorers[name + LAYOUT if name in inner else name] = method.fresh()
        return scorers

    def _reads_head(self) -> bool:
        return bool({"logits", "head"} & set(self.methods()[0].needs))


def _sorted(rows: Values) -> Tensor:
    return torch.from_numpy(np.sort(rows))


def _normal(rows: Values, held_out: Tensor) -> Values:
    return np.stack(list(map(normal_scores, rows, held_out.cpu().numpy())))


def _as_samples(features: Tensor, head: Head | None) -> Batch:
    """Instances as an ordinary postprocessor reads samples. It gets a copy, which it may write into."""
    return Batch({"features": features} | ({"logits": head(features)} if head else {})).copy()


class Instances(InstanceDetector):
    """Any postprocessor on each instance of a bag, aggregated and calibrated for the bag's size."""

    score_with: Postprocessor | None = None  # by default mds
    texture_with: Postprocessor | None = None  # also scores the channel means of the first inner layer

    def methods(self) -> tuple[Postprocessor, Postprocessor | None]:
        return self.score_with or MDS(), self.texture_with

    def fit(self, data: Reference) -> None:
        super().fit(data)
        # For the results: the values that the methods chose, where all layers agree.
        first, *others = (scorer for name, scorer in self.scorers.items() if name != TEXTURE)
        if self.score_with and all(other.params == first.params for other in others):
            self.score_with = first.fresh()
        if TEXTURE in self.scorers:
            self.texture_with = self.scorers[TEXTURE].fresh()


class InstanceKNN(InstanceDetector):
    """Each instance's distance to the training instances, in layout and in texture, aggregated over the bag."""

    grid = {"k": [1, 5, 20]}

    k: PositiveInt = 1
    power: PositiveFloat = 0.5

    def methods(self) -> tuple[Postprocessor, Postprocessor | None]:
        return KNN(k=self.k), MDS()
