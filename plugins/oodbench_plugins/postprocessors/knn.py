"""The distance to the k-th nearest training feature."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import Field
from torch import Tensor

from oodbench import Batch, Outputs, Postprocessor, Reference, Skip
from oodbench_plugins.postprocessors import faiss_index
from oodbench_plugins.postprocessors.features import unit_features
from oodbench_plugins.postprocessors.sizes import PUBLISHED_SAMPLES, class_size

USUAL_K = 50


class KNN(Postprocessor):
    """Minus the squared distance to the k-th nearest training feature, all of length 1."""

    paper = "Sun et al. 2022"
    grid = {"k": [50, 100, 200, 500, 1000]}
    needs = ("features", "train")

    k: Annotated[int, Field(gt=0)] | None = None  # by default 50, or less for a small bank or small classes
    index: str | None = None  # a faiss factory string, such as IVF4096,PQ64; by default the search is exact
    search: str | None = None  # the index's search settings, such as nprobe=32

    _loaded: object = None

    def validate(self) -> None:
        if self.search and self.index is None:
            raise ValueError("search sets up a faiss index, so it needs index")

    def grid_for(self, data: Reference) -> Mapping[str, Sequence[int]]:
        """Where k nears the size of a class, the k-th neighbour of an ID sample is of another class."""
        default = _default_k(data.train)
        if default == USUAL_K and len(data.train) >= PUBLISHED_SAMPLES:
            return self.grid
        most = min(len(data.train) // 20, class_size(data.train) // 2)
        return {"k": sorted({default, *(k for k in (1, 2, 5, 10, 20, *self.grid["k"]) if k <= most)})}

    def fit(self, data: Reference) -> None:
        self.k = self.k or _default_k(data.train)
        unit = data.derive(features=unit_features)
        if self.index is None:
            self.neighbours = unit.neighbours(self.k)
        elif self.k > len(unit.train):
            raise Skip(f"k = {self.k} is above the bank's {len(unit.train):,} samples")
        else:
            self.serialised = data.shared(faiss_index.build, unit.train, self.index)

    def score(self, batch: Batch) -> Tensor:
        queries = unit_features(batch)
        if self.index is None:
            return 2 * self.neighbours(queries)[:, -1].double() - 2
        self._loaded = self._loaded or faiss_index.load(self.serialised, self.search or "")
        assert self.k
        return -faiss_index.kth_distance(self._loaded, queries, self.k)


def _default_k(bank: Outputs) -> int:
    return max(1, min(USUAL_K, len(bank) // 100, class_size(bank) // 4))
