"""Building a library's network for weights from a file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from oodbench import MissingError, load_weights

Built = TypeVar("Built", bound=nn.Module)


class Uninitialised(TorchFunctionMode):
    """Inside, new layers get zeros for random weights, which take longer to draw than real ones take to load.

    The meta device would do as well, but it loses the buffers that a network computes and does not save.
    """

    DRAWS = frozenset({"uniform_", "normal_", "kaiming_uniform_", "erfinv_"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in self.DRAWS:
            return nn.init.zeros_(args[0] if args else kwargs["tensor"])
        return func(*args, **(kwargs or {}))


def require(path: Path, what: str = "The checkpoint", remedy: str = "Put it there, or correct the path.") -> None:
    if not path.is_file():
        raise MissingError(what, path, remedy)


def restore(make: Callable[[int], Built], weights: Mapping[str, Tensor], path: Path) -> Built:
    """`make(classes)` with these weights, which say how many classes there are."""
    usual = 1000
    with Uninitialised():
        network = make(usual)
        sized = (name for name, tensor in network.state_dict().items() if tensor.shape[:1] == (usual,))
        if (classes := next((len(weights[name]) for name in sized if name in weights), usual)) != usual:
            network = make(classes)
    load_weights(network, weights, path)
    return network
