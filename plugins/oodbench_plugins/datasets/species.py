"""Species (Hendrycks et al. 2022)."""

from pathlib import Path
from typing import Literal

from oodbench import Dataset, Samples
from oodbench_plugins.datasets.folder import read_folder
from oodbench_plugins.datasets.published import locate

_REMEDY = (
    "Download it by hand from https://drive.google.com/drive/folders/1j6l7jfGbKL5P5acwKVyktn4y8bWSTeAJ "
    "and unpack it as species/<group>/<species>/<image>."
)


class Species(Dataset):
    """One of the ten groups of Species: photographs of organisms that are not ImageNet's classes."""

    group: Literal[
        "amphibians",
        "arachnids",
        "fish",
        "fungi",
        "insects",
        "mammals",
        "microorganisms",
        "mollusks",
        "plants",
        "protozoa",
    ]

    watches_files = True

    def load(self, root: Path) -> Samples:
        return read_folder(locate(f"Species ({self.group})", root, [f"species/{self.group}"], _REMEDY))
