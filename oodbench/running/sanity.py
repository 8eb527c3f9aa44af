"""Warnings about a model's ID accuracy, which is the first thing that a wrong class order or preprocessing spoils."""

import math

from oodbench.running.bench import Bench

ADVICE = "Check the order of the classes and the preprocessing."


def accuracy_warnings(bench: Bench, name: str, expected: float | None) -> list[str]:
    samples, accuracy = bench.plan.sets["id.test"], bench.accuracy
    classes = samples.classes_present
    if accuracy is None:
        unmatched = f"{name}: no ID accuracy, since classes such as '{classes[0] if classes else ''}' match no output."
        return [f"{unmatched} Name them by the head's column numbers."] if classes and bench.predicts else []
    warnings = []
    if unknown := [label for label in classes if label not in bench.columns]:
        warnings.append(
            f"{name}: {len(unknown):,} classes of id.test, such as '{unknown[0]}', are unknown to the model."
        )
    chance = 100 / len(classes) if len(classes) > 1 else 0
    if accuracy < chance + (100 - chance) / 8:
        warnings.append(f"{name}: ID accuracy is {accuracy:.1f}%, near or below chance ({chance:.1f}%). {ADVICE}")
    elif expected is not None and accuracy < expected - 2 - 3 * math.sqrt(expected * (100 - expected) / len(samples)):
        warnings.append(f"{name}: ID accuracy is {accuracy:.1f}%, far under the expected {expected:g}%. {ADVICE}")
    return warnings
