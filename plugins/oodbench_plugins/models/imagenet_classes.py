"""The classes of ImageNet's heads."""

from functools import cache
from typing import TypeVar

from oodbench import Stage

S = TypeVar("S", bound=Stage)


@cache
def wordnet_ids(count: int) -> tuple[str, ...] | None:
    """The classes of an ImageNet head with so many outputs, if there is one."""
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset({"num_classes": count})
    return tuple(ImageNetInfo(subset).label_names()) if subset else None


def with_wordnet_ids(stage: S) -> S:
    stage.classes = wordnet_ids(stage.shapes["logits"][0])
    return stage
