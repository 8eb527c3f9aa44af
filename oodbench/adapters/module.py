"""Any torch module, from a file or in memory, as a Model."""

import copy
import inspect
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from oodbench.adapters.checkpoints import load_weights, read_checkpoint
from oodbench.adapters.classifier import Classifier, Encoder, NetworkStage
from oodbench.adapters.data import Item, as_array
from oodbench.adapters.images import Preprocess, Recipe
from oodbench.contract.batch import Batch
from oodbench.contract.network import Head, Stage, Task
from oodbench.contract.plugins import Architecture, Model
from oodbench.errors import UserError

UNKNOWN_STD = (
    "the images are normalised in a way that cannot be read from them, so methods that take a step on the pixels "
    "take it in the inputs' own units, which is not the published size. Give `input_std`."
)


class ModuleModel(Model):
    """Your own torch network, from a --plugin file, with its checkpoint."""

    name: Architecture  # its class, or a function that returns it
    args: dict[str, Any] | None = None
    checkpoint: Path | None = None
    checkpoint_key: str | None = None  # which of several networks in the file
    preprocess: Preprocess | None = None  # for images; by default their own size, on a scale of 0 to 1
    head: str | None = None  # the name of its last layer
    output: str | int | None = None  # `features` if it is no classifier, or the place of the logits in what it returns
    layers: list[str] | None = None
    input_std: float | list[float] | None = None  # for torch data: what its transform divides pixels by

    watches_files = True

    def build(self, task: Task) -> Sequence[Stage]:
        network, classifies = self._network(), self.output != "features"
        output = None if self.output in ("features", "logits") else self.output
        options: dict[str, Any] = {
            "head": self.head,
            "output": output,
            "classes": len(task.classes),
            "layers": self.layers,
        }
        if isinstance(task.example, Image.Image):
            return [(Classifier if classifies else Encoder)(network, self._recipe(network, task.example), **options)]
        if self.preprocess:
            raise UserError("`preprocess` is for image files and arrays, and the data holds none. Leave it out.")
        if isinstance(task.example, Item):
            stage: NetworkStage = ItemStage(task.example, self.input_std)
            example = stage.collate([task.example])
        elif "features" in task.shapes:
            stage, example = NetworkStage(), {"features": torch.ones(1, *task.shapes["features"])}
        else:
            raise UserError("A module reads images, features or tensors. For text, use a model with a tokenizer.")
        stage.wrap(network, example, classifies, **options)
        return [stage]

    def _network(self) -> nn.Module:
        make, args = self.name.make, self.args or {}
        if isinstance(make, nn.Module):
            network = _own_copy(bare(make))
        else:
            try:
                inspect.signature(make).bind(**args)
            except TypeError as error:
                raise UserError(
                    f"args: {self.name.name}{inspect.signature(make)} cannot be called: {error}."
                ) from error
            before = torch.get_rng_state()
            if not isinstance(network := make(**args), nn.Module):
                raise UserError(f"{self.name.name} returns a {type(network).__name__}, and not a torch module.")
            if self.checkpoint is None and isinstance(make, type) and not torch.equal(before, torch.get_rng_state()):
                warnings.warn(
                    "there is no `checkpoint`, so any weights that the class does not load are random.", stacklevel=1
                )
        if self.checkpoint:
            load_weights(
                network := bare(network), read_checkpoint(self.checkpoint, self.checkpoint_key), self.checkpoint
            )
        return network.cpu().float().eval()

    def _recipe(self, network: nn.Module, example: Image.Image) -> Recipe:
        given = self.preprocess or Preprocess()
        if given.size is None and example.width != example.height:
            raise UserError("The images are not square. Give the size that the network reads: preprocess: {size: N}.")
        size = given.size or example.width
        if self.preprocess is None:
            warnings.warn(f"there is no `preprocess`, so images are read at {size} pixels, from 0 to 1.", stacklevel=1)
        channels = _channels(network, size) or len(example.getbands())
        return Recipe(size=size, resize=size, mean=(0.0,) * channels, std=(1.0,) * channels).changed(given)


