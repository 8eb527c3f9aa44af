"""The base of a metric, and what it is given. Importing this module imports neither torch nor NumPy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from oodbench.contract.parameters import Parameters
from oodbench.errors import Skip

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

UNKNOWN, UNLABELLED = -1, -2  # as targets: a class that the model lacks, and no class at all
_LACKING = {
    "predictions": "the model predicts no classes",
    "targets": "id.test has no labels that match the model's classes",
    "confidence": "the model has no logits",
}


@dataclass(frozen=True)
class Scored:
    """One entry's samples of `id.test` and of an OOD set, each in ascending order of score.

    The arrays are read-only. Asking for one that the model or the data lacks raises Skip.
    """

    ids: Mapping[str, NDArray[Any]]
    oods: NDArray[np.float64] | None = None

    @property
    def id_scores(self) -> NDArray[np.float64]:
        return self.ids["scores"]

    @property
    def ood_scores(self) -> NDArray[np.float64]:
        if self.oods is None:
            raise Skip("it reads OOD scores, although its `per_set` is false")
        return self.oods

    @property
    def predictions(self) -> NDArray[np.int32]:
        """The head's column that each ID sample is put in."""
        return self._column("predictions")

    @property
    def confidence(self) -> NDArray[np.float64]:
        """The model's largest softmax probability for each ID sample."""
        return self._column("confidence")

    @property
    def targets(self) -> NDArray[np.int32]:
        """The head's column of each ID sample's label, or -1 for a class that the model lacks."""
        if self.labelled is not self:
            raise Skip("some samples of id.test have no label")
        return self._column("targets")

    @property
    def correct(self) -> NDArray[np.bool_]:
        """Whether each ID sample is classified rightly."""
        return self.predictions == self.targets  # type: ignore[no-any-return]

    @property
    def labelled(self) -> Scored:
        """The same, without the ID samples that have no label."""
        return self._without_unlabelled or self

    @cached_property
    def _without_unlabelled(self) -> Scored | None:
        self._column("predictions")
        known = self._column("targets") != UNLABELLED
        if not known.any():
            raise Skip(_LACKING["targets"])
        return None if known.all() else replace(self, ids={name: each[known] for name, each in self.ids.items()})

    def _column(self, name: str) -> NDArray[Any]:
        if name not in self.ids:
            raise Skip(_LACKING[name])
        return self.ids[name]


class Metric(Parameters):
    """A figure in percent. Its interval and paired test come from computing it again on halves of the samples."""

    label: ClassVar[str] = ""  # the head of its column; by default its name
    higher_is_better: ClassVar[bool] = True
    per_set: ClassVar[bool] = True  # False if it is of id.test alone, and belongs to no OOD set

    def compute(self, data: Scored) -> float:
        """From 0 to 100, whatever the order of tied scores. Raise Skip if it does not apply."""
        raise NotImplementedError

    def sample_size(self, data: Scored) -> int:
        """If it is not `per_set`: how many samples its precision rests on, such as those of a rare kind."""
        return len(data.id_scores)

    def degrees_of_freedom(self, data: Scored) -> float:
        """Of its variance, if that rests on a few scores, as at a threshold in a tail. Fewer widen the interval."""
        return float("inf")
