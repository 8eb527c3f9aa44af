"""Training a model's stages once for each seed, with a checkpoint after every epoch."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch

from oodbench import progress
from oodbench.cache import serialization
from oodbench.cache.dependencies import Dependencies, recording
from oodbench.cache.files import fingerprint, remove
from oodbench.cache.keys import key_of
from oodbench.contract.outputs import Outputs
from oodbench.contract.training import Training
from oodbench.data.samples import Samples
from oodbench.inference.extraction import Extractor, labelled
from oodbench.inference.hardware import seed_all
from oodbench.inference.inputs import load
from oodbench.inference.model import BuiltModel
from oodbench.inference.weights import load_state, state_of


class Trainer:
    """Of one model, whose base is ready."""

    def __init__(self, model: BuiltModel, extractor: Extractor, train: Samples, val: Samples | None) -> None:
        self.model, self.extractor, self.cache, self.sets = model, extractor, extractor.cache, (train, val)
        self.dependencies: Dependencies = {}
        self.checkpoints: list[str] = []
        base = model.plugin.base()
        settings = {name: value for name, value in model.plugin.__keyed__().items() if value is not base}
        self.key = key_of(
            (extractor.core_key, Training, labelled, seed_all),
            (type(model.plugin), settings, model.module, model.base and extractor.model_key(model.base)),
            (model.seed, model.task.classes, [samples and extractor.data_key(samples) for samples in self.sets]),
            without=("build", "validate", "remedy"),  # the stages stand for how they were built
        )

    def restore(self) -> bool:
        """Load the trained weights, if the cache has them."""
        if stored := self.cache.read("weights", self.key):
            load_state(self.model.module, serialization.loads(stored))
        return bool(stored)

    def train(self) -> None:
        model, hardware, (train, val) = self.model, self.model.hardware, self.sets
        untrained = copy.deepcopy(model.module)
        model.module.to(hardware.device).train()
        training = Training(
            self._outputs(train, "id.train"),
            self._outputs(val, "id.val") if val else None,
            model.seed,
            hardware.device,
            partial(self._outputs, train, "id.train"),
            partial(load, decode=bool(model.example) and not model.start, repeated=True),
            self._epochs,
            hardware.autocast,
            torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16"),
        )
        tf32 = hardware.tf32(hardware.precision == "tf32")
        with recording(self.dependencies), hardware.seeded(model.seed), tf32, torch.enable_grad():
            model.plugin.train(model.own, training)
        content = serialization.dumps(state_of(model.module.eval()))
        load_state(untrained, serialization.loads(content))
        # Training may have changed the stages in a way that loading would not bring back.
        if key_of(untrained) == key_of(model.module):
            self.cache.write("weights", self.key, content, self.dependencies)
        for suffix in self.checkpoints:
            remove(self.cache.path("weights", self.key, suffix))

    def _outputs(self, samples: Samples, name: str, view: int = 0) -> Outputs:
        model, base = self.model, self.model.base
        found = (
            self.extractor.outputs(base, samples, name, view=view)
            if model.start and base
            else model.inputs(samples, view)
        )
        numbering = {label: place for place, label in enumerate(model.task.classes)}
        return labelled(found.to(model.hardware.device), samples, labels=numbering)

    def _epochs(self, count: int, kept: Sequence[Any]) -> Iterator[int]:
        model, start = self.model, 0
        self.checkpoints.append(suffix := f"-{len(self.checkpoints)}-unfinished")  # a model may train in phases
        if stored := self.cache.read("weights", self.key, suffix):
            start, weights, states = serialization.loads(stored)
            load_state(model.module, weights)
            for part, state in zip(kept, states, strict=True):
                part.update(state) if isinstance(part, dict) else part.load_state_dict(state)
        with progress.bar(f"Training {model.label}, seed {model.seed}", count - start, "epochs") as advance:
            for epoch in range(start, count):
                seed_all(int(fingerprint(model.seed, epoch)[:15], 16))
                yield epoch
                states = [part if isinstance(part, dict) else part.state_dict() for part in kept]
                content = serialization.dumps([epoch + 1, state_of(model.module), states])
                self.cache.write("weights", self.key, content, self.dependencies, suffix)
                advance(1)
        seed_all(model.seed)