def _channels(network: nn.Module, size: int) -> int | None:
    """As the network's first layer reads them."""
    convolutions = [part.in_channels for part in network.modules() if isinstance(part, nn.Conv2d)]
    flat = [part.in_features / size**2 for part in network.modules() if isinstance(part, nn.Linear)]
    return next((int(count) for count in (*convolutions, *flat) if count in (1, 3)), None)


class ItemStage(NetworkStage):
    """Reads the items of torch data, which are the network's inputs as they are."""

    def __init__(self, example: Item, input_std: float | Sequence[float] | None) -> None:
        super().__init__()
        self.calling = example.items.calling
        std = example.items.input_std if input_std is None else input_std
        inputs = example.inputs["inputs"]
        self.input_std = torch.tensor(1.0 if std is None else std).view(-1, *[1] * (inputs.ndim - 1))
        if std is None and inputs.ndim == 3 and (inputs.min() < 0 or inputs.max() > 1):
            warnings.warn(UNKNOWN_STD, stacklevel=1)

    def prepare(self, sample: Item, rng: np.random.Generator | None) -> Item:
        return sample

    def collate(self, prepared: list[Item]) -> Mapping[str, Tensor]:
        return Item.collate(prepared)

    def normalize(self, prepared: Tensor) -> Tensor:
        return prepared

    def call(self, batch: Batch) -> Any:
        return self.calling.call(self.network, {name: batch[name] for name in self.input_names})


class WithHead(Model):
    """A linear head in memory, on the data's features or on those of a base."""

    def __init__(self, head: Any, below: Model | None = None) -> None:
        super().__init__()
        parts = (head.weight, head.bias) if hasattr(head, "weight") else head
        if parts is not None and not (isinstance(parts, tuple) and len(parts) == 2):
            raise UserError("head: give an nn.Linear or (weight, bias), or the name of the model's last layer.")
        self.parts = [None if part is None else torch.tensor(as_array(part)).float() for part in parts or ()]
        self.below = below

    def build(self, task: Task) -> Sequence[Stage]:
        stages = [] if self.below is None else list(self.below.build(task))  # type: ignore[arg-type]
        if not self.parts:
            return stages
        (weight, bias), shapes = self.parts, stages[0].shapes if stages else task.shapes
        assert weight is not None
        bias = torch.zeros(len(weight)) if bias is None else bias
        if weight.shape[1:] != shapes.get("features") or bias.shape != weight.shape[:1]:
            raise UserError(
                f"head: its weight is {tuple(weight.shape)} and its bias {tuple(bias.shape)}, but a row of features is "
                f"{shapes.get('features', 'missing')}. The weight must be classes×width."
            )
        return [*stages, HeadStage(weight, bias, keeps_logits="logits" in shapes)]


class HeadStage(Stage):
    """Logits that came with the features are kept, and the run then checks the head against them."""

    def __init__(self, weight: Tensor, bias: Tensor, keeps_logits: bool) -> None:
        super().__init__()
        self.weight, self.bias, self.keeps_logits = nn.Parameter(weight), nn.Parameter(bias), keeps_logits
        self.shapes = {"logits": (len(weight),)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if self.keeps_logits:
            return {"logits": batch.logits}
        return {"logits": nn.functional.linear(batch.features, self.weight, self.bias)}

    def head(self) -> Head:
        return Head(self.weight.detach(), self.bias.detach())


def bare(module: nn.Module) -> nn.Module:
    """Without the wrappers of several GPUs and of compilation."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return bare(module.module)
    return bare(module.get_submodule("_orig_mod")) if "_orig_mod" in dict(module.named_children()) else module


def _own_copy(module: nn.Module) -> nn.Module:
    if isinstance(module, torch.jit.ScriptModule):
        raise UserError("A TorchScript module hides its layers. Pass the original, or its features as arrays.")
    # Tensors that a training step left on the module belong to a graph, and refuse to be copied.
    left = (value for part in module.modules() for value in vars(part).values() if isinstance(value, Tensor))
    try:
        return copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in left})
    except (RuntimeError, TypeError) as error:
        raise UserError(f"The model cannot be copied ({error}). Pass its features and logits as arrays.") from error
