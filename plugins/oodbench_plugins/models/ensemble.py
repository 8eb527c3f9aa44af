"""Several networks run as one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oodbench import Batch, Model, Stage, Task, UserError


class Ensemble(Model):
    """Classifiers that share their preprocessing and classes. Yields `member_logits`, and their mean as `logits`."""

    members: list[Model] | None = None
    of: Model | None = None  # in place of `members`: one model, loaded from each of `checkpoints`
    checkpoints: list[Path] | None = None

    watches_files = True

    def validate(self) -> None:
        if bool(self.members) == bool(self.of) or bool(self.of) != bool(self.checkpoints):
            raise ValueError("give either `members`, a list of models, or `of`, one model, with its `checkpoints`")
        if self.of and "checkpoint" not in self.of.params:
            raise ValueError("the model under `of` takes no checkpoint; list the models under `members`")
        models = self.models()
        if len(models) < 2:
            raise ValueError("an ensemble needs two or more members")
        if any(model.base() or type(model).train is not Model.train for model in models):
            raise ValueError("members must be whole, pretrained networks, with no backbone and no training")

    def models(self) -> list[Model]:
        if self.of:
            return [self.of.fresh(checkpoint=path) for path in self.checkpoints or ()]
        return self.members or []

    def build(self, task: Task) -> Stage:
        stages: list[Stage] = []
        for number, model in enumerate(self.models(), 1):
            stage = model.build(task)
            if not isinstance(stage, Stage) or "logits" not in stage.shapes:
                raise UserError(f"Member {number} of the ensemble is not a single stage that gives logits. Remove it.")
            stages.append(stage)
            own, first = _traits(stage), _traits(stages[0])
            if differing := [trait for trait in own if own[trait] != first[trait]]:
                detail = "" if differing[0] == "classes" else f": {own[differing[0]]} against {first[differing[0]]}"
                raise UserError(
                    f"Members {number} and 1 of the ensemble differ in their {differing[0]}{detail}. "
                    "Choose networks with the same classes, and give them the same `preprocess`."
                )
        return Members(stages)


def _traits(stage: Stage) -> dict[str, Any]:
    return {
        "number of classes": stage.shapes["logits"][0],
        "classes": tuple(stage.classes or ()),
        "preprocessing": getattr(stage, "recipe", None),
    }


class Members(Stage):
    def __init__(self, stages: Sequence[Stage]) -> None:
        super().__init__()
        self.stages, self.members = list(stages), nn.ModuleList(stages)
        self.classes, logits = stages[0].classes, stages[0].shapes["logits"]
        self.shapes = {"logits": logits, "member_logits": (len(stages), *logits)}

    @property
    def input_std(self) -> Tensor | float:  # type: ignore[override]
        return self.stages[0].input_std

    def prepare(self, sample: Any, rng: np.random.Generator | None) -> Any:
        return self.stages[0].prepare(sample, rng)

    def collate(self, prepared: list[Any]) -> Mapping[str, Tensor]:
        return self.stages[0].collate(prepared)

    def normalize(self, prepared: Tensor) -> Tensor:
        return self.stages[0].normalize(prepared)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = torch.stack([stage(batch)["logits"] for stage in self.stages], 1)
        return {"logits": logits.mean(1), "member_logits": logits}

    def for_inference(self, count: int) -> Stage:
        return Members([stage.for_inference(count) for stage in self.stages])

    def extra_repr(self) -> str:
        return self.stages[0].extra_repr()
