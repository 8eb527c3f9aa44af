"""Building a library's network for weights from a file."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from oodbench import MissingError, Model, Preprocess, Recipe, UserError, load_weights, read_checkpoint
from oodbench_plugins.models.saved_heads import Activation, fit_head, replaced_part, under

USUAL_CLASSES = 1000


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


class Restorable(Model):
    """A library's network, which may take its weights from a checkpoint."""

    checkpoint: Path | None = None
    checkpoint_key: str | None = None  # which network of several in the file, by its key or prefix
    head_activation: Activation | None = None  # what stands between the linear layers of the checkpoint's head
    headless: bool = False  # leave the checkpoint's head out, and give features alone
    preprocess: Preprocess | None = None

    watches_files = True
    averages: ClassVar[tuple[str, ...]] = ("state_dict_ema",)  # the keys that its library loads first

    def refuse_checkpoint_options(self) -> None:
        for name in ("checkpoint_key", "head_activation", "headless"):
            if getattr(self, name):
                raise UserError(f"`{name}` says how to read a checkpoint. Give a `checkpoint`, or leave it out.")

    def restore(
        self,
        path: Path,
        make: Callable[..., nn.Module],
        implied: Callable[[Any, dict[str, Tensor]], Mapping[str, Any]] = lambda network, weights: {},
    ) -> tuple[Any, int]:
        """`make(classes, **options)` with the file's weights, and its number of classes, which is 0 with no head.

        `implied` gives the options that the weights call for, from a network made without any.
        """
        with Uninitialised():
            network = make(USUAL_CLASSES)
            weights = read_checkpoint(path, self.checkpoint_key, network, self.averages)
            options = implied(network, weights)
            heads = _heads(make(USUAL_CLASSES, **options) if options else network)
            parts = [replaced_part(network, head, weights) for head in heads[-1:]]
            left_out = [name for head in (*heads, *parts) for name in under(weights, head) if self.headless]
            weights = {name: tensor for name, tensor in weights.items() if name not in left_out}
            classes = _count_classes(under(weights, parts[0])) if parts else 0
            if options or classes != USUAL_CLASSES:
                network = make(classes, **options)
            own = network.state_dict()
            # A head is rebuilt only on a body that fits, so that a wrong architecture is called one.
            body = own.keys() - {name for head in (*heads, *parts) for name in under(own, head)}
            if all(name in weights for name in body if own[name].is_floating_point()):
                for head in (head for head in heads if f"{head}.weight" in own):
                    if head == heads[-1] or not classes or under(weights, head):
                        fit_head(network, head, weights, self.head_activation)
        load_weights(network, weights, path)
        return network, classes

    def recipe_for(self, own: Recipe, channels: int, size: int | None = None) -> Recipe:
        """The library's preprocessing, for a network that reads so many channels and, maybe, only one size."""
        if channels not in (1, 3):
            raise UserError(
                f"The network reads {channels} channels, and images have 1 or 3. Pass its features instead."
            )
        given = self.preprocess or Preprocess()
        if channels != own.channels:
            own = replace(own, mean=(fmean(own.mean),) * channels, std=(fmean(own.std),) * channels)
            if given.mean is None or given.std is None:
                warnings.warn(
                    f"the network reads {channels} channel(s), which its library has no statistics for. The mean is "
                    f"taken as {own.mean[0]:.3f} and the std as {own.std[0]:.3f}, unless `preprocess` gives them.",
                    stacklevel=2,
                )
        if size and size != own.size and given.size is None:
            own = own.changed(Preprocess(size=size))
        return own.changed(self.preprocess)


def first_convolution(network: nn.Module) -> tuple[str, Any]:
    return next(((name, part) for name, part in network.named_modules() if isinstance(part, nn.Conv2d)), ("", None))


def implied_channels(network: nn.Module, weights: Mapping[str, Tensor]) -> int | None:
    """The channels of the images that the weights read, if the network reads another number."""
    name, layer = first_convolution(network)
    saved = weights.get(f"{name}.weight")
    if saved is None or saved.ndim != 4 or layer.in_channels != 3 or saved.shape[1] == layer.weight.shape[1]:
        return None
    return saved.shape[1]


def _heads(network: nn.Module) -> list[str]:
    """The layers that have an output for each class. Auxiliary ones come first."""
    layers = ((name, part) for name, part in network.named_modules() if isinstance(part, nn.Linear | nn.Conv2d))
    return [name for name, layer in layers if len(layer.weight) == USUAL_CLASSES]


def _count_classes(head: Mapping[str, Tensor]) -> int:
    # Files in the safetensors format sort their names as text, in which 10 comes before 2.
    matrices = sorted((name for name in head if head[name].ndim > 1), key=lambda name: (len(name), name))
    return len(head[matrices[-1]]) if matrices else 0
