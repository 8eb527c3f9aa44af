"""Running passes through the cache, over only the samples that it lacks."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from oodbench import progress
from oodbench.cache.dependencies import recording
from oodbench.cache.digests import Digests, mix
from oodbench.cache.keys import key_of
from oodbench.cache.shards import ABSENT, Shards
from oodbench.cache.store import Cache
from oodbench.contract.batch import INSTANCES
from oodbench.contract.outputs import Column, InMemory, Outputs
from oodbench.contract.plugins import Probe
from oodbench.data.samples import Bags, Samples
from oodbench.data.sources import Joined, Rows, Source
from oodbench.errors import FAILURES
from oodbench.inference.hardware import Hardware
from oodbench.inference.inputs import inputs_of
from oodbench.inference.model import BuiltModel
from oodbench.inference.passes import Pass, run_stages, start_probe

# A shard is written at whichever limit comes first. A killed run loses no more than one.
SHARD_ROWS = 1024
SHARD_BYTES = 128 << 20


class Extractor:
    """Keys the passes of a run's models, and gives their outputs."""

    def __init__(self, cache: Cache, hardware: Hardware) -> None:
        self.cache, self.hardware = cache, hardware
        self.computed = Counter[str]()  # samples, by the label of the pass
        self.seconds = 0.0  # in the passes of stages; a probe's time counts as its method's
        self.keys: dict[Pass, str] = {}
        self._shards: dict[str, Shards] = {}
        self._probes: dict[str, Pass] = {}
        self._readers: dict[Samples, str] = {}
        self.failures: dict[tuple[Pass, Samples], BaseException] = {}
        # The core's own code that lies between a sample and its outputs.
        core = Pass, run_stages, start_probe, inputs_of, Hardware.autocast
        self.core_key = key_of(core, hardware.device.type, hardware.precision)

    def register(self, model: BuiltModel) -> None:
        """Key a model's own passes. Its weights must be final."""
        for each in model.own_passes:
            earlier = model.passes[: model.passes.index(each)]
            self.keys[each] = key_of(self.core_key, [self.keys[before] for before in earlier], each.parts)
            with recording(self.shards(each).dependencies):
                if each.example:  # what `prepare` reads in a loader process would go unseen
                    model.stages[0].prepare(model.task.example, None)

    def release(self, model: BuiltModel) -> None:
        for each in (*model.own_passes, *self._probes.values()):
            self._shards.pop(self.keys.pop(each, ""), None)
        self._probes, self.failures = {}, {}

    def model_key(self, model: BuiltModel) -> str:
        return key_of(self.core_key, [self.keys[each] for each in model.passes], sorted(model.hidden))

    def data_key(self, samples: Samples) -> str:
        return key_of(samples.fingerprint, self._reader(samples))

    def shards(self, each: Pass) -> Shards:
        key = self.keys[each]
        return self._shards.setdefault(key, Shards(self.cache.path("outputs", key)))

    def digests(self, samples: Samples, view: int) -> Digests:
        """What the outputs of these samples are stored under. Outputs that were computed elsewhere have one view."""
        digests = mix(samples.digests, int(self._reader(samples)[:15], 16))
        return mix(digests, view) if view and not samples.instances.source.shapes else digests

    def outputs(
        self, model: BuiltModel, samples: Samples, name: str, probes: Sequence[Probe] = (), view: int = 0
    ) -> Outputs:
        """Rows that are not stored are computed when they are first read."""
        passes = [self._probe_pass(model, probe) for probe in probes]
        column = partial(Stored, self, name, view)
        key = key_of(self.model_key(model), [self.keys[each] for each in passes], self.data_key(samples), view)
        return replace(model.outputs(samples, column, passes, view), key=key)

    def stored(self, model: BuiltModel, samples: Samples, name: str, view: int = 0) -> dict[Pass, "Stored"]:
        """What holds the outputs of each of a model's passes."""
        found: dict[Pass, Stored] = {}
        model.outputs(samples, lambda each, *on: found.setdefault(each, Stored(self, name, view, each, *on)), view=view)
        return found

    @contextmanager
    def timed(self, seconds: dict[str, float], step: str) -> Iterator[None]:
        """Adds the time inside to `seconds[step]`, less that of the model's own passes."""
        began = time.perf_counter() - self.seconds
        yield
        seconds[step] = seconds.get(step, 0) + time.perf_counter() - self.seconds - began

    def _probe_pass(self, model: BuiltModel, probe: Probe) -> Pass:
        earlier = [self.keys[each] for each in model.passes if each.per_instance or not probe.per_instance]
        if (key := key_of(self.core_key, earlier, sorted(model.hidden), probe)) not in self._probes:
            self._probes[key] = model.probe_pass(probe, f"{type(probe).__name__} of {model.label}")
            self.keys[self._probes[key]] = key
            for each in model.passes:
                self.shards(self._probes[key]).dependencies |= self.shards(each).dependencies
        return self._probes[key]

    def _reader(self, samples: Samples) -> str:
        """The key of the code that turns digests into content."""
        if samples not in self._readers:
            self._readers[samples] = key_of(list(dict.fromkeys(_source_classes(samples))))
        return self._readers[samples]


