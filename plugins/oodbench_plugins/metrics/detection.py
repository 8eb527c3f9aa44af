"""Metrics of ID against an OOD set."""

import numpy as np

from oodbench import Metric, Scored, Skip, metrics


class OSCR(Metric):
    """Open-set classification rate: how often an ID sample is classified rightly and outscores an OOD sample."""

    label = "OSCR"

    def compute(self, data: Scored) -> float:
        data = data.labelled
        correct = data.correct
        if not correct.any():
            return 0.0
        return float(correct.mean()) * metrics.auroc(data.id_scores[correct], data.ood_scores)


class AUTC(Metric):
    """Area under the threshold curve: the mean of both error rates over all thresholds, on min-max scaled scores."""

    label = "AUTC"
    higher_is_better = False

    def compute(self, data: Scored) -> float:
        ids, oods = data.id_scores, data.ood_scores
        span = max(ids[-1], oods[-1]) - min(ids[0], oods[0])
        if span == 0:
            raise Skip("the scores are constant")
        return float(50 * (1 - (ids.mean() - oods.mean()) / span))


class DetectionAccuracy(Metric):
    """The mean of the shares of ID accepted and of OOD rejected, at the threshold where it is highest."""

    label = "Detection acc."

    def compute(self, data: Scored) -> float:
        ids, oods = data.id_scores, data.ood_scores
        # A best threshold lies at an ID score. Within a tie the first counts, as it rejects the fewest.
        id_rejected = np.arange(len(ids)) / len(ids)
        ood_rejected = oods.searchsorted(ids) / len(oods)
        return float(50 * (1 + (ood_rejected - id_rejected).max()))
