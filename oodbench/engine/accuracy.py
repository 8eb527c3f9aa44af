"""A model's class order, and its ID accuracy, which is the first thing that a wrong order or preprocessing spoils."""

import math

import numpy as np
from numpy.typing import NDArray

from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.scoring import predictions
from oodbench.errors import UserError

ADVICE = "Check the order of the classes and the preprocessing."
EVIDENCE = 512  # samples that decide between orders


def choose_order(outputs: ModelOutputs) -> None:
    """Where the usual orders of the classes disagree, take the one that the labelled ID data plainly bears out."""
    if len(outputs.orders) < 2 or not outputs.predicts:
        return
    sets, name = outputs.plan.sets, outputs.spec.name
    key = next(key for key in ("id.val", "id.train", "id.test") if key in sets and sets[key].classes_present)
    labels = np.array([sets[key].labels_in(columns) for columns in outputs.orders.values()])
    disputed = np.flatnonzero((labels != labels[0]).any(0))
    rows = np.sort(np.random.default_rng(0).permutation(disputed)[:EVIDENCE])
    right = labels[:, rows] == predictions(outputs.on(key).take(rows)) if len(rows) else labels[:, rows] > 0
    best = int(right.sum(1).argmax())
    leads = (
        (right[best] & ~other).sum() >= 3 + 3 * (other & ~right[best]).sum() for other in np.delete(right, best, 0)
    )
    counts = ", ".join(f"{count} {words}" for words, count in zip(outputs.orders, right.sum(1), strict=True))
    found = f"of {len(rows)} samples of {key} on which the usual orders of the classes disagree, it gets right {counts}"
    if not all(leads) or len(set(labels[best, rows][right[best]])) < 2:
        raise UserError(f"models.{name}: {found}. That settles nothing: give `classes`, in the order of its logits.")
    words = list(outputs.orders)[best]
    outputs.columns = outputs.orders[words]
    outputs.plan.warn(f"{name}: the classes are taken in order {words}, since {found}. `classes` sets the order.")


def id_accuracy(outputs: ModelOutputs, predicted: NDArray[np.int32] | None) -> tuple[float | None, list[str]]:
    """Percent, on the labelled samples of `id.test`, and any warnings. It is the model's own, whatever the method."""
    samples, name, expected = outputs.plan.sets["id.test"], outputs.spec.name, outputs.spec.expected_accuracy
    if predicted is None or not (classes := samples.classes_present):
        return None, []
    if not outputs.columns:
        unmatched = f"{name}: no ID accuracy, since classes such as '{classes[0]}' match no output."
        return None, [f"{unmatched} Give the model `classes`, in the order of its logits."]
    right = predicted == samples.labels_in(outputs.columns)
    accuracy, warnings = 100 * float(right[samples.labels >= 0].mean()), []
    if unknown := [label for label in classes if label not in outputs.columns]:
        warnings += [f"{name}: {len(unknown):,} classes of id.test, such as '{unknown[0]}', are unknown to the model."]
    chance = 100 / len(classes) if len(classes) > 1 else 0
    if accuracy < chance + (100 - chance) / 8:
        warnings.append(f"{name}: ID accuracy is {accuracy:.1f}%, near or below chance ({chance:.1f}%). {ADVICE}")
    elif expected is not None and accuracy < expected - 2 - 3 * math.sqrt(expected * (100 - expected) / len(samples)):
        warnings.append(f"{name}: ID accuracy is {accuracy:.1f}%, far under the expected {expected:g}%. {ADVICE}")
    return accuracy, warnings
