"""NINCO (Bitterwolf et al. 2023)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from oodbench import Dataset, Download, Samples
from oodbench_plugins.datasets.folder import read_folder
from oodbench_plugins.datasets.published import counted, locate

_ADDRESS = "https://zenodo.org/record/8013288/files/NINCO_all.tar.gz"
_CLEANED = "NINCO/NINCO_popular_datasets_subsamples"
_SUBSETS = {
    "ood-classes": ("NINCO/NINCO_OOD_classes", 5_879),
    "unit-tests": ("NINCO/NINCO_OOD_unit_tests", 6_800),
    "360openset": (f"{_CLEANED}/360OpenSet", 236),
    "cood": (f"{_CLEANED}/COOD", 212),
    "imagenet-1k-ood": (f"{_CLEANED}/ImageNet_1k_OOD_400_ood", 235),
    "imagenet-o": (f"{_CLEANED}/ImageNet_O", 309),
    "inaturalist": (f"{_CLEANED}/iNaturalist_OOD_Plants", 383),
    "openimage-o": (f"{_CLEANED}/OpenImage_O", 368),
    "places": (f"{_CLEANED}/Places", 153),
    "species": (f"{_CLEANED}/Species", 172),
    "ssb-easy": (f"{_CLEANED}/SSB_easy", 151),
    "ssb-hard": (f"{_CLEANED}/SSB_hard", 208),
    "textures": (f"{_CLEANED}/Textures", 288),
}


class NINCO(Dataset):
    """NINCO's 64 classes, checked to hold no ImageNet object, or one of its cleaned samples of other OOD sets."""

    subset: Literal[
        "ood-classes",
        "unit-tests",
        "360openset",
        "cood",
        "imagenet-1k-ood",
        "imagenet-o",
        "inaturalist",
        "openimage-o",
        "places",
        "species",
        "ssb-easy",
        "ssb-hard",
        "textures",
    ] = "ood-classes"

    watches_files = True

    def load(self, root: Path) -> Samples:
        place, count = _SUBSETS[self.subset]
        openood_copy = ["images_largescale/ninco"] if self.subset == "ood-classes" else []
        folder = locate(f"NINCO ({self.subset})", root, [place, *openood_copy])
        return counted(read_folder(folder), count, folder)

    def downloads(self) -> Sequence[Download]:
        return [Download(_ADDRESS, _SUBSETS[self.subset][0], "b9ffae324363cd900a81ce3c367cd834", unpack_to=".")]
