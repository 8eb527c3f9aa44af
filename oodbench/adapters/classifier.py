"""The stages around a network that was written with no thought of oodbench."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from oodbench.adapters.fusion import fused
from oodbench.adapters.heads import HeadLocation, Trace, tap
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
        example: Tensor,
        classifies: bool,
        head: str | None = None,
        layers: Sequence[str] | None = None,
        channels_last: bool = False,
    ) -> None:
        """Look the network over, on the inputs of one sample."""
        self.network, self.input_shape = network.eval(), tuple(example.shape)
        trace = Trace(network, torch.stack([example, example]))
        self.location: HeadLocation | None = trace.head(head) if classifies else None
        if self.location:
            features, logits = trace.linear[self.location.layers[0]]
            self.shapes = {"features": (features.shape[1],), "logits": (logits.shape[1],)}
        elif classifies:
            raise UserError(
                "No linear layer of the network gives what it returns. Name its last one with head='NAME', "
                "or pass output='features' if it is no classifier."
            )
        elif None in trace.returned:
            self.shapes = {"features": (trace.returned[None][0].numel(),)}
        else:
            raise UserError("A network that gives features must return one tensor. Wrap it in a module that does.")
        self.blocks, self.tokens = list(trace.blocks() if layers is None else layers), nn.ModuleList()
        for name in self.blocks:
            if name not in (parts := dict(network.named_modules())):
                raise UserError(f"layers: the network runs no layer '{name}'. {suggest(name, parts)}")
            if channels_last:
                self.tokens.append(tokens := Tokens())
                parts[name].register_forward_hook(tokens.around)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if (location := self.location) is None:
            return {"features": self.network(batch.inputs).flatten(1)}
        features, returned = tap(self.network, location.layers, batch.inputs)
        if location.squashed:
            return {"features": features, "logits": self.network.get_submodule(location.layers[0])(features)}
        return {"features": features, "logits": returned if location.key is None else returned[location.key]}

    def head(self) -> Head | None:
        return self.location.of(self.network) if self.location else None

    def layers(self) -> dict[str, nn.Module]:
        return dict(zip(self.blocks, self.tokens or map(self.network.get_submodule, self.blocks), strict=True))

    def for_inference(self, count: int) -> Stage:
        return fused(self, count, self.input_shape, keep=self.location.layers if self.location else ())


class Encoder(NetworkStage, ImageStage):
    """An image network whose output is `features`. The keywords are those of `Classifier`."""

    def __init__(self, network: nn.Module, recipe: Recipe, **options: Any) -> None:
        super().__init__(recipe)
        example = torch.randn(recipe.channels, recipe.size, recipe.size, generator=torch.Generator().manual_seed(0))
        self.wrap(network, example, isinstance(self, Classifier), **options)


class Classifier(Encoder):
    """An image network whose output is `logits`. Its head and inner blocks are found by watching it run.

    `head` names its last linear layer, and `layers` its blocks, whose maps may have `channels_last`.
    """