def _source_classes(value: Any) -> Iterator[type]:
    if isinstance(value, Source) and not isinstance(value, Joined | Bags):
        yield type(value)
    parts = [source for source, _ in value.parts] if isinstance(value, Joined) else vars(value).values()
    yield from (kind for part in parts if isinstance(part, Source | Samples) for kind in _source_classes(part))


def labelled(outputs: Outputs, samples: Samples, **numberings: Mapping[str, int]) -> Outputs:
    """With a column of labels under each numbering of the classes. An instance gets its bag's."""
    for name, numbering in numberings.items():
        labels = samples.labels_in(numbering)
        outputs = outputs.extended({name: InMemory(torch.from_numpy(labels))})
        if bags := samples.bags:
            inherited = np.empty(len(bags.instances), np.int64)
            inherited[bags.members] = np.repeat(labels, np.diff(bags.offsets))
            outputs = outputs.extended({name: InMemory(torch.from_numpy(inherited))}, per_instance=True)
    return replace(outputs, key=key_of(outputs.key, numberings))


class Stored(Column):
    """The outputs of one pass on one view of a data set."""

    def __init__(
        self, extractor: Extractor, name: str, view: int, each: Pass, samples: Samples, upstream: Outputs
    ) -> None:
        self.extractor, self.pass_, self.samples, self.upstream = extractor, each, samples, upstream
        self.name = f"{name}, view {view}" if view else name
        self.shards, self.digests = extractor.shards(each), extractor.digests(samples, view)
        self.addresses = np.full(len(samples), ABSENT)

    def read(self, name: str, rows: Rows) -> Tensor:
        return self.shards.read(name, self.addresses[rows], per_instance=name.startswith(INSTANCES))

    def ensure(self, rows: Rows) -> None:
        self.extract(rows, verify=True)
        self.addresses[rows] = self.shards.find(self.digests[rows])
        if (self.addresses[rows] == ABSENT).any():
            raise Cache.unusable(self.shards.folder, OSError("what was just written there is gone or damaged"))

    def missing(self, rows: Rows, verify: bool = False) -> Rows:
        """One row for each distinct sample that is not stored."""
        absent: Rows = rows[self.shards.find(self.digests[rows], verify) == ABSENT]
        return absent[np.sort(np.unique(self.digests[absent], return_index=True)[1])]

    def extract(self, rows: Rows, verify: bool = False) -> None:
        if not len(missing := self.missing(rows, verify)):
            return
        # Each method would otherwise run the network up to the same fault.
        if failure := self.extractor.failures.get((self.pass_, self.samples)):
            raise failure
        try:
            with recording(self.shards.dependencies), self.pass_.hardware.seeded(0):
                self._compute(missing)
            return
        except FAILURES as error:
            if not isinstance(error, torch.OutOfMemoryError) or self.pass_.batch_size == 1:
                self.extractor.failures[self.pass_, self.samples] = error
                raise
        self.pass_.batch_size //= 2
        progress.say(f"Out of memory; going on with batches of {self.pass_.batch_size}.")
        self.extract(rows, verify)

    def _compute(self, rows: Rows) -> None:
        extractor, each, bags = self.extractor, self.pass_, self.samples.bags
        pending: list[dict[str, Tensor]] = []
        # Earlier passes may run inside this one, and count their own time.
        saved, size, began = 0, 0, time.perf_counter() - extractor.seconds
        with progress.bar(f"{each.label} on {self.name}", len(rows), "samples") as advance:
            for chunk, outputs in each.run(self.upstream.take(rows), self.samples.ids[rows]):
                pending.append({name: values.cpu() for name, values in outputs.items()})
                done, size = int(chunk[-1]) + 1, size + sum(values.nbytes for values in outputs.values())
                if done - saved >= SHARD_ROWS or size >= SHARD_BYTES or done == len(rows):
                    joined = {name: torch.cat([part[name] for part in pending]).contiguous() for name in each.names}
                    sizes = torch.from_numpy(np.diff(bags.offsets)[rows[saved:done]]) if bags else None
                    self.shards.add(self.digests[rows[saved:done]], joined, sizes)
                    saved, size, pending = done, 0, []
                extractor.computed[each.label] += len(chunk)
                advance(len(chunk))
        if not isinstance(each.parts, Probe):
            extractor.seconds = time.perf_counter() - began
