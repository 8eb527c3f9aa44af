"""An instance's inner maps, cut down to vectors that a postprocessor can read."""

import math
from collections.abc import Mapping, Sequence

from torch import Tensor
from torch.nn import functional

from oodbench import Batch, Network, Probe

LAYOUT = "_layout"  # follows the name of a layer
TEXTURE = "first_layer_texture"


class MapSummaries(Probe):
    """Each layer's map averaged down to a coarse grid (layout), and the first one's channel means (texture)."""

    per_instance = True

    layers: list[str] | None  # names that are no layer of the network are left to the caller
    width: int

    def outputs(self, network: Network) -> Sequence[str]:
        layouts = [name + LAYOUT for name in self._names(network)]
        return [*layouts, TEXTURE] if layouts else []

    def run(self, network: Network, batch: Batch) -> Mapping[str, Tensor]:
        names = self._names(network)
        with network.quick.recording(names) as maps:
            network.quick(batch)
        layouts = {name + LAYOUT: _coarse(maps[name], self.width) for name in names}
        return layouts | {TEXTURE: _coarse(maps[names[0]], 1)}

    def _names(self, network: Network) -> list[str]:
        known = list(network.layers())
        # By default `features` stands for the last layer, which it is made from.
        return known[:-1] if self.layers is None else [name for name in known if name in self.layers]


def _coarse(maps: Tensor, width: int) -> Tensor:
    """The finest grid of means that has at most `width` values, or else one cell."""
    if maps.ndim == 4:
        side = max(1, math.isqrt(width // maps.shape[1]))
        maps = functional.adaptive_avg_pool2d(maps, (min(side, maps.shape[2]), min(side, maps.shape[3])))
    elif maps.ndim == 3:
        maps = functional.adaptive_avg_pool1d(maps.mT, min(max(1, width // maps.shape[2]), maps.shape[1]))
    return maps.flatten(1)
