"""The confidence of several predictions together."""

from typing import Literal

from torch import Tensor

from oodbench import Batch, Postprocessor
from oodbench_plugins.postprocessors.softmax import log_odds

Average = Literal["logits", "probabilities"]


class Ensemble(Postprocessor):
    """The largest softmax probability, as log-odds, of the mean over several checkpoints."""

    paper = "Lakshminarayanan et al. 2017"
    needs = ("member_logits",)

    average: Average = "logits"

    def score(self, batch: Batch) -> Tensor:
        return confidence(batch.member_logits, self.average)


def confidence(member_logits: Tensor, average: Average) -> Tensor:
    logits = member_logits.double()
    return log_odds(logits.mean(1) if average == "logits" else logits.log_softmax(2).logsumexp(1))
