"""A pass: some stages, or a probe, run over samples in batches."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from oodbench.adapters.fusion import IMAGE_VALUES
from oodbench.contract.batch import INSTANCES, Batch
from oodbench.contract.network import Network, Stage
from oodbench.contract.outputs import BATCH_INSTANCES, Outputs
from oodbench.contract.plugins import Probe
from oodbench.data.sources import Rows
from oodbench.inference.hardware import Hardware
from oodbench.inference.inputs import load

Forward = Callable[[Batch], Mapping[str, Tensor]]


@dataclass(eq=False)
class Pass:
    label: str
    names: Sequence[str]  # of the outputs that it keeps
    parts: Sequence[Stage] | Probe
    start: Callable[[], Forward]
    per_instance: bool  # on bags, it runs on each distinct instance
    example: Mapping[str, Tensor]  # a batch of one sample's inputs; empty if it reads stored outputs
    hardware: Hardware

    def __post_init__(self) -> None:
        values = sum(each.numel() for each in self.example.values())
        # A sequence of tokens is small, but costs about a quarter of what a photograph does.
        tokens = any(each.dtype in (torch.int32, torch.int64) for each in self.example.values())
        self.batch_size = self.hardware.samples_per_batch(max(values, tokens * IMAGE_VALUES // 4))

    def run(self, upstream: Outputs, ids: NDArray[Any]) -> Iterator[tuple[Rows, dict[str, Tensor]]]:
        """The positions of each batch, and its outputs on the device."""
        chunks = list(upstream.chunks(self.batch_size, self.batch_size if self.example else BATCH_INSTANCES))
        with self.hardware.autocast():
            forward = self.start()
        for chunk, batch in zip(chunks, load(upstream, chunks, bool(self.example)), strict=True):
            with self.hardware.autocast():
                outputs = forward(batch)
            yield chunk, {name: self._checked(name, outputs, batch, ids[chunk]) for name in self.names}

    def _checked(self, name: str, outputs: Mapping[str, Tensor], batch: Batch, ids: NDArray[Any]) -> Tensor:
        ids = np.repeat(ids, batch.sizes.tolist()) if name.startswith(INSTANCES) else ids
        if name not in outputs or outputs[name].shape[:1] != (len(ids),):
            raise ValueError(f"{self.label} declares '{name}', but did not return {len(ids)} rows of it")
        values = outputs[name].detach()
        if (faulty := values.isnan().reshape(len(ids), -1).any(1)).any():
            raise ValueError(f"{self.label} gave NaN in '{name}' for the sample '{ids[int(faulty.nonzero()[0])]}'")
        return values.to(torch.float32 if values.dtype in (torch.float16, torch.bfloat16) else values.dtype, copy=True)


def run_stages(stages: Sequence[Stage], batch: Batch) -> dict[str, Tensor]:
    outputs: dict[str, Tensor] = {}
    for stage in stages:
        outputs |= stage(batch.replace(outputs))
    return outputs


def start_probe(probe: Probe, network: Network, quick: Callable[[], list[Stage]]) -> Forward:
    """A probe gets copies of its own, so that hooks, modes or weights that it changes reach nothing else."""

    def quicker() -> Network | None:
        stages = quick()[: len(network.stages)]
        return None if stages == network.stages else Network(copy.deepcopy(stages), network.hidden).eval()

    return partial(probe.run, Network(copy.deepcopy(network.stages), network.hidden, cache(quicker)).eval())
