"""The classes that a plugin derives from. Importing this module does not import torch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from oodbench.contract.parameters import Parameters

if TYPE_CHECKING:
    from torch import Tensor

    from oodbench.contract.batch import Batch
    from oodbench.contract.network import Network, Stage, Task
    from oodbench.contract.reference import Reference
    from oodbench.contract.training import Training
    from oodbench.data.samples import Samples


@dataclass(frozen=True)
class Download:
    """One file that `oodbench fetch` brings. Paths are relative to the data root."""

    url: str
    provides: str  # the file or folder that exists once it is fetched
    md5: str | None = None
    unpack_to: str | None = None  # where an archive is unpacked; None keeps the file as it is, at `provides`


@dataclass(frozen=True)
class Architecture:
    """The type of a parameter that names a network: a class, or a function that returns one, that a plugin offers."""

    name: str
    make: Callable[..., Any]
    package: str = ""  # empty for an object in memory

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        from pydantic_core.core_schema import no_info_after_validator_function, str_schema

        return no_info_after_validator_function(lambda _: cls, str_schema())


class Dataset(Parameters):
    """Samples with stable ids, class names and a content fingerprint."""

    classes: list[str | int] | None = None  # keep only these classes
    classes_except: list[str | int] | None = None  # keep only the other classes
    part: tuple[float, float] | None = None  # keep this range of a seeded shuffle; [0, 0.8] and [0.8, 1] are disjoint
    cap: int | None = None  # keep at most this many, chosen at random
    seed: int = 0

    # A promise that every file read is under a Path parameter, given to `Samples.from_files` or passed to `watch`.
    # A finished run is then recognised from the files' sizes and times alone.
    watches_files: ClassVar[bool] = False
    file_suffixes: ClassVar[Sequence[str]] = ()  # of the files that `open_files` reads, in lower case

    def load(self, root: Path) -> Samples:
        """List the samples, without decoding them. `root` is the data root. Raise MissingError if they are absent."""
        raise NotImplementedError

    def downloads(self) -> Sequence[Download]:
        return ()

    def open_files(self, paths: Sequence[Path]) -> Samples:
        """Optional, with `file_suffixes`: loose files as unlabelled samples, for an exported detector to judge."""
        raise NotImplementedError

    def open(self, root: Path) -> Samples:
        """The samples, after the choice of classes, `part` and `cap`. A data set calls this on one that it wraps."""
        from oodbench.data.selection import select

        samples, classes = self.load(root), self.classes
        if self.classes_except is not None:
            others = samples.take(~samples.of_classes(self.classes_except)).classes_present
            excluded = set(map(str, self.classes_except))
            classes = list(others) if classes is None else [name for name in classes if str(name) not in excluded]
        return select(samples, classes, self.part, self.cap, self.seed)


class Model(Parameters):
    """A chain of differentiable stages, frozen or trained, which may continue the chain of another model."""

    classes: list[str | int] | Path | None = None  # the order of the logits: a list, or a file with a name on each line

    watches_files: ClassVar[bool] = False  # as for Dataset
    remedy: ClassVar[str] = "Put it there, or correct the path in the spec."  # for a Path parameter that is missing

    def base(self) -> Model | None:
        """The model whose outputs this one reads. All models with the same base share one pass through it."""
        return None

    def build(self, task: Task) -> Stage | Sequence[Stage]:
        """Make the stages, on the CPU. The random generators are seeded already."""
        raise NotImplementedError

    def views_needed(self) -> int:
        """How many augmented views `train` reads, so that their disk space is planned and workers share them out."""
        return 0

    def train(self, stages: Sequence[Stage], training: Training) -> None:
        """Override to train the stages on `id.train`. It runs once per seed, and the weights are cached."""
        raise NotImplementedError


class Probe(Parameters):
    """Further outputs that take the live network, such as input gradients or inner layers.

    They are computed once per sample and cached, and every method or grid point with an equal probe shares them.
    """

    # On bags, whether to run on each distinct instance, through the stages before the pooling. The outputs are then
    # found under `batch.instances`.
    per_instance: ClassVar[bool] = False

    def outputs(self, network: Network) -> Sequence[str]:
        """The names that `run` returns. Raise Skip if this network will not do."""
        raise NotImplementedError

    def run(self, network: Network, batch: Batch) -> Mapping[str, Tensor]:
        """One row per sample of `batch`, which holds the network's inputs. Gradients are off until turned on."""
        raise NotImplementedError


class Postprocessor(Parameters):
    """An OOD detector. A higher score means in-distribution, and a sample's score never depends on its batch."""

    paper: ClassVar[str] = ""
    grid: ClassVar[Mapping[str, Sequence[Any]]] = {}  # searched when the spec has `tuning` and gives no value

    # What it cannot do without: names of outputs, `train`, `val`, `head`, `inputs` (pixels) or `instances`. This lets
    # `oodbench check` plan; a method that leaves something out is skipped when it first asks for it.
    needs: ClassVar[Sequence[str]] = ()
    random: ClassVar[bool] = False  # whether the run's seed matters

    def probes(self) -> Sequence[Probe]:
        """The probes whose outputs `fit` and `score` read."""
        return ()

    def grid_for(self, data: Reference) -> Mapping[str, Sequence[Any]]:
        """Override to suit the grid to the size of the ID data."""
        return self.grid

    def fit(self, data: Reference) -> None:
        """Learn from ID data. Raise Skip if the parameters are impossible for it.

        What it stores on `self` is exported, so it must be tensors, JSON values, a Head, Outputs, Neighbours,
        other postprocessors, or lists and dicts of these.
        """

    def score(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def score_instances(self, batch: Batch) -> Tensor | None:
        """For a detector that looks inside bags, a score for each of `batch.instances`."""
        return None
