"""Probes that summarise the map of each inner block."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from torch import Tensor

from oodbench import Batch, Network, Outputs, Probe, Skip


class LayerSummary(Probe):
    """The base of probes that give one output for each block, named after `prefix`."""

    prefix: ClassVar[str]
    passed_on: ClassVar[Sequence[str]] = ()  # outputs of the same pass, which then need no other

    def summarise(self, maps: Tensor) -> Tensor:
        """From N × channels × positions."""
        raise NotImplementedError

    @classmethod
    def names(cls, outputs: Outputs) -> list[str]:
        return [name for name in outputs.batch([0]) if name.startswith(cls.prefix)]

    def outputs(self, network: Network) -> Sequence[str]:
        if any(stage.pools for stage in network.stages):
            raise Skip("needs one image per sample, not a bag")
        if not network.layers():
            raise Skip("needs inner layers, which the model lacks")
        return [*self.passed_on, *(self.prefix + name for name in network.layers())]

    def run(self, network: Network, batch: Batch) -> Mapping[str, Tensor]:
        with network.quick.recording() as seen:
            outputs = network.quick(batch)
        summaries = {self.prefix + name: self.summarise(_channels_first(maps.float())) for name, maps in seen.items()}
        return summaries | {name: outputs[name] for name in self.passed_on}


def _channels_first(maps: Tensor) -> Tensor:
    return maps.mT if maps.ndim == 3 else maps.reshape(*maps.shape[:2], -1)
