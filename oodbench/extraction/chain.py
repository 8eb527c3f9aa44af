"""A model made ready: its stages built, trained if need be, and keyed for the cache."""

from __future__ import annotations

import copy
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import torch
from torch import nn

from oodbench.caching import state
from oodbench.caching.cache import Cache, key_of, remove
from oodbench.caching.code import code_hash
from oodbench.caching.identity import identity, weights_hash
from oodbench.caching.store import Store
from oodbench.contract.batch import lack
from oodbench.contract.network import Network, Stage, Task
from oodbench.contract.outputs import Outputs
from oodbench.contract.plugins import Model, Probe
from oodbench.contract.training import Training
from oodbench.data.samples import Samples
from oodbench.errors import Skip
from oodbench.extraction.assembly import Assembly
from oodbench.extraction.hardware import Hardware
from oodbench.extraction.steps import SHARD_ROWS, Compute, Extraction, Step, Tally
from oodbench.fusion.twins import fused

# These speak for one head. A model that builds on another does not inherit them.
VERDICTS = frozenset({"logits", "predictions"})


def is_trained(model: Model | None) -> bool:
    return model is not None and (type(model).train is not Model.train or is_trained(model.base()))


@dataclass
class Workshop:
    """What all the chains of a run share."""

    cache: Cache
    hardware: Hardware
    task: Task
    train: Samples | None = None
    val: Samples | None = None
    chains: dict[str, Chain] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)  # of stages; a probe's time counts as its method's
    probe_tally: Tally = field(default_factory=Tally)
    training_seconds: float = 0.0

    def chain(self, model: Model, seed: int, label: str) -> Chain:
        seed = seed if is_trained(model) else 0
        key = key_of(identity(model), seed)
        if key not in self.chains:
            base = model.base()
            below = None if base is None else self.chain(base, seed, f"{label}'s base")
            self.chains[key] = Chain(self, model, below, seed, label)
        return self.chains[key]

    def rest(self, keep: Chain | None = None) -> None:
        """Let go of every chain that is on the device, but for one and its bases."""
        kept = keep.lineage if keep else []
        for key, chain in list(self.chains.items()):
            if chain not in kept and "keys" in vars(chain):
                del self.chains[key]


