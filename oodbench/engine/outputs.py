"""One model on a plan's data sets, as postprocessors see it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from oodbench.contract.batch import INSTANCES, lack
from oodbench.contract.network import Head
from oodbench.contract.outputs import Outputs
from oodbench.contract.plugins import Postprocessor, Probe
from oodbench.contract.reference import Reference
from oodbench.engine.plan import Plan
from oodbench.engine.statistics import CachedStatistics
from oodbench.errors import FAILURES, Skip, UserError, suggest
from oodbench.inference.extraction import Extractor, labelled
from oodbench.inference.labels import column_orders, id_classes
from oodbench.inference.model import BuiltModel, is_trained
from oodbench.spec.spec import MethodSpec, ModelSpec

# How far the head may be from the logits, as a share of their largest size.
HEAD_TOLERANCE = {"fp32": 2e-3, "tf32": 2e-2, "fp16": 2e-2, "bf16": 5e-2}


class ModelOutputs:
    def __init__(self, plan: Plan, extractor: Extractor, model: BuiltModel, spec: ModelSpec) -> None:
        self.plan, self.extractor, self.model, self.spec = plan, extractor, model, spec
        classes, sets = model.task.classes, plan.sets
        named = next((stage.classes for stage in reversed(model.own) if stage.classes is not None), None)
        # The classes that the model predicts, in order, if the spec or the model says, or it was trained here.
        self.class_names = model.classes or (classes if named is None and is_trained(model.plugin) else named)
        width = model.shapes["logits"][-1] if "logits" in model.shapes else len(self.class_names or classes)
        if model.classes:
            _check_classes(model.classes, width, id_classes(plan.id_sets))
        self.orders = column_orders(self.class_names, width, plan.id_sets)
        self.columns = next(iter(self.orders.values()), {})  # empty if they cannot be matched; see `choose_order`
        # All that a method may list in `needs`.
        self.offered = names = set(model.shapes)
        if model.task.bags:
            pooled = {name for stage in model.stages[model.pooling :] for name in stage.shapes}
            self.offered = {"instances", *(names & pooled), *(INSTANCES + name for name in names - pooled)}
        self.offered |= {role for role in ("train", "val") if f"id.{role}" in sets}
        self.offered |= {"inputs"} if _has_gradients(model) else set()
        self.offered |= {"head"} if {"features", "logits"} <= self.offered and model.head() else set()
        if any(sets[key].classes_present for key in ("id.train", "id.val") if key in sets):
            self.offered |= set(self.numberings)
        self.predicts = bool({"predictions", "logits"} & self.offered)
        self._reference = Reference(classes=classes, _statistics=CachedStatistics(extractor))
        self._head = cache(self.checked_head) if "head" in self.offered else None

    @property
    def numberings(self) -> dict[str, dict[str, int]]:
        labels = {"labels": {name: position for position, name in enumerate(self.model.task.classes)}}
        return labels | ({"targets": self.columns} if self.columns else {})

    def require(self, method: Postprocessor) -> None:
        # What the model lacks is named first, since no more data would help.
        for name in sorted(method.needs, key=lambda name: (name in ("labels", "targets"), name in ("train", "val"))):
            if name not in self.offered:
                raise Skip(lack(name))

    def applicable(self, spec: MethodSpec) -> Postprocessor:
        """The spec's method, unless it is plain without computing that it must be skipped."""
        self.require(method := spec.loaded())
        if spec.grid and not self.plan.tunable:
            raise Skip("its grid needs `tuning` and `id.val`, which are missing")
        return method

    def needed(self, part: BuiltModel, sampled: bool) -> list[tuple[str, int]]:
        """The sets and views that the model, or one of its bases, is sure to be read on.

        With `sampled`, also those of which a method or training may read only some rows, or none.
        """
        plan, above = self.plan, [m for m in self.model.lineage[self.model.lineage.index(part) + 1 :] if m.trains]
        views = max((model.plugin.views_needed() for model in above), default=0)
        keys = {"id.test"} if self.predicts and plan.sets["id.test"].classes_present else set()
        keys |= {"id.train", "id.val"} if above and sampled else {"id.train"} if above and not views else set()
        for spec in self.spec.methods:
            with suppress(*FAILURES):  # its entry will say why
                if not (method := self.applicable(spec)).probes() or sampled:
                    keys |= {*plan.scored, *(("id.val", "tuning") if spec.points(plan.tunable) else ())}
                keys |= {f"id.{role}" for role in ("train", "val") if sampled and role in method.needs}
        return [(key, 0) for key in plan.sets if key in keys] + [("id.train", view + 1) for view in range(views)]

    def on(self, key: str, probes: Sequence[Probe] = ()) -> Outputs:
        return self.extractor.outputs(self.model, self.plan.sets[key], key, probes)

    def reference(self, probes: Sequence[Probe], seed: int) -> Reference:
        def with_labels(key: str) -> Outputs | None:
            if (samples := self.plan.sets.get(key)) is None:
                return None
            return labelled(self.on(key, probes), samples, **(self.numberings if samples.classes_present else {}))

        train, val = with_labels("id.train"), with_labels("id.val")
        return replace(self._reference, _train=train, _val=val, _head=self._head, seed=seed)

    def checked_head(self) -> Head:
        declared, test = self.model.head(), self.on("id.test")
        assert declared
        batch = (first := test.take(np.arange(min(256, len(test))))).batch(np.arange(len(first)))
        head = Head(declared.weight.detach().float().to(test.device), declared.bias.detach().float().to(test.device))
        if head.weight.shape != (*batch.logits.shape[1:], *batch.features.shape[1:]):
            raise Skip("the head does not reproduce the model's logits: its shape differs")
        error = float((head(batch.features) - batch.logits).abs().max())
        if error > HEAD_TOLERANCE[self.model.hardware.precision] * max(1.0, float(batch.logits.abs().max())):
            raise Skip(f"the head does not reproduce the model's logits: they differ by up to {error:.3g}")
        return head


def _has_gradients(model: BuiltModel) -> bool:
    """Token ids have none."""
    return bool(model.example) and model.example["inputs"].dtype not in (torch.int32, torch.int64)


def _check_classes(given: Sequence[str], width: int, present: Sequence[str]) -> None:
    if len(given) != width:
        raise UserError(f"`classes` names {len(given):,}, but the model has {width:,} logits. Name each, in order.")
    if absent := [name for name in present if name not in given]:
        raise UserError(
            f"`classes` lacks {len(absent):,} ID classes, such as '{absent[0]}'. {suggest(absent[0], given[:2000])}"
        )
