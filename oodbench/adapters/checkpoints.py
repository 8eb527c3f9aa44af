"""Weights from files. A checkpoint loads whole or not at all."""

import pickle
from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from oodbench.errors import DataError, MissingError

WRAPPERS = ("state_dict", "model", "model_state_dict")
PREFIXES = ("module.", "_orig_mod.")  # left by DataParallel and torch.compile


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The tensors of a torch or safetensors file, without the wrappers and prefixes that training leaves."""
    if not path.is_file():
        raise MissingError("The checkpoint", path, "Put it there, or correct the path.")
    try:
        if path.suffix.lower() == ".safetensors":
            content: Any = safetensors.torch.load_file(path)
        else:
            with torch.serialization.safe_globals([Namespace]):  # training scripts save their options too
                content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise DataError(
            f"{path} is damaged, or holds Python objects, which are not loaded because they can run code. "
            "Save the weights alone: torch.save(model.state_dict(), path)."
        ) from error
    except Exception as error:  # a damaged file fails in a different way at each byte
        raise DataError(f"{path} cannot be read as a checkpoint ({error}). Copy or download it again.") from error
    while isinstance(content, Mapping) and (inner := [n for n in WRAPPERS if isinstance(content.get(n), Mapping)]):
        content = content[inner[0]]
    if not (isinstance(content, Mapping) and content and all(isinstance(item, Tensor) for item in content.values())):
        raise DataError(f"{path} holds no state dict, bare or under {_some(WRAPPERS)}. Save model.state_dict().")
    weights = dict(content)
    while shared := [prefix for prefix in PREFIXES if all(name.startswith(prefix) for name in weights)]:
        weights = {name.removeprefix(shared[0]): tensor for name, tensor in weights.items()}
    return weights


def load_weights(network: nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    own = network.state_dict()
    # Old checkpoints lack BatchNorm's counters, which no output depends on.
    weights = {name: tensor for name, tensor in own.items() if name.endswith("num_batches_tracked")} | dict(weights)
    shared = [name for name in own if name in weights]
    refuse_mismatch(
        path,
        missing=[name for name in own if name not in weights],
        unexpected=[name for name in weights if name not in own],
        misshapen=[name for name in shared if own[name].shape != weights[name].shape],
    )
    network.load_state_dict(weights)


def refuse_mismatch(source: Path | str, **faults: Collection[str]) -> None:
    if found := [f"{len(names)} {kind} ({_some(list(names))})" for kind, names in faults.items() if names]:
        raise DataError(
            f"The weights in {source} do not fit the network: {'; '.join(found)}. "
            "Name the architecture that they were trained with."
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names[:3]) + (", ..." if len(names) > 3 else "")
