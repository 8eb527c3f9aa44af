"""Zero-shot classification, as CLIP does it."""

from pathlib import Path

from pydantic import PositiveFloat
from torch import Tensor, nn

from oodbench import Batch, DataError, Model, Stage, Task
from oodbench_plugins.models.features import ArrayFile
from oodbench_plugins.models.imagenet_classes import wordnet_ids


class CosineHead(Model):
    """The cosines between an image's embedding and a text embedding for each class."""

    path: Path  # .npz with `embeddings` (C×D) and optional `classes`, their names; or .npy with the embeddings
    backbone: Model | None = None  # leave it out if the data holds features
    scale: PositiveFloat = 100.0  # from cosines to logits

    watches_files = True

    def base(self) -> Model | None:
        return self.backbone

    def build(self, task: Task) -> Stage:
        file = ArrayFile(self.path, "embeddings")
        embeddings = file.matrix(task.feature_width())
        stage = Cosines(embeddings, self.scale)
        if (names := file.arrays.get("classes")) is None:
            stage.classes = wordnet_ids(len(embeddings))
        elif names.shape == (len(embeddings),):
            stage.classes = names.astype(str).tolist()
        else:
            raise DataError(f"{self.path} has {len(embeddings)} embeddings but {names.size} classes. Name each once.")
        return stage


class Cosines(Stage):
    def __init__(self, embeddings: Tensor, scale: float) -> None:
        super().__init__()
        self.directions, self.scale = nn.Parameter(nn.functional.normalize(embeddings)), scale
        self.shapes = {"cosines": (len(embeddings),), "logits": (len(embeddings),)}

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        cosines = nn.functional.normalize(batch.features) @ self.directions.T
        return {"cosines": cosines, "logits": self.scale * cosines}
