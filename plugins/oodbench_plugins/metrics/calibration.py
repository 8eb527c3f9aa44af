"""How well the model's own probabilities match its accuracy."""

from typing import Annotated

import numpy as np
from pydantic import Field

from oodbench import Scored
from oodbench_plugins.metrics.labelled import OfLabelled


class ECE(OfLabelled):
    """Expected calibration error of the model's largest softmax probability, over bins of equal width."""

    label = "ECE"
    higher_is_better = False

    bins: Annotated[int, Field(ge=1, le=100_000)] = 15

    def compute(self, data: Scored) -> float:
        data = data.labelled
        upper_edges = np.ceil(data.confidence * self.bins).astype(np.intp)  # so a confidence of 1 is in the last bin
        gaps = np.bincount(upper_edges, data.correct - data.confidence)
        return float(100 * np.abs(gaps).sum() / len(upper_edges))
