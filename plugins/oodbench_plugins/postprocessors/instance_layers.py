"""An instance's inner maps, cut down to vectors that a postprocessor can read."""

import math
from collections.abc import Mapping, Sequence

from torch import Tensor
from torch.nn import functional

from oodbench import Batch, Network, Probe

LAYOUT, TEXTURE = "_layout", "_texture"


class MapSummaries(Probe):
    """For each layer, its map averaged down to a coarse grid (layout), and down to its channels' means (texture)."""

    per_instance = True

    layers: list[str] | None  # names that are no layer of the network are left to the caller
    width: int

    def outputs(self, network: Network) -> Sequence[str]:
        return [name + kind for name in self._names(network) for kind in (LAYOUT, TEXTURE)]

    def run(self, network: Network, batch: Batch) -> Mapping[str, Tensor]:
        with network.recording(self._names(network)) as maps:
            network(batch)
        sizes = {LAYOUT: self.width, TEXTURE: 1}
        return {name + kind: _coarse(maps[name], width) for name in maps for kind, width in sizes.items()}

    def _names(self, network: Network) -> list[str]:
        known = list(network.layers())
        # By default `features` stands for the last layer, which it is made from.
        return known[:-1] if self.layers is None else [name for name in self.layers if name in known]


def _coarse(maps: Tensor, width: int) -> Tensor:
    """The finest grid of means that has at most `width` values, or else one cell."""
    if maps.ndim == 4:
        side = max(1, math.isqrt(width // maps.shape[1]))
        maps = functional.adaptive_avg_pool2d(maps, (min(side, maps.shape[2]), min(side, maps.shape[3])))
    elif maps.ndim == 3:
        maps = functional.adaptive_avg_pool1d(maps.mT, min(max(1, width // maps.shape[2]), maps.shape[1]))
    return maps.flatten(1)
