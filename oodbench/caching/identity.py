"""What a cache key says of a plugin: its code, its parameters and its weights."""

from __future__ import annotations

import os
import re
import uuid
from pathlib import Path
from typing import Any

import torch
import xxhash

from oodbench.caching.cache import key_of
from oodbench.caching.code import code_hash
from oodbench.caching.files import digest_files, stamp, watch
from oodbench.contract.plugins import Parameters


def identity(value: Any) -> Any:
    """A JSON value that differs whenever the plugin, or parameter, could behave differently."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Parameters():
            return [type(value).__qualname__, code_hash(type(value)), identity(value.params)]
        case Path() if value.is_file():
            return str(digest_files([os.path.abspath(value)])[0])
        case Path():
            watch(value)
            return stamp(value)
        case list() | tuple():
            return [identity(item) for item in value]
        case dict():
            return [[identity(name), identity(item)] for name, item in value.items()]
        case set() | frozenset():
            return sorted(key_of(identity(item)) for item in value)
    return uuid.uuid4().hex


def weights_hash(module: torch.nn.Module) -> str:
    """Covers a module's structure as it prints, and every tensor that it holds."""
    digest = xxhash.xxh3_128(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(module)).encode())
    for part in module.modules():
        loose = [(name, value) for name, value in vars(part).items() if isinstance(value, torch.Tensor)]
        for name, tensor in (*part.named_parameters(recurse=False), *part.named_buffers(recurse=False), *loose):
            digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
            digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
