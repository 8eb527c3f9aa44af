"""A postprocessor."""

from torch import Tensor

from oodbench import Batch, Postprocessor


class Margin(Postprocessor):
    """Gap between the two largest logits."""

    needs = ("logits",)

    power: float = 1.0

    def score(self, batch: Batch) -> Tensor:
        top = batch.logits.topk(2).values
        return (top[:, 0] - top[:, 1]) ** self.power
