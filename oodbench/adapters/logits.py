"""Outputs that stand where logits should: probabilities, log-probabilities, or the one logit of a binary classifier."""

import torch
from torch import Tensor

from oodbench.contract.batch import Batch
from oodbench.contract.network import Head, LogitForm, Stage
from oodbench.errors import UserError

ROUNDING = 5e-3  # of a sum of probabilities that were saved in half precision, or with a few decimals
ENDS = 0.02


def logit_form(rows: Tensor) -> LogitForm:
    """What every one of some rows holds. Sigmoids are a probability for each label, or the one of a binary model."""
    rows = rows.reshape(len(rows), -1).double()
    if rows.min() < 0 or rows.max() > 1:
        return "log-probabilities" if rows.shape[1] > 1 and rows.logsumexp(1).abs().max() <= ROUNDING else "logits"
    if rows.shape[1] > 1 and (rows.sum(1) - 1).abs().max() <= ROUNDING:
        return "probabilities"
    # Cosines can lie in this range too, but do not reach both its ends.
    return "sigmoids" if rows.shape[1] == 1 or (rows.min() < ENDS and rows.max() > 1 - ENDS) else "logits"


def to_logits(rows: Tensor, form: LogitForm) -> Tensor:
    """Probabilities over several classes give the logits only up to a constant in each row."""
    tiny = torch.finfo(torch.float32).tiny
    if form == "sigmoids":
        return rows.float().clamp(min=tiny).log() - (1 - rows.float()).clamp(min=torch.finfo().eps / 4).log()
    if form == "probabilities":
        return rows.float().clamp(min=tiny).log()
    return rows if form == "logits" else rows.clamp(min=torch.tensor(tiny).log().item())


class ProperLogits(Stage):
    """Follows a model whose `logits` are not a logit for each class. One logit z becomes the two logits ∓z/2."""

    def __init__(self, form: LogitForm, width: int, head: Head | None) -> None:
        super().__init__()
        self.form, self.width, self.shapes = form, width, {"logits": (max(2, width),)}
        self.register_buffer("weight", head.weight.clone() if head else None, persistent=False)
        self.register_buffer("bias", head.bias.clone() if head else None, persistent=False)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = to_logits(batch.logits.reshape(-1, self.width), self.form)
        if self.form != "logits" and self._buffers["weight"] is not None:
            logits = self._recovered(batch.features, logits)
        return {"logits": torch.cat([-logits, logits], 1) / 2 if self.width == 1 else logits}

    def _recovered(self, features: Tensor, logits: Tensor) -> Tensor:
        recovered = Head(self.get_buffer("weight"), self.get_buffer("bias"))(features)
        ours, given = (each.sigmoid() if self.form == "sigmoids" else each.softmax(1) for each in (recovered, logits))
        if (ours - given).abs().max() > 2 * ROUNDING:
            raise UserError("The data's `logits` are probabilities that the head does not give. Leave out one of them.")
        return recovered

    def head(self) -> Head | None:
        weight, bias = self._buffers["weight"], self._buffers["bias"]
        if weight is None or bias is None:
            return None
        return (
            Head(*(torch.cat([-each, each]) / 2 for each in (weight, bias))) if self.width == 1 else Head(weight, bias)
        )
