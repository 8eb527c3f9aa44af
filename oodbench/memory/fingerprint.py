"""A digest of all that decides what a module computes: its code, its tensors and its plain attributes."""

from __future__ import annotations

import sys
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch
import xxhash

from oodbench.caching.cache import key_of
from oodbench.caching.code import code_hash, is_current, is_installed, version_of


class Opaque(Exception):
    """Something whose behaviour cannot be read from it, such as a closure or a class that a notebook defines."""


def fingerprint(module: torch.nn.Module) -> str | None:
    try:
        return key_of(_described(module, {}))
    except (Opaque, RecursionError):
        return None


def digest_tensor(tensor: torch.Tensor) -> int:
    seed = xxhash.xxh3_64_intdigest(f"{tuple(tensor.shape)}{tensor.dtype}".encode())
    return xxhash.xxh3_64_intdigest(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data, seed)


def _described(value: Any, met: dict[int, int]) -> Any:
    match value:
        case None | bool() | int() | float() | str():
            return value
        case (
            bytes()
            | complex()
            | range()
            | slice()
            | Enum()
            | PurePath()
            | np.generic()
            | torch.dtype()
            | torch.device()
        ):
            return repr(value)
        case torch.Tensor() if value.layout == torch.strided and not value.is_quantized:
            return digest_tensor(value)
        case np.ndarray() if not value.dtype.hasobject:
            return [str(value.dtype), value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())]
        case list() | tuple():
            return [_described(item, met) for item in value]
        case set() | frozenset():
            return sorted(key_of(_described(item, met)) for item in value)
        case dict():
            return [_described(pair, met) for pair in value.items()]
        case partial():
            return _described([value.func, value.args, value.keywords], met)
        case MethodType():
            return _described([value.__func__, value.__self__], met)
        case type() | FunctionType() | BuiltinFunctionType():
            return _code(value, met)
    if id(value) in met:
        return ["again", met[id(value)]]
    if isinstance(value, torch.Tensor | torch.jit.ScriptModule) or not hasattr(value, "__dict__"):
        raise Opaque
    met[id(value)] = len(met)
    return [_code(type(value), met), _described(vars(value), met)]


def _code(defined: Any, met: dict[int, int]) -> Any:
    """An installed library is known by its version, and the user's own code by its source."""
    library = (defined.__module__ or "").partition(".")[0]
    if library in sys.stdlib_module_names or (library not in ("", "__main__") and is_installed(library)):
        held = [cell.cell_contents for cell in getattr(defined, "__closure__", None) or ()]
        return [defined.__module__, defined.__qualname__, version_of(library), _described(held, met)]
    home = sys.modules.get(defined.__module__)
    if home is None or "<" in defined.__qualname__ or not is_current(home):
        raise Opaque
    # A script can set these from its arguments, which its source does not show.
    scope = {name: item for name, item in vars(home).items() if name.isupper()} | dict(vars(defined))
    settings = {name: item for name, item in scope.items() if isinstance(item, bool | int | float | str)}
    bases = [_code(base, met) for base in getattr(defined, "__bases__", ())]
    return [defined.__qualname__, code_hash(home), settings, bases]
