"""A model made ready from a detector's file, with no data set and no lasting cache."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor, nn

from oodbench.caching.cache import Cache
from oodbench.contract.plugins import Model
from oodbench.errors import UserError
from oodbench.extraction.chain import Chain, Workshop

Weights = Mapping[str, Tensor]


def trained_weights(chain: Chain) -> list[Weights | None]:
    """For the model and each of its bases, from the first, the weights that were trained here."""
    return [nn.ModuleList(link.own).state_dict() if link.trains else None for link in chain.lineage]


class Restored(Chain):
    def __init__(self, workshop: Workshop, model: Model, seed: int, trained: Sequence[Weights | None]) -> None:
        base = model.base()
        below = None if base is None else Restored(workshop, base, seed, trained[:-1])
        self.stored = trained[-1]
        # As in a run, a model that nothing trains is built from the seed 0.
        super().__init__(workshop, model, below, seed if any(trained) else 0, "the model")

    def _train(self, module: nn.Module, key: str) -> None:
        try:
            module.load_state_dict(self.stored or {})
        except RuntimeError as error:
            raise UserError(
                f"{type(self.model).__name__} has changed since the export, and the stored weights no longer fit it. "
                "Export the detector again."
            ) from error

    @contextmanager
    def working(self) -> Iterator[None]:
        """Outputs are kept only while inside, so a detector that serves for months does not fill a disk."""
        with tempfile.TemporaryDirectory() as folder, self.hardware.in_use():
            self.workshop.cache = Cache(Path(folder))
            for link in self.lineage:
                vars(link).pop("own_steps", None)
                link._probes.clear()
            yield
