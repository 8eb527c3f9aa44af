"""WeiPer: the feature seen through many random perturbations of the head."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize, pad

from oodbench import Batch, Head, Outputs, Postprocessor, Reference, Skip
from oodbench_plugins.postprocessors.spectrum import Named

Count = Annotated[int, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]

# Added to every bin before a divergence is taken.
FEATURE_FLOOR, LOGIT_FLOOR = 0.01, 0.025


class WeiPer(Postprocessor):
    """How usual the histograms of a sample's activations and perturbed logits are, plus its mean confidence."""

    paper = "Granz et al. 2024"
    grid = {"logit_weight": [0.1, 1, 2.5, 4], "confidence_weight": [0.1, 1, 5]}
    needs = ("features", "head", "train")
    random = True

    logit_weight: Weight = 2.5
    confidence_weight: Weight = 0.1
    repeats: Count = 100
    distance: Weight = 1.8  # the length of a perturbation, relative to the class's weights
    bins: Count = 100
    feature_smoothing: Count = 4
    logit_smoothing: Count = 15
    samples: Count = 5000  # the most training samples to fit on

    def fit(self, data: Reference) -> None:
        self.head, self.seed = data.head, data.seed
        chosen = data.train.sample(self.samples, data.seed)
        name = f"weiper histograms {self.repeats} {self.distance} {self.bins} {self.seed}"
        self.features, self.logits = data.shared(Named(name, lambda: self._usual(chosen)), chosen)

    def score(self, batch: Batch) -> Tensor:
        features = _histograms(batch.features, self.features["range"], self.bins)
        logits, confidence = torch.zeros_like(features), torch.zeros_like(features[:, 0])
        for perturbed in self._perturbed(batch):
            logits += _histograms(perturbed, self.logits["range"], self.bins) / self.repeats
            confidence += perturbed.softmax(1).amax(1).double() / self.repeats
        of_features = _divergence(features, self.features["mean"], self.feature_smoothing, FEATURE_FLOOR)
        of_logits = _divergence(logits, self.logits["mean"], self.logit_smoothing, LOGIT_FLOOR)
        return -of_features - self.logit_weight * of_logits + self.confidence_weight * confidence

    def _perturbed(self, batch: Batch) -> Iterator[Tensor]:
        """The logits under each perturbed head. The heads are drawn anew, since together they can fill a gigabyte."""
        weight, generator = self.head.weight, torch.Generator().manual_seed(self.seed)
        lengths = self.distance * weight.norm(dim=1, keepdim=True)
        for _ in range(self.repeats):
            directions = normalize(torch.randn(weight.shape, generator=generator).to(weight), dim=1)
            yield Head(weight + lengths * directions, self.head.bias)(batch.features)

    def _usual(self, outputs: Outputs) -> list[dict[str, Any]]:
        return [
            _mean_histogram(lambda: (batch.features for batch in outputs), self.bins),
            _mean_histogram(lambda: (logits for batch in outputs for logits in self._perturbed(batch)), self.bins),
        ]


def _mean_histogram(chunks: Callable[[], Iterable[Tensor]], bins: int) -> dict[str, Any]:
    lows, highs = zip(*(torch.stack(chunk.aminmax()).tolist() for chunk in chunks()), strict=True)
    extent = min(lows), max(highs)
    if extent[0] == extent[1]:
        raise Skip("needs training features that vary")
    total = reduce(torch.add, (_histograms(chunk, extent, bins).sum(0) for chunk in chunks()))
    return {"range": extent, "mean": total / total.sum()}


def _histograms(values: Tensor, extent: tuple[float, float], bins: int) -> Tensor:
    """The share of each row's values in each bin. Values outside the range fall in none."""
    low, high = extent
    # The bins reach a little past the top of the range, so that the last one holds it.
    places = (values - low).mul_(bins * (1 - 1e-6) / (high - low)).floor_().clamp_(-1, bins).add_(1).long()
    counts = values.new_zeros(len(values), bins + 2).scatter_add_(1, places, values.new_ones(1).expand_as(values))
    return counts[:, 1:-1].double() / values.shape[1]


def _divergence(histograms: Tensor, usual: Tensor, smoothing: int, floor: float) -> Tensor:
    """The symmetric KL divergence of each histogram, after a moving average, from the usual one."""
    padded = pad(histograms, ((smoothing - 1) // 2, smoothing // 2), mode="replicate")
    q = normalize(padded.unfold(1, smoothing, 1).mean(2) + floor, p=1, dim=1)
    p = normalize(usual + floor, p=1, dim=0)
    return ((p - q) * (p.log() - q.log())).sum(1)
