"""Putting together the columns of one data set under one model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from oodbench.contract.network import Stage
from oodbench.contract.outputs import Column, Held, Membership, Outputs
from oodbench.data.samples import Samples
from oodbench.data.sources import Rows
from oodbench.extraction.hardware import Hardware
from oodbench.extraction.loading import Given, Inputs
from oodbench.extraction.steps import Extracted, Extraction, Step


class Assembly:
    """Single samples have one level of columns. Bags have two: that of their instances, and their own."""

    def __init__(self, samples: Samples, label: str, view: int, stages: Sequence[Stage], hardware: Hardware) -> None:
        self.bags, self.device = samples.bags, hardware.device
        self.levels = [self.bags.instances, samples] if self.bags else [samples]
        self.columns: list[dict[str, Column]] = [
            {"digests": Held(torch.from_numpy(level.digests.view(np.int64)))} for level in self.levels
        ]
        flat = self.levels[0]
        self.columns[0] |= {name: Given(flat, name) for name in flat.source.shapes}
        self.inputs = None
        if stages and not flat.source.shapes:
            self.inputs = self.columns[0]["inputs"] = Inputs(flat, stages[0], view, hardware)
        # Outputs that were computed elsewhere have no other view.
        self.view = view if self.inputs else 0
        self.name = f"{label}, view {view}" if self.view else label
        self.extractions: list[Extraction] = []

    def snapshot(self, device: torch.device | None = None, key: str | None = None) -> list[Outputs]:
        """The outputs of each level so far."""
        device = device or self.device
        flat = Outputs(dict(self.columns[0]), np.arange(len(self.levels[0])), device, key=None if self.bags else key)
        if not self.bags:
            return [flat]
        membership = Membership(flat, self.bags.members, self.bags.offsets)
        return [flat, Outputs(dict(self.columns[1]), np.arange(len(self.levels[1])), device, membership, key=key)]

    def add(self, step: Step, upstream: Sequence[Outputs], per_instance: bool) -> None:
        level, inputs = 0 if per_instance else -1, self.inputs if step.reads_inputs else None
        self.extractions.append(Extraction(step, self.levels[level], upstream[level], inputs, self.name, self.view))
        self.columns[level] |= {name: Extracted(self.extractions[-1], name) for name in step.names}

    def hide(self, names: frozenset[str]) -> None:
        self.columns = [{name: column for name, column in level.items() if name not in names} for level in self.columns]

    def label(self, name: str, labels: Rows) -> None:
        self.columns[-1][name] = Held(torch.from_numpy(labels))
        if self.bags:
            inherited = np.empty(len(self.levels[0]), np.int64)
            inherited[self.bags.members] = np.repeat(labels, np.diff(self.bags.offsets))
            self.columns[0][name] = Held(torch.from_numpy(inherited))
