"""A model that has been built: its stages, after those of its base, and the passes that they make."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from torch import nn

from oodbench.adapters.logits import ProperLogits
from oodbench.contract.network import Head, Network, Stage, Task
from oodbench.contract.outputs import Column, Outputs
from oodbench.contract.plugins import Model, Probe
from oodbench.data.samples import Samples
from oodbench.errors import Skip
from oodbench.inference.hardware import Hardware
from oodbench.inference.inputs import inputs_of
from oodbench.inference.labels import given_classes
from oodbench.inference.passes import Forward, Pass, run_stages, start_probe

# These speak for one head. A model that builds on another does not inherit them.
PREDICTIONS = frozenset({"logits", "predictions"})

# Makes the column that holds a pass's outputs on some samples, given what the pass reads.
ColumnMaker = Callable[[Pass, Samples, Outputs], Column]


def trains(model: Model) -> bool:
    return type(model).train is not Model.train


def is_trained(model: Model | None) -> bool:
    """Whether it or one of its bases trains, so that the seed matters."""
    return model is not None and (trains(model) or is_trained(model.base()))


class BuiltModel:
    """`count` is the number of samples ahead, which decides whether a quicker form of the stages pays."""

    def __init__(
        self, plugin: Model, base: BuiltModel | None, task: Task, seed: int, label: str, hardware: Hardware, count: int
    ) -> None:
        self.plugin, self.base, self.label, self.hardware, self.count = plugin, base, label, hardware, count
        self.task = replace(task, shapes=base.shapes) if base else task
        self.seed, self.trains = seed if is_trained(plugin) else 0, trains(plugin)
        self.classes = given_classes(plugin)  # those of the logits, in order, if the spec says
        if self.classes and self.trains:
            self.task = replace(self.task, classes=self.classes)
        self.lineage: list[BuiltModel] = [*(base.lineage if base else ()), self]
        with hardware.seeded(self.seed):
            built = plugin.build(self.task)
        self.own = [built] if isinstance(built, Stage) else list(built)
        self.module = nn.ModuleList(self.own).eval()
        self.own += self._corrections()
        self.stages: list[Stage] = [stage for model in self.lineage for stage in model.own]
        self.start = len(self.stages) - len(self.own)
        yielded = {name: shape for stage in self.own for name, shape in stage.shapes.items()}
        self.hidden: frozenset[str] = (
            PREDICTIONS.difference(yielded) if yielded else base.hidden if base else frozenset()
        )
        self.shapes: dict[str, tuple[int, ...]] = {
            name: shape for name, shape in {**self.task.shapes, **yielded}.items() if name not in self.hidden
        }
        self.pooling = next((i for i, stage in enumerate(self.stages) if stage.pools), len(self.stages))
        if self.pooling < len(self.stages) and not task.bags:
            raise Skip("the model pools bags, and the data holds single samples")
        first = self.stages[0] if self.stages and task.example is not None else None
        self.example = {} if first is None else first.collate([first.prepare(task.example, None)])
        # Stages in a row share a pass, so what they hand on stays on the device. Bags take a second one.
        cuts = sorted({self.start, max(self.start, self.pooling), len(self.stages)})
        self.own_passes = [self._stage_pass(start, stop) for start, stop in pairwise(cuts)]
        self.passes: list[Pass] = [each for model in self.lineage for each in model.own_passes]
        self.depth = len(self.passes) - len(self.own_passes)
        self._quick: list[Stage] | None = None

    def _corrections(self) -> list[Stage]:
        """A stage that makes logits of what is given in their place, if one is needed."""
        last = next((stage for stage in reversed(self.own) if "logits" in stage.shapes), None)
        shape = last.shapes["logits"] if last else None if self.own or self.base else self.task.shapes.get("logits")
        if shape is None or self.task.logit_form is None or self.trains:
            return []
        form = self.task.logit_form if not self.base and (last is None or last.keeps_logits) else "logits"
        if (width := math.prod(shape)) > 1 and form == "logits":
            return []
        self.module.append(stage := ProperLogits(form, width, last.head() if last else None))
        return [stage]

    def head(self) -> Head | None:
        """As the last stage with logits declares it."""
        return next((stage.head() for stage in reversed(self.stages) if "logits" in stage.shapes), None)

    def expect(self, count: int) -> None:
        if count > 2 * self.count and self._quick in (None, self.own):
            self.count, self._quick = count, None

    def quick(self) -> list[Stage]:
        """All the stages, each in its quickest form for passes without gradients."""
        if self._quick is None:
            self._quick = [stage.for_inference(self.count) for stage in self.own]
        return [*(self.base.quick() if self.base else ()), *self._quick]

    def probe_pass(self, probe: Probe, label: str) -> Pass:
        network = Network(self.stages[: self.pooling if probe.per_instance else None], self.hidden)
        start = partial(start_probe, probe, network, self.quick)
        return Pass(label, probe.outputs(network), probe, start, probe.per_instance, self.example, self.hardware)

    def inputs(self, samples: Samples, view: int = 0) -> Outputs:
        return inputs_of(samples, self.stages[0] if self.stages else None, list(self.example), view, self.hardware)

    def outputs(self, samples: Samples, column: ColumnMaker, probes: Sequence[Pass] = (), view: int = 0) -> Outputs:
        """Nothing is computed until a column is asked for rows."""
        start = outputs = self.inputs(samples, view)
        for each in (*self.passes, *probes):
            upstream = start if each in probes else outputs
            if each.per_instance and upstream.membership:
                made = column(each, samples.instances, upstream.membership.instances)
            else:
                made = column(each, samples, upstream)
            outputs = outputs.extended(dict.fromkeys(each.names, made), each.per_instance)
        return outputs.to(self.hardware.scoring_device, without=self.hidden)

    def _stage_pass(self, start: int, stop: int) -> Pass:
        def forward() -> Forward:
            return partial(run_stages, self.quick()[start:stop])

        stages = self.stages[start:stop]
        names = list({name: None for stage in stages for name in stage.shapes})
        example = self.example if start == 0 else {}
        return Pass(self.label, names, stages, forward, start < self.pooling, example, self.hardware)
