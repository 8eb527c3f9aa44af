"""Reading what a torch or safetensors file holds, without running any of its code."""

import pickle
import re
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from oodbench.errors import DataError, MissingError

# What training scripts save beside their weights: instances of classes, and plain values. Never a call of a function.
VALUES = re.compile(r".*\.[A-Z]\w*|(numpy|collections|datetime|copyreg)\..*|builtins\.(dict|list|int|float|str|range)")
MAPPINGS = re.compile(r".*([Dd]ict|CfgNode|Munch)")
# torch cannot list the objects in a file of its format before 1.6.
OLD_VALUES = (
    *("argparse.Namespace", "pathlib.PosixPath", "pathlib.WindowsPath", "collections.defaultdict", "builtins.dict"),
    *("numpy.dtype", "numpy.ndarray", "numpy.core.multiarray.scalar", "numpy.core.multiarray._reconstruct"),
    *("numpy._core.multiarray.scalar", "numpy._core.multiarray._reconstruct"),
)


class Unread(list[Any]):
    """Takes the place of an object, whose class is then never imported."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    __hash__ = object.__hash__  # type: ignore[assignment]


class UnreadMapping:
    """torch sets items only in dicts of its own choice."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


def read_tensor_file(path: Path) -> Any:
    if not path.is_file():
        raise MissingError("The checkpoint", path, "Put it there, or correct the path.")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipfile.is_zipfile(path) else OLD_VALUES
        kinds = [(UnreadMapping if MAPPINGS.fullmatch(n) else Unread, n) for n in names if VALUES.fullmatch(n)]
        with torch.serialization.safe_globals([*kinds]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise DataError(
            f"{path} is damaged, or holds Python objects, which are not loaded because they can run code. "
            "Save the weights alone: torch.save(model.state_dict(), path)."
        ) from error
    except Exception as error:  # a damaged file fails in a different way at each byte
        raise DataError(f"{path} cannot be read as a checkpoint ({error}). Copy or download it again.") from error
