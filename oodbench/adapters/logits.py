"""Outputs that stand where logits should: probabilities, log-probabilities, or the one logit of a binary classifier."""

import torch
from torch import Tensor

from oodbench.contract.batch import Batch
from oodbench.contract.network import Head, LogitForm, Stage
from oodbench.errors import UserError

ROUNDING = 5e-3  # of a sum of probabilities that were saved in half precision, or with a few decimals


def logit_form(rows: Tensor) -> LogitForm:
    """What every one of some rows holds."""
    rows = rows.reshape(len(rows), -1).double()
    if rows.min() >= 0 and rows.max() <= 1 and (rows.shape[1] == 1 or (rows.sum(1) - 1).abs().max() <= ROUNDING):
        return "probabilities"
    return "log-probabilities" if rows.shape[1] > 1 and rows.logsumexp(1).abs().max() <= ROUNDING else "logits"


def to_logits(rows: Tensor, form: LogitForm) -> Tensor:
    """Probabilities over several classes give the logits only up to a constant in each row."""
    tiny = torch.finfo(torch.float32).tiny
    if form == "probabilities":
        logarithms = rows.float().clamp(min=tiny).log()
        return logarithms if rows.shape[1] > 1 else logarithms - (1 - rows.float()).clamp(min=tiny).log()
    return rows if form == "logits" else rows.clamp(min=torch.tensor(tiny).log().item())


class ProperLogits(Stage):
    """Follows a model whose `logits` are not a logit for each class. One logit z becomes the two logits ∓z/2."""

    def __init__(self, form: LogitForm, width: int, head: Head | None) -> None:
        super().__init__()
        self.form, self.width, self.shapes = form, width, {"logits": (max(2, width),)}
        self.register_buffer("weight", head and head.weight.clone(), persistent=False)
        self.register_buffer("bias", head and head.bias.clone(), persistent=False)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = to_logits(batch.logits.reshape(-1, self.width), self.form)
        logits = torch.cat([-logits, logits], 1) / 2 if self.width == 1 else logits
        if self.form == "logits" or (head := self.head()) is None:
            return {"logits": logits}
        recovered = head(batch.features)
        if (recovered.softmax(1) - logits.softmax(1)).abs().max() > 2 * ROUNDING:
            raise UserError("The data's `logits` are probabilities that the head does not give. Leave out one of them.")
        return {"logits": recovered}

    def head(self) -> Head | None:
        weight, bias = self._buffers["weight"], self._buffers["bias"]
        if weight is None or bias is None:
            return None
        return (
            Head(*(torch.cat([-each, each]) / 2 for each in (weight, bias))) if self.width == 1 else Head(weight, bias)
        )
