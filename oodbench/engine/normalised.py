"""A model whose logits cannot be had back from its probabilities spoils some methods. These are found by trial."""

import numpy as np
import torch

from oodbench.adapters.logits import logit_form
from oodbench.contract.plugins import Postprocessor
from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.scoring import checked
from oodbench.errors import Skip

TRIED = 64


def require_logits(outputs: ModelOutputs, fitted: Postprocessor) -> None:
    """Skip a method whose scores depend on the constant that a softmax takes out of each row."""
    if "logits" not in outputs.offered:
        return
    rows = np.arange(count := min(TRIED, len(outputs.plan.sets["id.test"])))
    if (form := logit_form(logits := outputs.on("id.test").take(rows).load("logits"))) == "logits":
        return
    batch, reads = outputs.on("id.test", fitted.probes()).batch(rows), []

    def read() -> torch.Tensor:
        reads.append(True)
        return logits.clone()

    before = fitted.score(batch.replace(logits=read))
    if not reads:
        return
    if form != "log-probabilities":
        raise Skip("needs logits, and the model's stage gives probabilities in their place")
    after = fitted.score(batch.replace(logits=logits + 1))
    ids = outputs.plan.sets["id.test"].ids[:count]
    if not np.allclose(checked(before, ids), checked(after, ids), rtol=1e-3, atol=1e-3):
        raise Skip("needs logits, and the model gives only probabilities, from which they cannot be had back")
