"""`--set key=value`."""

import copy
from difflib import get_close_matches
from typing import Any

from oodbench.errors import SpecError, suggest
from oodbench.spec.document import Document, Place


def override(document: Document, assignment: str) -> None:
    """Set the value at a dotted path. `*` stands for every entry that has the rest of the path."""
    path, equals, text = assignment.partition("=")
    if not equals or not path.strip():
        raise SpecError(f"--set {assignment}: write it as key=value, such as seeds=[0,1] or id.train.cap=1000.")
    given = Document.parse(text, f"--set {assignment}")
    try:
        places = _assign(document.data, path.strip(), given.data, (), create=True)
    except LookupError as error:
        raise SpecError(f"--set {assignment}: {error.args[0]}") from None
    if not places:
        raise SpecError(f"--set {assignment}: nothing in the spec matches '{path}'.")
    for place in places:
        document.overridden[place] = assignment
        document.texts = {at: typed for at, typed in document.texts.items() if at[: len(place)] != place}
        document.texts |= {(*place, *at): typed for at, typed in given.texts.items()}


def _assign(node: Any, path: str, value: Any, place: Place, create: bool) -> list[Place]:
    if isinstance(node, list):
        return _assign_in_list(node, path, value, place, create)
    if not isinstance(node, dict):
        if create:
            raise LookupError(f"'{place[-1] if place else 'the spec'}' has no parts to set.")
        return []
    # A name may hold dots itself, so the longest one that is there wins.
    name = max((name for name in node if f"{path}.".startswith(f"{name}.")), key=len, default=path.partition(".")[0])
    rest, places = path[len(name) + 1 :], []
    for key in list(node) if name == "*" else [name] if create or name in node else []:
        if not rest:
            node[key] = copy.deepcopy(value)
            places.append((*place, key))
            continue
        if create and name != "*" and node.get(key) is None:
            if key not in node and ("." in rest or get_close_matches(key, node, cutoff=0.7)):
                raise LookupError(f"there is no '{key}'. {suggest(key, node)}")
            node[key] = {}
        places += _assign(node[key], rest, value, (*place, key), create and name != "*")
    return places


def _assign_in_list(node: list[Any], path: str, value: Any, place: Place, create: bool) -> list[Place]:
    """An item is addressed by its position, or by its name as in `postprocessors.NAME.PARAMETER`."""
    head, _, rest = path.partition(".")
    for index, item in enumerate(node):
        if head == str(index) and not rest:
            node[index] = copy.deepcopy(value)
            return [(*place, index)]
        if head == str(index):
            return _assign(item, rest, value, (*place, index), create)
        if item == head and create:
            item = node[index] = {head: {}}
        if isinstance(item, dict) and head in item:
            return _assign(item, path, value, (*place, index), create)
    if create:
        raise LookupError(f"the list '{place[-1] if place else 'spec'}' has no item '{head}'.")
    return []
