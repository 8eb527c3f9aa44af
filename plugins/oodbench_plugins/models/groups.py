"""Which classes form a group."""

from collections.abc import Mapping, Sequence
from typing import Literal

from oodbench import UserError
from oodbench_plugins.models.imagenet_classes import wordnet_ids

Groups = Literal["imagenet"] | dict[str, list[str | int]]

# The groups of Huang and Li (2021), by position among the sorted WordNet ids.
IMAGENET_GROUPS = {
    "animal": [*range(398)],
    "artifact": [*range(398, 415), *range(416, 919), 921],
    "geological formation": [970, *range(972, 977), 978, 979, 980],
    "fungus": [*range(991, 998)],
    "miscellaneous": [415, 919, 920, *range(922, 948), *range(949, 970), 971, 999],
    "natural object": [948, 977, 984, *range(987, 991), 998],
    "person": [981, 982, 983],
    "plant": [985, 986],
}


def group_classes(groups: Groups, classes: Sequence[str]) -> list[list[int]]:
    """For each group that has any of these classes, their positions. Every class must be in exactly one."""
    named = _imagenet_groups(classes) if groups == "imagenet" else groups
    homes: dict[str, str] = {}
    for group, members in named.items():
        for name in map(str, members):
            if homes.setdefault(name, group) != group:
                raise UserError(f"groups: the class '{name}' is in both '{homes[name]}' and '{group}'. Keep it in one.")
    if homeless := [name for name in classes if name not in homes]:
        raise UserError(
            f"{len(homeless):,} ID classes, such as '{homeless[0]}', are in "
            + ("none of ImageNet's groups. " if groups == "imagenet" else "no group. ")
            + f"List every class under `groups`, as in groups: {{first: [{homeless[0]}, ...], second: [...]}}."
        )
    found = ([position for position, name in enumerate(classes) if homes[name] == group] for group in named)
    return [positions for positions in found if positions]


def _imagenet_groups(classes: Sequence[str]) -> Mapping[str, Sequence[str | int]]:
    # Numbers stand for ImageNet's classes only if all of them are there: the digit 3 is no animal.
    if set(classes) == set(map(str, range(1000))):
        return IMAGENET_GROUPS
    names = wordnet_ids(1000) or ()
    return {group: [names[index] for index in indices] for group, indices in IMAGENET_GROUPS.items()}
