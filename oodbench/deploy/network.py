"""A detector's model, run directly: with no data set and no cache."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from oodbench.contract.batch import INSTANCES
from oodbench.contract.network import Task
from oodbench.contract.outputs import Column, Outputs
from oodbench.contract.plugins import Model, Postprocessor
from oodbench.data.samples import Samples, spans
from oodbench.data.sources import Rows
from oodbench.errors import UserError
from oodbench.inference.hardware import Hardware
from oodbench.inference.model import BuiltModel
from oodbench.inference.passes import Pass


def restored(
    plugin: Model, trained: Sequence[Mapping[str, Tensor] | None], task: Task, seed: int, hardware: Hardware
) -> BuiltModel:
    """`trained` has the weights of the model's bases, from the first, and then its own."""
    below = plugin.base()
    base = None if below is None else restored(below, trained[:-1], task, seed, hardware)
    model = BuiltModel(plugin, base, task, seed, "the model", hardware, count=1)
    try:
        if model.trains:
            model.module.load_state_dict(trained[-1] or {})
    except RuntimeError as error:
        raise UserError(
            f"{type(plugin).__name__} has changed since the export, and the stored weights no longer fit it. "
            "Export the detector again."
        ) from error
    model.module.to(hardware.device).requires_grad_(False)
    return model


def outputs_of(model: BuiltModel, method: Postprocessor, samples: Samples) -> Outputs:
    return model.outputs(
        samples, Computed, [model.probe_pass(probe, type(probe).__name__) for probe in method.probes()]
    )


class Computed(Column):
    """The outputs of one pass on a few samples, which stay on the device."""

    def __init__(self, each: Pass, samples: Samples, upstream: Outputs) -> None:
        self.pass_, self.samples, self.upstream = each, samples, upstream
        self.values: dict[str, Tensor] = {}

    def ensure(self, rows: Rows) -> None:
        if not self.values:
            parts = [outputs for _, outputs in self.pass_.run(self.upstream, self.samples.ids)]
            self.values = {name: torch.cat([part[name] for part in parts]) for name in self.pass_.names}

    def read(self, name: str, rows: Rows) -> Tensor:
        bags = self.samples.bags
        return self.values[name][spans(bags.offsets, rows)[0] if bags and name.startswith(INSTANCES) else rows]
