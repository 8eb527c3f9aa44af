"""Nested tensors and JSON values as bytes, without pickle."""

import json
from collections.abc import Callable
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

# Turn any other object into a name and storable content, and back.
Encoder = Callable[[Any], tuple[str, Any]]
Decoder = Callable[[str, Any], Any]


def _refuse(value: Any, *_: Any) -> Any:
    raise TypeError(f"{type(value).__name__} is neither a tensor nor a JSON value")


def bytes_of(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data


def dumps(value: Any, encode: Encoder = _refuse) -> bytes:
    tensors: dict[str, Tensor] = {}

    def flatten(item: Any) -> Any:
        if item is None or isinstance(item, bool | int | float | str):
            return item
        if isinstance(item, Tensor):
            tensors[name := str(len(tensors))] = item.detach().cpu().clone(memory_format=torch.contiguous_format)
            # Fused optimisers take their state to lie in memory as the weights do, and rounding follows the layout.
            return {"tensor": name, "strides": torch.empty_like(item, device="meta").stride()}
        if isinstance(item, list):
            return [flatten(member) for member in item]
        if type(item) is tuple:
            return {"tuple": flatten(list(item))}
        if isinstance(item, dict):
            return {"dict": [[flatten(name), flatten(member)] for name, member in item.items()]}
        kind, content = encode(item)
        return {"object": kind, "content": flatten(content)}

    tree = json.dumps(flatten(value)).encode()
    return safetensors.torch.save({**tensors, "tree": torch.frombuffer(bytearray(tree), dtype=torch.uint8)})


def loads(content: bytes, device: torch.device | str = "cpu", decode: Decoder = _refuse) -> Any:
    tensors = safetensors.torch.load(content)

    def rebuild(item: Any) -> Any:
        match item:
            case list():
                return [rebuild(member) for member in item]
            case {"tensor": name}:
                stored = tensors[name]
                strides = item.get("strides", stored.stride())
                return torch.empty_strided(stored.shape, strides, dtype=stored.dtype, device=device).copy_(stored)
            case {"tuple": members}:
                return tuple(rebuild(members))
            case {"dict": pairs}:
                return {rebuild(name): rebuild(member) for name, member in pairs}
            case {"object": kind, "content": inner}:
                return decode(kind, rebuild(inner))
        return item

    return rebuild(json.loads(tensors["tree"].numpy().tobytes()))
