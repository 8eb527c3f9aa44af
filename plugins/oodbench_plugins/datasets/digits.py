"""The small handwritten digits that come with scikit-learn."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from oodbench import Dataset, Samples

_WHITE = 16


class Digits(Dataset):
    """scikit-learn's 1,797 handwritten digits, as 8×8 images; needs no download."""

    watches_files = True

    def load(self, root: Path) -> Samples:
        digits = load_digits()
        return Samples.from_images(np.rint(digits.images * (255 / _WHITE)).astype(np.uint8), digits.target)
