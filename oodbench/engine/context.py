"""What the steps of one run share."""

import time

import numpy as np

from oodbench.adapters.logits import logit_form
from oodbench.cache.keys import key_of
from oodbench.cache.store import Cache
from oodbench.contract.network import Task
from oodbench.contract.plugins import Model
from oodbench.engine.folds import distinct, make_plans
from oodbench.engine.outputs import ModelOutputs
from oodbench.engine.plan import Plan
from oodbench.engine.request import Request
from oodbench.errors import BrokenPlugin, Skip, UserError
from oodbench.inference.extraction import Extractor
from oodbench.inference.hardware import Hardware
from oodbench.inference.inputs import Given
from oodbench.inference.labels import id_classes
from oodbench.inference.model import BuiltModel, is_trained
from oodbench.inference.training import Trainer
from oodbench.spec.spec import ModelSpec, Spec


class Context:
    def __init__(self, request: Request, spec: Spec, cache: Cache) -> None:
        self.request, self.spec, self.cache, self.began = request, spec, cache, time.perf_counter()
        self.plans = make_plans(spec, request.limit)
        self.plan = self.plans[spec.seeds[0]]
        with self.plan.noting_warnings("hardware"):
            self.hardware = Hardware.choose(request.device, request.precision, request.batch_size, request.loaders)
        self.extractor = Extractor(cache, self.hardware)
        self.seconds = {"train": 0.0}
        self._models: dict[str, BuiltModel] = {}  # by key, so that equal bases are one
        self._outputs: dict[tuple[str, int], ModelOutputs] = {}
        self._ready: set[BuiltModel] = set()

    def settle_broken(self, skip_broken: bool, known: bool = False) -> None:
        for plan in distinct(self.plans):
            plan.settle_broken(skip_broken, known)

    def build(self, spec: ModelSpec, seed: int) -> ModelOutputs:
        """A model on the CPU, neither trained nor run."""
        if spec.broken:
            raise BrokenPlugin(spec.broken)
        if missing := self.plan.missing.get(f"models.{spec.name}"):
            raise Skip(str(missing))
        name, plan = self._name(spec, seed), self.plans[seed]
        if name not in self._outputs:
            try:
                with plan.noting_warnings(f"models.{spec.name}"):
                    model = self._build(spec.at(seed), seed, spec.name)
                self._outputs[name] = ModelOutputs(plan, self.extractor, model, spec)
            except UserError as error:
                raise UserError(f"models.{spec.name}: {error}") from error
        return self._outputs[name]

    def restore(self, model: BuiltModel) -> bool:
        """Give a model its final weights, if that takes no training."""
        possible = model not in self._ready and (not model.base or self.restore(model.base))
        if possible and (not model.trains or self._trainer(model).restore()):
            self._freeze(model)
        return model in self._ready

    def train(self, model: BuiltModel) -> None:
        """Train a model whose base is ready, unless the cache has its weights, and put it on the device."""
        if not self.restore(model):
            with self.extractor.timed(self.seconds, "train"):
                self._trainer(model).train()
            self._freeze(model)
        model.module.to(self.hardware.device)

    def release(self, spec: ModelSpec, seed: int) -> None:
        """After a model's last use, let go of it, and of those of its bases that no other is built on."""
        if self.spec.folds:  # each seed has models of its own, which must not share a pass with one that is let go
            self._outputs.clear()
        elif varies_by_seed(spec) or seed == self.spec.seeds[-1] or not any(each.random for each in spec.methods):
            self._outputs.pop(self._name(spec, seed), None)
        needed = {model for outputs in self._outputs.values() for model in outputs.model.lineage}
        for model in self._ready - needed:
            self.extractor.release(model)
        self._models = {key: model for key, model in self._models.items() if model in needed}
        self._ready &= needed

    def _name(self, spec: ModelSpec, seed: int) -> tuple[str, int]:
        return spec.name, seed if self.spec.folds or varies_by_seed(spec) else 0

    def _build(self, plugin: Model, seed: int, label: str) -> BuiltModel:
        plan = self.plans[seed]
        if (key := key_of(plugin, seed if self.spec.folds or is_trained(plugin) else 0)) not in self._models:
            below = plugin.base()
            base = None if below is None else self._build(below, seed, f"{label}'s base")
            count = sum(len(samples.instances) for samples in plan.sets.values())
            model = BuiltModel(plugin, base, self._task(plan), seed, label, self.hardware, count)
            if model.trains and "id.train" not in plan.sets:
                raise Skip("the model is trained on id.train, which is not there")
            self._models[key] = model
        return self._models[key]

    def _task(self, plan: Plan) -> Task:
        train, test = plan.sets.get("id.train"), plan.sets["id.test"]
        classes = id_classes([train] if train and train.classes_present else plan.id_sets)
        shapes = dict(test.instances.source.shapes)
        example = None if shapes else (train or test).instances.read(0)
        first = test.instances.take(np.arange(min(256, len(test.instances))))
        form = logit_form(Given(first).read("logits", np.arange(len(first)))) if "logits" in shapes else "logits"
        return Task(classes, shapes, example, bool(test.bags), form)

    def _trainer(self, model: BuiltModel) -> Trainer:
        sets = self.plans[model.seed].sets
        return Trainer(model, self.extractor, sets["id.train"], sets.get("id.val"))

    def _freeze(self, model: BuiltModel) -> None:
        model.module.eval().requires_grad_(False)
        self.extractor.register(model)
        self._ready.add(model)


def varies_by_seed(model: ModelSpec) -> bool:
    return len(model.by_seed) > 1 or any(map(is_trained, model.by_seed.values()))
