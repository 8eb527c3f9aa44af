"""Running a stage or probe over the samples that are not in the cache yet."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from oodbench import progress
from oodbench.caching.files import mix
from oodbench.caching.store import ABSENT, Digests, Store
from oodbench.contract.batch import INSTANCES, Batch
from oodbench.contract.outputs import BATCH_INSTANCES, Outputs
from oodbench.data.samples import Samples, spans
from oodbench.data.sources import Rows
from oodbench.extraction.hardware import Hardware
from oodbench.extraction.loading import Inputs, loader_died

# A shard is written at whichever limit comes first. A killed run loses no more than one.
SHARD_ROWS = 1024
SHARD_BYTES = 128 << 20

Compute = Callable[[Batch], Mapping[str, Tensor]]


def view_digests(samples: Samples, view: int) -> Digests:
    """What the outputs of these samples are stored under."""
    digests = mix(samples.digests, int(samples.reader[:15], 16)) if samples.reader else samples.digests
    return mix(digests, view) if view else digests


@dataclass
class Tally:
    """The work that this process has done."""

    samples: Counter[str] = field(default_factory=Counter)  # by the step's label
    seconds: float = 0.0


@dataclass
class Step:
    """A stage or probe, on any data set."""

    label: str
    names: tuple[str, ...]
    store: Store
    start: Callable[[int], Compute]  # given the number of samples ahead
    hardware: Hardware
    batch_size: int  # in instances, where it reads raw samples
    reads_inputs: bool
    tally: Tally


@dataclass
class Extraction:
    """A step on one data set."""

    step: Step
    samples: Samples
    upstream: Outputs
    inputs: Inputs | None
    label: str
    view: int = 0
    digests: Digests = field(init=False)
    addresses: Rows = field(init=False)
    failure: Exception | None = None

    def __post_init__(self) -> None:
        self.digests = view_digests(self.samples, self.view)
        self.addresses = np.full(len(self.samples), ABSENT)

    def ensure(self, rows: Rows) -> None:
        while len(missing := self._missing(rows)):
            if self.failure:
                raise self.failure
            try:
                self._compute(missing)
            except torch.OutOfMemoryError:
                if self.step.batch_size == 1:
                    raise
                self.step.batch_size //= 2
                progress.say(f"warning: out of memory; going on with batches of {self.step.batch_size}.")
            except Exception as error:
                if not (self.inputs and self.inputs.hardware.loaders and loader_died(error)):
                    # Each method would otherwise run the network up to the same fault.
                    self.failure = error
                    raise
                self.inputs.hardware = replace(self.inputs.hardware, loaders=0)

    def _missing(self, rows: Rows) -> Rows:
        """One row for each distinct sample that is not stored."""
        unknown = rows[self.addresses[rows] == ABSENT]
        if len(unknown):
            self.addresses[unknown] = self.step.store.find(self.digests[unknown])
        missing: Rows = unknown[self.addresses[unknown] == ABSENT]
        return missing[np.sort(np.unique(self.digests[missing], return_index=True)[1])]

    def _compute(self, rows: Rows) -> None:
        step, source = self.step, self.upstream.take(rows)
        chunks = list(source.chunks(step.batch_size, step.batch_size if step.reads_inputs else BATCH_INSTANCES))
        ahead = (
            self.inputs.loading_ahead([self._raw(rows[chunk]) for chunk in chunks]) if self.inputs else nullcontext()
        )
        pending: list[Mapping[str, Tensor]] = []
        saved, held_bytes, compute = 0, 0, None
        with ahead, progress.bar(f"{step.label} on {self.label}", len(rows), "samples") as advance:
            for chunk in chunks:
                # Earlier stages may run inside this one, and count their own time.
                began, batch = time.perf_counter() - step.tally.seconds, source.batch(chunk)
                with torch.no_grad(), step.hardware.autocast():
                    compute = step.start(len(rows)) if compute is None else compute
                    outputs = compute(batch)
                pending.append(self._checked(outputs, batch, rows[chunk]))
                held_bytes += sum(tensor.nbytes for tensor in pending[-1].values())
                done = int(chunk[-1]) + 1
                if done - saved >= SHARD_ROWS or held_bytes >= SHARD_BYTES or done == len(rows):
                    self._save(rows[saved:done], pending)
                    saved, held_bytes, pending = done, 0, []
                step.tally.samples[step.label] += len(chunk)
                step.tally.seconds = time.perf_counter() - began
                advance(len(chunk))

    def _raw(self, rows: Rows) -> Rows:
        bags = self.samples.bags
        return bags.members[spans(bags.offsets, rows)[0]] if bags else rows

    def _checked(self, outputs: Mapping[str, Tensor], batch: Batch, rows: Rows) -> dict[str, Tensor]:
        kept = {}
        for name in self.step.names:
            per_instance = name.startswith(INSTANCES)
            count = int(batch.sizes.sum()) if per_instance else len(rows)
            if name not in outputs or outputs[name].shape[:1] != (count,):
                raise ValueError(f"{self.step.label} declares '{name}', but did not return {count} rows of it")
            values = outputs[name].detach()
            values = values.float() if values.dtype in (torch.float16, torch.bfloat16) else values
            if (faulty := values.isnan().reshape(count, -1).any(1)).any():
                position = int(faulty.nonzero()[0])
                sample = self.samples.ids[rows[int(batch.owners[position]) if per_instance else position]]
                raise ValueError(f"{self.step.label} gave NaN in '{name}' for the sample '{sample}' of {self.label}")
            kept[name] = values.to("cpu", copy=True)
        return kept

    def _save(self, rows: Rows, pending: list[Mapping[str, Tensor]]) -> None:
        outputs = {name: torch.cat([part[name] for part in pending]).contiguous() for name in self.step.names}
        bags = self.samples.bags
        sizes = torch.from_numpy(np.diff(bags.offsets)[rows]) if bags else None
        self.step.store.add(self.digests[rows], outputs, sizes)


@dataclass(frozen=True)
class Extracted:
    """One output of an extraction, as a column."""

    extraction: Extraction
    name: str

    def ensure(self, rows: Rows) -> None:
        self.extraction.ensure(rows)

    def read(self, rows: Rows) -> Tensor:
        return self.extraction.step.store.read(self.name, self.extraction.addresses[rows])
