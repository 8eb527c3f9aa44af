"""Matching class names to the columns of a head."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from oodbench.contract.plugins import Model
from oodbench.data.samples import Samples, class_order
from oodbench.errors import DataError

BY_NAME = "by the model's names"
# How libraries and people put class names in order.
ORDERS: dict[str, Callable[[str], Any]] = {
    "as text": lambda name: name,
    "as text, whatever the case": str.casefold,
    "with numbers by value": lambda name: [
        int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)
    ],
}


def id_classes(sets: Sequence[Samples]) -> tuple[str, ...]:
    """The classes that occur in any of these sets, in the first one's order if it knows them all."""
    present = {name for samples in sets for name in samples.classes_present}
    if sets and present <= set(sets[0].classes):
        return tuple(name for name in sets[0].classes if name in present)
    return class_order(present)


def given_classes(model: Model) -> tuple[str, ...] | None:
    """What a model's `classes` says. A file has a name on each line, or JSON: a list, or names with their columns."""
    if not isinstance(path := model.classes, Path):
        return tuple(map(str, path)) if isinstance(path, list | tuple) else None
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix.lower() != ".json":
            return tuple(line.strip() for line in text.splitlines() if line.strip())
        names = json.loads(text)
        if isinstance(names, dict):
            by_name = all(isinstance(value, int) for value in names.values())
            columns = {int(column): name for column, name in (pair[:: -1 if by_name else 1] for pair in names.items())}
            names = [columns[column] for column in range(len(columns))]
        return tuple(str(name[0] if isinstance(name, list) else name) for name in names)
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(
            f"{path} is no list of classes ({error}). Save it as UTF-8, with a name on each line."
        ) from error


def column_orders(known: Sequence[str] | None, width: int, sets: Sequence[Samples]) -> dict[str, dict[str, int]]:
    """The different ways in which the ID classes may lie in a head's columns, each under a description."""
    present = id_classes(sets)
    if known is not None and set(known) & set(present):
        return {BY_NAME: {name: column for column, name in reversed(list(enumerate(known)))}}
    orders = {}
    if all(name.isdecimal() and int(name) < width for name in present):
        orders["by their numbers"] = {name: int(name) for name in present}
    numbered = all(samples.numbered for samples in sets if samples.classes_present)
    every = class_order(name for samples in sets for name in samples.classes)
    lists = [names for names in (*(samples.classes for samples in sets), every, present) if len(names) == width]
    for names in [names for names in lists if set(present) <= set(names) and not (numbered and orders)][:1]:
        own = {"in the data set's order": names} if numbered or names != class_order(names) else {}
        usual = {words: tuple(sorted(names, key=key)) for words, key in ORDERS.items()}
        for words, order in (own or usual).items():
            columns = {name: column for column, name in enumerate(order)}
            if all(any(other[name] != columns[name] for name in present) for other in orders.values()):
                orders[words] = columns
    return orders
