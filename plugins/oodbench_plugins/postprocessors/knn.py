"""The distance to the k-th nearest training feature."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from oodbench import Batch, Postprocessor, Reference, Skip
from oodbench_plugins.postprocessors import faiss_index
from oodbench_plugins.postprocessors.features import unit_features


class KNN(Postprocessor):
    """Minus the squared distance to the k-th nearest training feature, all of length 1."""

    paper = "Sun et al. 2022"
    grid = {"k": [50, 100, 200, 500, 1000]}
    needs = ("features", "train")

    k: Annotated[int, Field(gt=0)] = 50
    index: str | None = None  # a faiss factory string, such as IVF4096,PQ64; by default the search is exact
    search: str | None = None  # the index's search settings, such as nprobe=32

    _loaded: object = None

    def validate(self) -> None:
        if self.search and self.index is None:
            raise ValueError("search sets up a faiss index, so it needs index")

    def fit(self, data: Reference) -> None:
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
        return -faiss_index.kth_distance(self._loaded, queries, self.k)
