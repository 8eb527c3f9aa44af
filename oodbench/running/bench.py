"""One model on a plan's data sets: its outputs, head and accuracy, as postprocessors see them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from oodbench.caching.cache import Cache, key_of
from oodbench.caching.identity import identity
from oodbench.caching.shelf import CachedStatistics
from oodbench.contract.batch import INSTANCES, lack
from oodbench.contract.network import Head, Task
from oodbench.contract.outputs import Outputs
from oodbench.contract.plugins import Postprocessor, Probe
from oodbench.contract.reference import Reference
from oodbench.errors import Skip
from oodbench.extraction.chain import Chain, Workshop, is_trained
from oodbench.extraction.hardware import Hardware
from oodbench.extraction.labels import head_columns, id_classes
from oodbench.running.plan import Plan

# How far the head may be from the logits, as a share of their largest size.
HEAD_TOLERANCE = {"fp32": 2e-3, "tf32": 2e-2, "fp16": 2e-2, "bf16": 5e-2}


def workshop_for(plan: Plan, cache: Cache, hardware: Hardware) -> Workshop:
    train, test = plan.sets.get("id.train"), plan.sets["id.test"]
    seen = train or test
    flat = seen.bags.instances if seen.bags else seen
    classes = id_classes([train] if train and train.classes_present else plan.id_sets)
    shapes = (test.bags.instances if test.bags else test).source.shapes
    task = Task(classes, dict(shapes), None if shapes else flat.read(0), bags=test.bags is not None)
    return Workshop(cache, hardware, task, train, plan.sets.get("id.val"))


class Bench:
    def __init__(self, plan: Plan, chain: Chain) -> None:
        self.plan, self.chain, self.cache = plan, chain, chain.workshop.cache
        self.device = chain.hardware.scoring_device
        self._outputs: dict[str, Outputs] = {}
        self._reference = Reference(classes=chain.task.classes, _shelf=CachedStatistics(self.cache, self.device))

    @cached_property
    def class_names(self) -> Sequence[str] | None:
        """The classes that the model predicts, in order, if it says or was trained here."""
        named = next((stage.classes for stage in reversed(self.chain.own) if stage.classes is not None), None)
        return self.chain.task.classes if named is None and is_trained(self.chain.model) else named

    @cached_property
    def columns(self) -> dict[str, int]:
        """The head's column for each ID class; empty if they cannot be matched."""
        width = self.chain.shapes["logits"][-1] if "logits" in self.chain.shapes else len(self.chain.task.classes)
        return head_columns(self.class_names, width, self.plan.id_sets)

    @cached_property
    def offered(self) -> set[str]:
        """All that a method may list in `needs`."""
        chain, sets = self.chain, self.plan.sets
        names = set(chain.shapes)
        if chain.task.bags:
            pooled = {name for stage in chain.stages[chain.pooling :] for name in stage.shapes}
            names = {"instances", *(names & pooled), *(INSTANCES + name for name in names - pooled)}
        names |= {role for role in ("train", "val") if f"id.{role}" in sets}
        names |= {"inputs"} if chain.task.example is not None and chain.stages else set()
        names |= {"head"} if {"features", "logits"} <= names and self._declared_head() else set()
        labelled = any(sets[key].classes_present for key in ("id.train", "id.val") if key in sets)
        return names | set(self._numberings if labelled else ())

    def require(self, method: Postprocessor) -> None:
        # What the model lacks is named first, since no more data would help.
        for name in sorted(method.needs, key=lambda name: (name in ("labels", "targets"), name in ("train", "val"))):
            if name not in self.offered:
                raise Skip(lack(name))

    def outputs(self, key: str, probes: Sequence[Probe] = (), labelled: bool = False) -> Outputs:
        memo = key_of(key, identity(list(probes)), labelled)
        if memo not in self._outputs:
            samples = self.plan.sets[key]
            numberings = self._numberings if labelled and samples.classes_present else {}
            self._outputs[memo] = self.chain.outputs(samples, key, numberings, probes)
        return self._outputs[memo]

    def reference(self, probes: Sequence[Probe], seed: int) -> Reference:
        train, val = (
            self.outputs(key, probes, True) if key in self.plan.sets else None for key in ("id.train", "id.val")
        )
        head = (lambda: self.head) if "head" in self.offered else None
        return replace(self._reference, _train=train, _val=val, _head=head, seed=seed)

    @cached_property
    def head(self) -> Head:
        batch = self.outputs("id.test").batch(np.arange(min(256, len(self.plan.sets["id.test"]))))
        declared = self._declared_head()
        assert declared
        head = Head(declared.weight.detach().float().to(self.device), declared.bias.detach().float().to(self.device))
        if head.weight.shape != (*batch.logits.shape[1:], *batch.features.shape[1:]):
            raise Skip("the head does not reproduce the model's logits: its shape differs")
        error = float((head(batch.features) - batch.logits).abs().max())
        if error > HEAD_TOLERANCE[self.chain.hardware.precision] * max(1.0, float(batch.logits.abs().max())):
            raise Skip(f"the head does not reproduce the model's logits: they differ by up to {error:.3g}")
        return head

    @cached_property
    def accuracy(self) -> float | None:
        """Percent, on the labelled samples of `id.test`. It is the model's own, whatever the detector."""
        samples = self.plan.sets["id.test"]
        labelled = samples.labels >= 0
        if not (self.predicts and self.columns and labelled.any()):
            return None
        return 100 * float((self.predictions("id.test") == samples.labels_in(self.columns))[labelled].mean())

    @property
    def predicts(self) -> bool:
        return bool({"predictions", "logits"} & self.offered)

    def predictions(self, key: str) -> np.typing.NDArray[np.int64]:
        outputs = self.outputs(key)
        if "predictions" not in self.offered:
            outputs = outputs.derive(predictions=lambda batch: batch.logits.argmax(-1))
        return outputs.load("predictions").cpu().numpy().astype(np.int64)

    @property
    def _numberings(self) -> dict[str, dict[str, int]]:
        labels = {"labels": {name: position for position, name in enumerate(self.chain.task.classes)}}
        return labels | ({"targets": self.columns} if self.columns else {})

    def _declared_head(self) -> Head | None:
        last = next((stage for stage in reversed(self.chain.stages) if "logits" in stage.shapes), None)
        return None if last is None else last.head()
