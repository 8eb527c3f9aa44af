"""Matching class names to the columns of a head."""

from collections.abc import Sequence

from oodbench.data.samples import Samples, class_order


def id_classes(sets: Sequence[Samples]) -> tuple[str, ...]:
    """The classes that occur in any of these sets, in the first one's order if it knows them all."""
    present = {name for samples in sets for name in samples.classes_present}
    if sets and present <= set(sets[0].classes):
        return tuple(name for name in sets[0].classes if name in present)
    return class_order(present)


def head_columns(known: Sequence[str] | None, width: int, sets: Sequence[Samples]) -> dict[str, int]:
    """Each ID class's column: by the head's own names, else by number, else by position if the counts agree."""
    present = id_classes(sets)
    if known is not None and set(known) & set(present):
        return {name: column for column, name in enumerate(known)}
    if all(name.isdecimal() and int(name) < width for name in present):
        return {name: int(name) for name in present}
    every = class_order(name for samples in sets for name in samples.classes)
    for names in (*(samples.classes for samples in sets), every, present):
        if len(names) == width and set(present) <= set(names):
            return {name: column for column, name in enumerate(names)}
    return {}
