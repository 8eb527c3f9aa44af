"""Activation shaping: change the features or the head, then apply any score to the result."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from torch import Tensor

from oodbench import Batch, Postprocessor, Reference
from oodbench_plugins.postprocessors.logits import EBO


class Shaping(Postprocessor):
    """The base of methods that define `shape`. `score_with` is fitted on shaped outputs and scores them."""

    needs: ClassVar[Sequence[str]] = ("features", "head")

    score_with: Postprocessor | None = None  # None is `ebo`

    def validate(self) -> None:
        if self.score_with is not None and self.score_with.probes():
            raise ValueError("score_with takes a method that reads features or logits, not one that runs the network")

    def prepare(self, data: Reference) -> None:
        """Learn what `shape` needs."""

    def shape(self, batch: Batch) -> Batch:
        raise NotImplementedError

    def fit(self, data: Reference) -> None:
        self.head = data.head
        self.prepare(data)
        self.scorer = EBO() if self.score_with is None else self.score_with.fresh()
        self.scorer.fit(data.derive(**{name: partial(self._shaped, name) for name in ("features", "logits")}))
        if self.score_with is not None:
            self.score_with = self.scorer.fresh()  # with the values that it chose, for the results

    def score(self, batch: Batch) -> Tensor:
        return self.scorer.score(self.shape(batch))

    def with_features(self, batch: Batch, features: Tensor) -> Batch:
        return batch.replace(features=features, logits=self.head(features))

    def amplified(self, batch: Batch, gain: Tensor) -> Batch:
        """Each feature times its gain, in float64. The head is linear, so it need not run again."""
        gain, bias = gain.double()[:, None], self.head.bias
        return batch.replace(features=lambda: batch.features * gain, logits=(batch.logits - bias) * gain + bias)

    def _shaped(self, name: str, batch: Batch) -> Tensor:
        return batch.once(self, lambda: self.shape(batch))[name]
