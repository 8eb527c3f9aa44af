"""The one function that makes cache keys. It describes live objects: their state, their code, and all that it reads."""

import builtins
import copyreg
import importlib
import importlib.util
import inspect
import sys
import threading
import uuid
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, partialmethod
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
import xxhash

from oodbench.cache.bytecode import program_of
from oodbench.cache.libraries import library_of
from oodbench.cache.serialization import bytes_of
from oodbench.cache.store import TemporaryKey

SCALARS = type(None), bool, int, float, complex, str, bytes
# These compute nothing, and their state changes all the time. Variables and files are recorded as they are read.
BOOKKEEPING = "oodbench.cache.", "oodbench.errors", "oodbench.progress"
STATELESS = type(threading.Lock()), type(threading.RLock())
# What code reaches through these does not show in its bytecode.
DYNAMIC = globals, eval, exec, __import__, importlib.import_module, sys.modules


class _Opaque(Exception):
    pass


def key_of(*values: Any, without: Collection[str] = ()) -> str:
    """Differs whenever the values could behave differently. If that cannot be seen, the key is a temporary one.

    `without` names members of classes that do not matter here. An object may give its state through `__keyed__()`.
    """
    digest, met, pending = xxhash.xxh3_128(sys.version[:4].encode()), dict[int, tuple[int, Any]](), list[Any]([values])
    try:
        while pending:
            value = _unwrapped(pending.pop())
            if type(value) in SCALARS:
                digest.update(f"{value!r},".encode())
            elif id(value) in met:
                digest.update(f"@{met[id(value)][0]},".encode())
            else:
                if type(value) is not tuple:  # whether equal tuples are one object is the compiler's choice
                    met[id(value)] = len(met), value
                parts = list(_class(value, without) if isinstance(value, type) else _parts(value))
                digest.update(f"{type(value).__name__}/{len(parts)}(".encode())
                pending += reversed(parts)
    except _Opaque:
        return TemporaryKey(uuid.uuid4().hex)
    return digest.hexdigest()


def _parts(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind in (tuple, list):
        return value  # type: ignore[no-any-return]
    if kind in (set, frozenset):
        return sorted(value, key=repr)
    if kind is TemporaryKey or any(value is each for each in DYNAMIC):
        raise _Opaque
    if kind in (dict, MappingProxyType):
        return value.items()  # type: ignore[no-any-return]
    match value:
        case torch.Tensor() if value.layout == torch.strided and not (value.is_quantized or value.is_meta):
            return str(value.dtype), tuple(value.shape), xxhash.xxh3_128_digest(bytes_of(value))
        case np.ndarray() if not value.dtype.hasobject:
            return str(value.dtype), value.shape, xxhash.xxh3_128_digest(value.tobytes())
        case torch.jit.ScriptModule():
            raise _Opaque
        case torch.nn.Module():
            # Hooks are numbered by a counter of the whole process.
            return kind, {
                n: list(v.values()) if "_hooks" in n and isinstance(v, dict) else v for n, v in vars(value).items()
            }
        case ModuleType():
            return _module(value)
        case FunctionType():
            return _function(value)
        case MethodType():
            return value.__func__, value.__self__
        case BuiltinFunctionType():
            if value.__module__ and not library_of(value.__module__):  # the user's own compiled code
                raise _Opaque
            return value.__qualname__, value.__self__
        case property():
            return (value.fget,)
        case cached_property() | partialmethod():
            return (vars(value),) if kind is partialmethod else (value.func,)
    if "__wrapped__" in getattr(value, "__dict__", ()) or kind in (staticmethod, classmethod):
        return kind, value.__wrapped__
    if kind in STATELESS or value is sys.stdout or value is sys.stderr or kind.__name__ == "_Environment":
        return ()
    return (kind, value.__keyed__()) if hasattr(kind, "__keyed__") else _pickled(value)


def _pickled(value: Any) -> list[Any]:
    """What pickle would store of an object."""
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise _Opaque from error
    parts = [reduced] if isinstance(reduced, str) else reduced
    return [type(value), *(list(part) if isinstance(part, Iterator) else part for part in parts)]


def _module(module: ModuleType) -> Iterable[Any]:
    if (library := library_of(module.__name__)) or module.__name__.startswith(BOOKKEEPING):
        return module.__name__, library
    return [(name, value) for name, value in vars(module).items() if not name.startswith("__")]


def _class(kind: type, without: Collection[str]) -> Iterator[Any]:
    yield kind.__qualname__
    if kind.__module__.startswith(BOOKKEEPING):
        return
    yield from ((library := library_of(kind.__module__)), *kind.__bases__)
    for name, member in list(vars(kind).items()):
        if library:
            # Libraries patch each other as they are imported, so only the user's own patches count.
            home = _home(member := _unwrapped(member))
            if home and not library_of(home):
                yield name, member
            elif not name.startswith("_") and (home == kind.__module__ or type(member) in SCALARS):
                yield name, _compiled(member) if home else member
        elif name not in ("_abc_impl", "__annotate_func__", *without):
            is_code = isinstance(member, FunctionType | staticmethod | classmethod)
            yield from [(name, member)] if is_code or not name.startswith("__") else []


def _home(value: Any) -> str:
    return str(value.__globals__.get("__name__", "?")) if isinstance(value, FunctionType) else ""


def _unwrapped(value: Any) -> Any:
    """Without the wrappers that a library puts around its own functions as more of it is imported."""
    inner = inspect.unwrap(value) if isinstance(value, FunctionType) else value
    return inner if inner is not value and library_of(_home(value)) and library_of(_home(inner)) else value


def _compiled(function: FunctionType) -> tuple[Any, ...]:
    """A library's function, by its own bytecode alone."""
    code = function.__code__
    return code.co_code, code.co_names, [each for each in code.co_consts if type(each) in (int, float, bool)]


def _function(function: FunctionType) -> Iterator[Any]:
    if _home(function).startswith(BOOKKEEPING):
        yield function.__qualname__
        return
    if library := library_of(_home(function)):
        yield from (library, function.__qualname__, _compiled(function))
    else:
        program = program_of(function.__code__)
        yield from (program.text, function.__defaults__, function.__kwdefaults__, vars(function))
        yield from (_global(function.__globals__, *names) for names in program.globals)
        yield from (_imported(function.__globals__, *statement) for statement in program.imports)
    for cell in function.__closure__ or ():
        yield None if repr(cell).endswith(": empty>") else cell.cell_contents


def _global(scope: dict[str, Any], name: str, *attributes: str) -> Any:
    """The value that a dotted name has now, followed for as long as it leads through modules."""
    value = scope.get(name, getattr(builtins, name, None))
    for attribute in attributes:
        if not isinstance(value, ModuleType):
            break
        library, value = library_of(value.__name__), getattr(value, attribute, None)
        readable = isinstance(value, (*SCALARS, list, type, FunctionType, ModuleType)) or any(
            value is d for d in DYNAMIC
        )
        if library and not readable:
            return library
    return value


def _imported(scope: dict[str, Any], name: str, dots: int, members: tuple[str, ...]) -> Any:
    """The user's own modules are imported now, so that what is keyed is what will run."""
    if not dots and (library := library_of(name)):
        return library
    try:
        module = __import__(name, scope, None, members, dots)
    except ImportError:
        return None
    return [getattr(module, member, None) for member in members] or module
