"""A model's ID accuracy, which is the first thing that a wrong class order or preprocessing spoils."""

import math

from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.scoring import predictions

ADVICE = "Check the order of the classes and the preprocessing."


def id_accuracy(outputs: ModelOutputs) -> tuple[float | None, list[str]]:
    """Percent, on the labelled samples of `id.test`, and any warnings. It is the model's own, whatever the method."""
    samples, name, expected = outputs.plan.sets["id.test"], outputs.spec.name, outputs.spec.expected_accuracy
    if not (outputs.predicts and (classes := samples.classes_present)):
        return None, []
    if not outputs.columns:
        unmatched = f"{name}: no ID accuracy, since classes such as '{classes[0]}' match no output."
        return None, [f"{unmatched} Name them by the head's column numbers."]
    right = predictions(outputs.on("id.test")) == samples.labels_in(outputs.columns)
    accuracy, warnings = 100 * float(right[samples.labels >= 0].mean()), []
    if unknown := [label for label in classes if label not in outputs.columns]:
        warnings += [f"{name}: {len(unknown):,} classes of id.test, such as '{unknown[0]}', are unknown to the model."]
    chance = 100 / len(classes) if len(classes) > 1 else 0
    if accuracy < chance + (100 - chance) / 8:
        warnings.append(f"{name}: ID accuracy is {accuracy:.1f}%, near or below chance ({chance:.1f}%). {ADVICE}")
    elif expected is not None and accuracy < expected - 2 - 3 * math.sqrt(expected * (100 - expected) / len(samples)):
        warnings.append(f"{name}: ID accuracy is {accuracy:.1f}%, far under the expected {expected:g}%. {ADVICE}")
    return accuracy, warnings
