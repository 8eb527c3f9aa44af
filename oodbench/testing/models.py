"""The contract of a model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from oodbench.contract.batch import INSTANCES, Batch, lack
from oodbench.contract.network import Network
from oodbench.contract.plugins import Model
from oodbench.engine.outputs import ModelOutputs
from oodbench.errors import FAILURES, Skip, UserError, explain
from oodbench.testing.fixtures import KINDS, TEST, Kind, outputs_of
from oodbench.testing.report import Outcome, Report, Violation
from oodbench.testing.watching import left_alone

ROUNDING = 1e-3  # of an output's largest size
ROWS = np.arange(4)


def check_model(model: Model, name: str) -> Report:
    """On the first kind of data that the model does not refuse."""
    refusals: dict[str, BaseException] = {}
    for kind in KINDS:
        try:
            with outputs_of(kind, model) as run:
                subject = Checks(model, kind, run)
                checks = {
                    "finite outputs of the declared shapes": subject.finite,
                    "head gives the logits": subject.head,
                    "independent of batch and order": subject.independent,
                    "repeatable build and training": subject.repeatable,
                    "inputs left alone": subject.harmless,
                }
                report = Report.of(name, f"made-up {kind}", checks)
            if report.outcomes[0].status != "not checked":
                return report
            refusals[kind] = Skip(report.outcomes[0].detail)
        except FAILURES as error:
            refusals[kind] = error
    # A message for the user is a refusal of the data. Anything else is a fault, unless another kind of data will do.
    faults = [error for error in refusals.values() if not isinstance(error, Skip | UserError)]
    reasons = {str(error).removeprefix("models.model: "): kind for kind, error in reversed(refusals.items())}
    detail = " ".join(f"On {kind}: {reason}" for reason, kind in reversed(reasons.items()))
    outcome = Outcome("builds", "failed", explain(faults[0])) if faults else Outcome("builds", "not checked", detail)
    return Report(name, "made-up data", [outcome])


@dataclass
class Checks:
    model: Model
    kind: Kind
    run: ModelOutputs

    @cached_property
    def outputs(self) -> dict[str, Tensor]:
        return self._named(self.run.on(TEST).take(ROWS).batch(ROWS))

    def finite(self) -> None:
        model = self.run.model
        if self.kind.endswith("images") and not model.stages:
            raise Skip("it has no stage that reads images")
        for name, values in self.outputs.items():
            if tuple(values.shape[1:]) != tuple(declared := model.shapes[name]):
                raise Violation(
                    f"a row of `{name}` has the shape {tuple(values.shape[1:])}, but `shapes` says {declared}."
                )
            if not values.isfinite().all():
                raise Violation(f"`{name}` holds an infinity.")

    def head(self) -> None:
        if "head" not in self.run.offered:
            raise Skip(f"it {lack('head')}")
        try:
            self.run.checked_head()
        except Skip as reason:
            raise Violation(f"{reason}. Return the layer that reads `features`, or None.") from reason

    def independent(self) -> None:
        network = Network(self.run.model.stages, self.run.model.hidden)
        alone = [self._named(network(self._start([row]))) for row in ROWS[::-1]][::-1]
        if name := self._differing({name: torch.cat([each[name] for each in alone]) for name in self.outputs}):
            raise Violation(
                f"`{name}` differs when a sample is run alone. Use nothing of the other rows, and no chance."
            )

    def repeatable(self) -> None:
        with outputs_of(self.kind, self.model) as again:
            if name := self._differing(self._named(again.on(TEST).take(ROWS).batch(ROWS))):
                raise Violation(
                    f"`{name}` differs after a second build. Draw all random numbers from torch's generator."
                )

    def harmless(self) -> None:
        with left_alone(batch := self._start(ROWS.tolist()), "`forward`"):
            Network(self.run.model.stages)(batch)

    def _start(self, rows: list[int]) -> Batch:
        """What the first stage reads, with none of the cached outputs."""
        return self.run.model.inputs(self.run.plan.sets[TEST]).batch(rows)

    def _named(self, batch: Batch) -> dict[str, Tensor]:
        def read(name: str) -> Tensor:
            pooled = name in batch and not name.startswith(INSTANCES)
            return batch[name] if pooled else batch.instances[name.removeprefix(INSTANCES)]

        return {name: read(name) for name in self.run.model.shapes}

    def _differing(self, others: dict[str, Tensor]) -> str | None:
        for name, values in self.outputs.items():
            if (others[name] - values).abs().max() > ROUNDING * values.abs().max():
                return name
        return None
