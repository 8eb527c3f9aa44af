"""The stages around an image network that was written with no thought of oodbench."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from torch import Tensor, nn

from oodbench import Batch, Head, Stage, UserError, fused, tap
from oodbench_plugins.models.preprocess import ImageStage, Recipe


@cache
def wordnet_ids(count: int) -> tuple[str, ...] | None:
    """The classes of an ImageNet head with so many outputs, if there is one."""
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset({"num_classes": count})
    return tuple(ImageNetInfo(subset).label_names()) if subset else None


def last_layer(network: nn.Module, within: nn.Module | None = None) -> str:
    """The name of the last linear map, in the whole network or in one part of it."""
    parts = set((network if within is None else within).modules())
    names = [
        name for name, part in network.named_modules() if part in parts and isinstance(part, nn.Linear | nn.Conv2d)
    ]
    if not names:
        raise UserError(f"{type(network).__name__} has no linear layer to take for its head. Write a model plugin.")
    return str(names[-1])


class Tokens(nn.Identity):
    """Shows a block's N×H×W×C output to probes as N×tokens×C."""

    def around(self, _block: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
        return self(output.flatten(1, 2)).reshape_as(output)  # type: ignore[no-any-return]


class Encoder(ImageStage):
    """A network whose output is `features`. `blocks` names its main parts, whose maps may have `channels_last`."""

    def __init__(
        self, network: nn.Module, recipe: Recipe, width: int, blocks: Sequence[str], channels_last: bool = False
    ) -> None:
        super().__init__(recipe)
        self.network, self.blocks = network, list(blocks)
        self.heads: list[str] = []
        self.shapes = {"features": (width,)}
        self.tokens = nn.ModuleList()
        for name in blocks if channels_last else ():
            self.tokens.append(tokens := Tokens())
            network.get_submodule(name).register_forward_hook(tokens.around)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {"features": self.network(batch.inputs)}

    def for_inference(self, count: int) -> Stage:
        return fused(self, count, (self.recipe.channels, self.recipe.size, self.recipe.size), keep=self.heads)

    def layers(self) -> dict[str, nn.Module]:
        return dict(zip(self.blocks, self.tokens or map(self.network.get_submodule, self.blocks), strict=True))


class Classifier(Encoder):
    """A network whose output is `logits`. Its `features` are what its last layer reads.

    `heads` names that layer, or the two of a distilled network, whose inputs are averaged. `linear` is false where
    the logits are not simply its output.
    """

    def __init__(
        self,
        network: nn.Module,
        recipe: Recipe,
        heads: Sequence[str],
        blocks: Sequence[str],
        channels_last: bool = False,
        linear: bool = True,
    ) -> None:
        count, width = network.get_parameter(f"{heads[0]}.weight").shape[:2]
        super().__init__(network, recipe, width, blocks, channels_last)
        self.heads, self.linear = list(heads), linear and len(heads) == 1
        self.shapes = {"features": (width,), "logits": (count,)}
        self.classes = wordnet_ids(count)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features, logits = tap(self.network, self.heads, batch.inputs)
        return {"features": features, "logits": logits}

    def head(self) -> Head | None:
        layer = self.network.get_submodule(self.heads[0])
        return Head.of(layer) if self.linear and isinstance(layer, nn.Linear | nn.Conv2d) else None
