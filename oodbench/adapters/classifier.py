"""The stages around a network that was written with no thought of oodbench."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from oodbench.adapters.fusion import fused
from oodbench.adapters.heads import HeadLocation, Trace
from oodbench.adapters.images import ImageStage, Recipe
from oodbench.contract.batch import Batch
from oodbench.contract.network import Head, Stage
from oodbench.errors import UserError, suggest


class Tokens(nn.Identity):
    """Shows a block's N×H×W×C output to probes as N×tokens×C."""

    def around(self, _block: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
        return self(output.flatten(1, 2)).reshape_as(output)  # type: ignore[no-any-return]


class NetworkStage(Stage):
    """A classifier's `features` are what its head reads. Any other network's are what it returns."""

    def wrap(
        self,
        network: nn.Module,
        example: Mapping[str, Tensor],
        classifies: bool = True,
        *,
        head: str | None = None,
        output: str | int | None = None,
        classes: int = 0,
        layers: Sequence[str] | None = None,
        channels_last: bool = False,
    ) -> None:
        """Look the network over on a batch of one sample: its normalised `inputs`, and any further ones by name.

        `head` names the last layer and `output` the place of the logits in what is returned. Without them, the number
        of ID `classes` tells several heads apart. `layers` names the blocks, whose maps may have `channels_last`.
        """
        self.network, self.input_names = network.eval(), list(example)
        self.input_shape = tuple(next(iter(example.values())).shape[1:])
        batch = Batch({name: torch.cat([values, values]) for name, values in example.items()})
        try:
            trace = Trace(network, partial(self.call, batch))
        except Exception as error:
            raise UserError(
                f"{type(network).__name__} fails on a batch of "
                + " and ".join(f"{batch[name].dtype} of the shape {tuple(batch[name].shape)}" for name in example)
                + f": {error}. The data, or `preprocess`, must give what the network reads."
            ) from error
        self.location: HeadLocation | None = trace.head(head, output, classes) if classifies else None
        if classifies and not self.location:
            raise UserError(
                "No layer of the network gives logits that it returns. Name its last one with head='NAME', "
                "or pass output='features' if it is no classifier."
            )
        if not classifies and list(trace.returned) != [None]:
            raise UserError("A network that gives features must return one tensor. Wrap it in a module that does.")
        with torch.no_grad():
            self.shapes = {name: tuple(values.shape[1:]) for name, values in self(batch).items()}
        self.blocks, self.tokens = list(trace.blocks() if layers is None else layers), nn.ModuleList()
        for name in self.blocks:
            if name not in (parts := dict(network.named_modules())):
                raise UserError(f"layers: the network runs no layer '{name}'. {suggest(name, parts)}")
            if channels_last:
                self.tokens.append(tokens := Tokens())
                parts[name].register_forward_hook(tokens.around)

    def call(self, batch: Batch) -> Any:
        """The network gets the first input by position, and the others by name."""
        first, *others = self.input_names
        return self.network(batch[first], **{name: batch[name] for name in others})

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if self.location is None:
            return {"features": self.call(batch).flatten(1)}
        return self.location.outputs(self.network, partial(self.call, batch))

    def head(self) -> Head | None:
        return self.location.head(self.network) if self.location else None

    def layers(self) -> dict[str, nn.Module]:
        return dict(zip(self.blocks, self.tokens or map(self.network.get_submodule, self.blocks), strict=True))

    def for_inference(self, count: int) -> Stage:
        if self.input_names != ["inputs"]:
            return self
        return fused(self, count, self.input_shape, keep=self.location.layers if self.location else ())


class Encoder(NetworkStage, ImageStage):
    """An image network whose output is `features`. The keywords are those of `wrap`."""

    def __init__(self, network: nn.Module, recipe: Recipe, **options: Any) -> None:
        super().__init__(recipe)
        example = torch.randn(1, recipe.channels, recipe.size, recipe.size, generator=torch.Generator().manual_seed(0))
        self.wrap(network, {"inputs": example}, isinstance(self, Classifier), **options)


class Classifier(Encoder):
    """An image network whose output is `logits`. Its head and inner blocks are found by watching it run."""
