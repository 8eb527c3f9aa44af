"""How well a score tells the model's errors from its correct predictions, on labelled ID data."""

import numpy as np
from numpy.typing import NDArray

from oodbench import Scored, Skip, metrics
from oodbench_plugins.metrics.labelled import OfLabelled


def errors_among_best(data: Scored) -> NDArray[np.float64]:
    """The errors among the k highest scores, for each k from 1. Over a tie it is the mean over all its orders."""
    scores, wrong = data.id_scores[::-1], ~data.correct[::-1]
    starts = np.flatnonzero(np.r_[True, scores[1:] != scores[:-1]])
    sizes = np.diff(starts, append=len(scores))
    return np.repeat(np.add.reduceat(wrong, starts, dtype=np.float64) / sizes, sizes).cumsum()


def correct_and_wrong(data: Scored) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    scores, correct = data.labelled.id_scores, data.labelled.correct
    if correct.all():
        raise Skip("the model makes no error on id.test")
    if not correct.any():
        raise Skip("the model gets no sample of id.test right")
    return scores[correct], scores[~correct]


class AURC(OfLabelled):
    """Area under the risk-coverage curve: the error rate among the accepted samples, averaged over coverage."""

    label = "AURC"
    higher_is_better = False

    def compute(self, data: Scored) -> float:
        errors = errors_among_best(data.labelled)
        return float(100 * np.mean(errors / np.arange(1, len(errors) + 1)))


class AUGRC(OfLabelled):
    """Area under the generalised risk-coverage curve: the share of all samples that are accepted and wrong."""

    label = "AUGRC"
    higher_is_better = False

    def compute(self, data: Scored) -> float:
        errors = errors_among_best(data.labelled)
        return float(100 * (errors.sum() - errors[-1] / 2) / len(errors) ** 2)  # trapezoids, from the origin


class MisclassificationAUROC(OfLabelled):
    """How often a correct prediction outscores an error."""

    label = "Miscl. AUROC"

    def compute(self, data: Scored) -> float:
        return metrics.auroc(*correct_and_wrong(data))

    def sample_size(self, data: Scored) -> int:
        return min(map(len, correct_and_wrong(data)))


class MisclassificationFPR95(MisclassificationAUROC):
    """The share of correct predictions rejected when at least 95% of the errors are caught."""

    label = "Miscl. FPR95-out"
    higher_is_better = False

    def compute(self, data: Scored) -> float:
        return metrics.fpr95_out(*correct_and_wrong(data))

    def degrees_of_freedom(self, data: Scored) -> float:
        """Those of the errors' 95% quantile, as for the standard FPR95."""
        _, wrong = correct_and_wrong(data)
        return float(np.sqrt(np.pi * 0.05 * 0.95 * len(wrong)))
