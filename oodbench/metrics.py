"""The five detection metrics, in percent and exact under ties. A higher score means in-distribution (ID)."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Scores = NDArray[np.float64]

_DETECTION = {
    "auroc": "AUROC",
    "aupr_in": "AUPR-in",
    "aupr_out": "AUPR-out",
    "fpr95_in": "FPR95-in",
    "fpr95_out": "FPR95-out",
}
_LABELS = {
    **_DETECTION,
    **{f"full_spectrum_{name}": f"Full-spectrum {label}" for name, label in _DETECTION.items()},
    "instance_auroc": "Instance AUROC",
}


@dataclass(frozen=True)
class MetricInfo:
    """All that results keep of a metric, so that they open without its plugin."""

    label: str
    direction: Literal[1, -1]  # 1 if a higher figure is better
    per_set: bool = True  # if not, it is of id.test alone, and has the same figure under every OOD set


# The metrics that need no plugin.
STANDARD = {name: MetricInfo(label, -1 if "fpr95" in name else 1) for name, label in _LABELS.items()}
NAME = r"^\w[\w-]*$"  # of any metric


def auroc(id_scores: ArrayLike, ood_scores: ArrayLike) -> float:
    """How often an ID sample outscores an OOD sample. A tie counts as half."""
    return _auroc(*_sorted(id_scores, ood_scores))


def aupr_in(id_scores: ArrayLike, ood_scores: ArrayLike) -> float:
    """Average precision with ID as the positive class."""
    return _average_precision(*_sorted(id_scores, ood_scores))


def aupr_out(id_scores: ArrayLike, ood_scores: ArrayLike) -> float:
    """Average precision with OOD as the positive class."""
    return _average_precision(*_ood_positive(*_sorted(id_scores, ood_scores)))


def fpr95_in(id_scores: ArrayLike, ood_scores: ArrayLike) -> float:
    """The share of OOD accepted when at least 95% of ID is kept."""
    return _fpr95(*_sorted(id_scores, ood_scores))


def fpr95_out(id_scores: ArrayLike, ood_scores: ArrayLike) -> float:
    """The share of ID rejected when at least 95% of OOD is caught."""
    return _fpr95(*_ood_positive(*_sorted(id_scores, ood_scores)))


def evaluate(id_scores: ArrayLike, ood_scores: ArrayLike) -> dict[str, float]:
    """All five metrics by name."""
    id_positive = _sorted(id_scores, ood_scores)
    ood_positive = _ood_positive(*id_positive)
    return {
        "auroc": _auroc(*id_positive),
        "aupr_in": _average_precision(*id_positive),
        "aupr_out": _average_precision(*ood_positive),
        "fpr95_in": _fpr95(*id_positive),
        "fpr95_out": _fpr95(*ood_positive),
    }


def spare(count: Any) -> Any:
    """How many of `count` samples can be lost with at least 95% kept. Integers only, since 0.95 is not exact."""
    return count // 20


def threshold95(id_scores: ArrayLike) -> float:
    """The highest score that at least 95% of these reach."""
    scores = _ascending(id_scores, "ID")
    return float(scores[spare(len(scores))])


def _ascending(values: ArrayLike, side: str) -> Scores:
    scores = np.asarray(values, np.float64)
    if scores.ndim != 1:
        raise ValueError(f"{side} scores must be one number per sample, but their shape is {scores.shape}.")
    if not len(scores):
        raise ValueError(f"There are no {side} scores.")
    if (missing := np.isnan(scores)).any():
        raise ValueError(f"{side} score {missing.argmax()} is NaN ({missing.sum():,} of {len(scores):,} are).")
    return np.sort(scores)


def _sorted(id_scores: ArrayLike, ood_scores: ArrayLike) -> tuple[Scores, Scores]:
    return _ascending(id_scores, "ID"), _ascending(ood_scores, "OOD")


def _ood_positive(id_scores: Scores, ood_scores: Scores) -> tuple[Scores, Scores]:
    return -ood_scores[::-1], -id_scores[::-1]


def _reaching(scores: Scores, thresholds: ArrayLike) -> Any:
    return len(scores) - np.searchsorted(scores, thresholds)


def _auroc(positives: Scores, negatives: Scores) -> float:
    twice_lost = sum(int(positives.searchsorted(negatives, side).sum()) for side in ("left", "right"))
    twice_pairs = 2 * len(positives) * len(negatives)
    return 100 * (twice_pairs - twice_lost) / twice_pairs


def _average_precision(positives: Scores, negatives: Scores) -> float:
    hits = _reaching(positives, positives)
    return float(100 * np.mean(hits / (hits + _reaching(negatives, positives))))


def _fpr95(positives: Scores, negatives: Scores) -> float:
    return 100 * int(_reaching(negatives, positives[spare(len(positives))])) / len(negatives)
