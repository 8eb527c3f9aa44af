"""Street View House Numbers, from its MATLAB files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from scipy.io import loadmat

from oodbench import Dataset, Download, Samples
from oodbench_plugins.datasets.published import counted, locate, parsing

_COUNTS = {"train": 73_257, "test": 26_032, "extra": 531_131}
_MD5 = {
    "train": "e26dedcc434d2e4c54c9b2d4a06d8373",
    "test": "eb5a983be6a315427106f1b164d9cef3",
    "extra": "a93ce644f1a588dc4d68dda5feec44a7",
}


class SVHN(Dataset):
    """Street View House Numbers: 32×32 photographs of digits."""

    split: Literal["train", "test", "extra"] = "test"

    watches_files = True

    def load(self, root: Path) -> Samples:
        file = locate(f"SVHN {self.split}", root, [self._name, f"svhn/{self._name}", f"SVHN/{self._name}"])
        with parsing(file, "a MATLAB file of SVHN"):
            stored = loadmat(file)
            images = np.ascontiguousarray(stored["X"].transpose(3, 0, 1, 2))
            digits = stored["y"].ravel() % 10  # the file calls zero 10
        return counted(Samples.from_images(images, digits, [file]), _COUNTS[self.split], file)

    def downloads(self) -> Sequence[Download]:
        return [Download(f"http://ufldl.stanford.edu/housenumbers/{self._name}", self._name, _MD5[self.split])]

    @property
    def _name(self) -> str:
        return f"{self.split}_32x32.mat"
