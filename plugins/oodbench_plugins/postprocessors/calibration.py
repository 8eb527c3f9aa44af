"""Temperature scaling."""

import math
from functools import cache

from scipy.optimize import brentq
from torch import Tensor

from oodbench import Batch, Outputs, Postprocessor, Reference, Split
from oodbench_plugins.postprocessors.classes import with_targets
from oodbench_plugins.postprocessors.softmax import log_odds

COLDEST, HOTTEST = 0.01, 100.0


class TempScaling(Postprocessor):
    """The largest softmax probability, as log-odds, at the temperature that best predicts the ID labels."""

    paper = "Guo et al. 2017"
    needs = ("logits", "targets")

    fit_on: Split = "val"

    def fit(self, data: Reference) -> None:
        self.temperature = data.shared(_best_temperature, with_targets(data.split(self.fit_on)))

    def score(self, batch: Batch) -> Tensor:
        return log_odds(batch.logits, self.temperature)


def _best_temperature(outputs: Outputs) -> float:
    """Cross-entropy is convex in 1/T, so its minimum is the one root of its slope, or else at a bound."""

    @cache
    def slope(log_temperature: float) -> float:
        total = 0.0
        for batch in outputs:
            gaps = batch.logits - batch.logits.gather(1, batch.targets[:, None])
            total += float((gaps / math.exp(log_temperature)).softmax(1).mul_(gaps).sum(1).double().sum())
        return total

    coldest, hottest = math.log(COLDEST), math.log(HOTTEST)
    if slope(coldest) <= 0:
        return COLDEST
    if slope(hottest) >= 0:
        return HOTTEST
    return math.exp(brentq(slope, coldest, hottest, xtol=1e-6))
