"""What a function does, read from the bytecode that was loaded. Comments, docstrings and messages are left out."""

import dis
from bisect import bisect_left
from collections.abc import Iterator
from dis import Instruction
from functools import cache
from itertools import takewhile
from types import CodeType
from typing import Any, NamedTuple

REPORTERS = {"print", "say", "warn", "debug", "info", "warning", "error"}
_TEXT = ("FORMAT_", "CONVERT_VALUE", "BUILD_STRING")
_ATTRIBUTE = "LOAD_ATTR", "LOAD_METHOD"
_GLOBAL = "LOAD_GLOBAL", "LOAD_NAME"


class Program(NamedTuple):
    text: str
    globals: list[tuple[str, ...]]  # each with the attributes that are read from it, as in ("np", "linalg", "norm")
    imports: list[tuple[str, int, tuple[str, ...]]]  # the module, the dots before it, and the names taken from it


@cache
def program_of(code: CodeType) -> Program:
    bytecode = dis.Bytecode(code)
    every = [step for step in bytecode if step.opname not in ("NOP", "EXTENDED_ARG")]
    messages = set(_messages(every))
    messages.update(_unread_texts(every, messages))
    steps = [step for index, step in enumerate(every) if index not in messages]
    offsets, nested = [step.offset for step in steps], []
    names: list[tuple[str, ...]] = []
    imports: list[tuple[str, int, tuple[str, ...]]] = []
    lines: list[Any] = [code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames]
    for index, step in enumerate(steps):
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if isinstance(value, CodeType):
            nested.append(program_of(value))
            value = nested[-1].text
        elif step.opcode in dis.hasjrel:
            value = bisect_left(offsets, value)
        elif step.opname in _GLOBAL:
            attributes = takewhile(lambda later: later.opname in _ATTRIBUTE, steps[index + 1 :])
            names.append((value, *(attribute.argval for attribute in attributes)))
        elif step.opname == "IMPORT_NAME":
            imports.append((value, steps[index - 2].argval, steps[index - 1].argval or ()))
        lines.append((step.opname, sorted(map(repr, value)) if isinstance(value, frozenset) else value))
    lines += [[bisect_left(offsets, place) for place in entry[:3]] for entry in bytecode.exception_entries]  # type: ignore[attr-defined]
    names += [name for inner in nested for name in inner.globals]
    return Program(repr(lines), list(dict.fromkeys(names)), imports + [i for inner in nested for i in inner.imports])


def _messages(steps: list[Instruction]) -> Iterator[int]:
    """The positions of the arguments of an exception, and of the text in a call such as `print`."""
    for index, step in enumerate(steps):
        if step.opname == "LOAD_ASSERTION_ERROR":
            yield from takewhile(lambda later: steps[later].opname != "RAISE_VARARGS", range(index + 1, len(steps)))
        elif step.opname == "RAISE_VARARGS" and (inside := _inside(steps, index)):
            if all(steps[position].opname != "LOAD_ASSERTION_ERROR" for position in inside):
                yield from inside[str(steps[inside[0]].argval)[:1].isupper() :]  # its class decides what catches it
        elif step.opname in ("CALL", "CALL_KW") and steps[index + 1].opname == "POP_TOP":
            inside = _inside(steps, index)
            callee = [
                steps[i]
                for i in inside
                if steps[i].opname in _ATTRIBUTE + _GLOBAL and _ends(steps[i])[0] == _ends(step)[0]
            ]
            if callee and callee[-1].argval in REPORTERS:
                yield from (position for position in inside if _is_text(steps[position]))


def _unread_texts(steps: list[Instruction], messages: set[int]) -> list[int]:
    """The text of variables that only an exception reads, as in `reason = "..."` before `raise Error(reason)`."""
    read = [step.argval for i, step in enumerate(steps) if i not in messages and "LOAD_FAST" in step.opname]
    names = {name for value in read for name in (value if isinstance(value, tuple) else [value])}
    stores = (i for i, step in enumerate(steps) if step.opname == "STORE_FAST" and step.argval not in names)
    return [
        position
        for store in stores
        for position in takewhile(
            lambda i: _is_text(steps[i]) or "LOAD_FAST" in steps[i].opname, range(store - 1, 0, -1)
        )
    ]


def _is_text(step: Instruction) -> bool:
    return step.opname.startswith(_TEXT) or (step.opname == "LOAD_CONST" and isinstance(step.argval, str))


def _ends(step: Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    first, last, left, right = (place or 0 for place in step.positions or (0, 0, 0, 0))
    return (first, left), (last, right)


def _inside(steps: list[Instruction], index: int) -> list[int]:
    """The positions of the instructions before this one that come from within its piece of source."""
    start, end = _ends(steps[index])
    within = takewhile(lambda i: start <= _ends(steps[i])[0] < _ends(steps[i])[1] <= end, range(index - 1, -1, -1))
    return list(within)[::-1]