class Chain:
    def __init__(self, workshop: Workshop, model: Model, base: Chain | None, seed: int, label: str) -> None:
        self.workshop, self.model, self.base, self.seed, self.label = workshop, model, base, seed, label
        self.hardware, given = workshop.hardware, workshop.task
        self.lineage: list[Chain] = [*(base.lineage if base else ()), self]
        self.task = Task(given.classes, base.shapes if base else given.shapes, given.example, given.bags)
        torch.manual_seed(seed)
        built = model.build(self.task)
        self.own = [built] if isinstance(built, Stage) else list(built)
        self.start = len(base.stages) if base else 0  # the position of its first own stage
        self.stages: list[Stage] = [*(base.stages if base else ()), *self.own]
        yielded = {name: shape for stage in self.own for name, shape in stage.shapes.items()}
        self.hidden: frozenset[str] = VERDICTS.difference(yielded) if yielded else base.hidden if base else frozenset()
        self.shapes: dict[str, tuple[int, ...]] = {
            name: shape for name, shape in {**self.task.shapes, **yielded}.items() if name not in self.hidden
        }
        self.pooling = next((i for i, stage in enumerate(self.stages) if stage.pools), len(self.stages))
        if self.pooling < len(self.stages) and not given.bags:
            raise Skip("the model pools bags, and the data holds single samples")
        self.trains = type(model).train is not Model.train
        if self.trains and workshop.train is None:
            raise Skip("the model is trained on id.train, which is not there")
        self.weights: list[str] = []  # a hash of each stage's, once `keys` is known
        self._probes: dict[str, Step] = {}

    @cached_property
    def keys(self) -> list[str]:
        """The cache key of each stage. Asking for them trains the model and moves it to the device."""
        keys = list(self.base.keys) if self.base else []
        module = nn.ModuleList(self.own).to(self.hardware.device)
        if self.trains:
            self._train(module, self._training_key)
        module.eval().requires_grad_(False)
        self.weights = [*(self.base.weights if self.base else ()), *map(weights_hash, self.own)]
        for position in range(self.start, len(self.stages)):
            keys.append(key_of(self._recipe, keys[-1:], self.hardware.precision, self.weights[position]))
        return keys

    @property
    def is_ready(self) -> bool:
        """Whether `keys` can be had without training."""
        if self.base and not self.base.is_ready:
            return False
        return not self.trains or self.workshop.cache.path("weights", self._training_key).exists()

    @cached_property
    def _recipe(self) -> str:
        core = code_hash(sys.modules[__name__]), code_hash(fused)
        return key_of(core, self.hardware.device.type, identity(self.model))

    @cached_property
    def _training_key(self) -> str:
        data = [samples and samples.cache_key for samples in (self.workshop.train, self.workshop.val)]
        start = weights_hash(nn.ModuleList(self.own))
        return key_of(self._recipe, self.base and self.base.keys, self.seed, data, self.task.classes, start)

    @cached_property
    def own_steps(self) -> list[Step]:
        steps = []
        for position, stage in enumerate(self.own, self.start):
            reads_inputs = position == 0 and self.task.example is not None
            steps.append(self._step(self.label, tuple(stage.shapes), self.keys[position], _Start(stage), reads_inputs))
        return steps

    @property
    def steps(self) -> list[Step]:
        return [step for chain in self.lineage for step in chain.own_steps]

    def outputs(
        self,
        samples: Samples,
        label: str,
        numberings: Mapping[str, Mapping[str, int]] | None = None,
        probes: Sequence[Probe] = (),
        view: int = 0,
        for_training: bool = False,
    ) -> Outputs:
        """The outputs on a set, computed when read. `numberings` adds a column of labels for each of its entries."""
        chain = self.base if for_training else self
        assembly, starting = self._assembled(samples, label, view, chain.steps if chain else ())
        assembly.hide(chain.hidden if chain else frozenset())
        probe_steps = [self._probe_step(probe) for probe in probes]
        for probe, step in zip(probes, probe_steps, strict=True):
            assembly.add(step, starting, probe.per_instance)
        for name, numbering in (numberings or {}).items():
            assembly.label(name, samples.labels_in(numbering))
        device = self.hardware.device if for_training else self.hardware.scoring_device
        stores = [step.store.folder.name for step in (*(chain.steps if chain else ()), *probe_steps)]
        return assembly.snapshot(device, key_of(stores, samples.cache_key, numberings, view))[-1]

    def extractions(self, samples: Samples, label: str, view: int) -> list[Extraction]:
        """Each stage on a set, for workers to share out."""
        return self._assembled(samples, label, view, self.steps)[0].extractions

    def _assembled(
        self, samples: Samples, label: str, view: int, steps: Sequence[Step]
    ) -> tuple[Assembly, list[Outputs]]:
        """A set with these steps added, and what it offered before the first."""
        assembly = Assembly(samples, label, view, self.stages, self.hardware)
        starting = assembly.snapshot()
        for position, step in enumerate(steps):
            assembly.add(step, assembly.snapshot(), per_instance=position < self.pooling)
        return assembly, starting

    def _step(self, label: str, names: tuple[str, ...], key: str, start: _Start | _StartProbe, raw: bool) -> Step:
        values = self.stages[0].prepare(self.task.example, None).numel() if raw else 0
        size = self.hardware.samples_per_batch(values) if raw else self.hardware.batch_size or SHARD_ROWS
        store = Store(self.workshop.cache.path("outputs", key))
        tally = self.workshop.tally if isinstance(start, _Start) else self.workshop.probe_tally
        return Step(label, names, store, start, self.hardware, size, raw, tally)

    def _probe_step(self, probe: Probe) -> Step:
        depth = self.pooling if probe.per_instance else len(self.stages)
        key = key_of(self.keys[:depth], identity(probe))
        if key not in self._probes:
            network = Network(self.stages[:depth], self.hidden)
            label = f"{type(probe).__name__} of {self.label}"
            start, raw = _StartProbe(probe, network), self.task.example is not None
            self._probes[key] = self._step(label, tuple(probe.outputs(network)), key, start, raw)
        return self._probes[key]

    def _train(self, module: nn.Module, key: str) -> None:
        workshop, cache = self.workshop, self.workshop.cache
        if stored := cache.read("weights", key):
            module.load_state_dict(state.loads(stored))
            return
        numberings = {"labels": {name: position for position, name in enumerate(self.task.classes)}}

        def outputs(samples: Samples | None, label: str, view: int = 0) -> Outputs:
            if samples is None:
                raise Skip(lack("train"))
            return self.outputs(samples, label, numberings, view=view, for_training=True)

        training = Training(
            outputs(workshop.train, "id.train"),
            outputs(workshop.val, "id.val") if workshop.val else None,
            self.seed,
            self.hardware.device,
            lambda view: outputs(workshop.train, "id.train", view),
            module,
            cache,
            key,
            f"{self.label}, seed {self.seed}",
        )
        began = time.perf_counter() - workshop.tally.seconds
        torch.manual_seed(self.seed)
        module.train()
        with torch.enable_grad():
            self.model.train(self.own, training)
        cache.write("weights", key, state.dumps(module.state_dict()))
        remove(cache.path("weights", training.checkpoint))
        workshop.training_seconds += time.perf_counter() - workshop.tally.seconds - began


@dataclass
class _Start:
    stage: Stage

    def __call__(self, count: int) -> Compute:
        return self.stage.for_inference(count)


@dataclass
class _StartProbe:
    probe: Probe
    network: Network

    def __call__(self, count: int) -> Compute:
        stages, hidden = self.network.stages, self.network.hidden

        @cache
        def quicker() -> Network | None:
            twins = [stage.for_inference(count) for stage in stages]
            return None if twins == stages else Network(copy.deepcopy(twins), hidden).eval()

        # Its own copies, so that hooks, modes or weights that it changes reach nothing else.
        network = Network(copy.deepcopy(stages), hidden, quicker).eval()
        return lambda batch: self.probe.run(network, batch)
