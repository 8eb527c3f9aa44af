"""Images of more than 8 bits. Their files do not say what is white, so a whole set has to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oodbench.errors import DataError

Range = tuple[float, float]  # black and white

WHITES = {"integers": (255, 1023, 4095, 16383, 65535), "floats": (1, 255, 1023, 4095, 16383, 65535)}
OVERSHOOT = {"integers": 0.0, "floats": 0.1}  # of the range; resampling and filters leave floats a little outside it
# A set is in doubt if more than a share of its files would stay below this part of white.
DARK, DARK_SHARE = 1 / 16, 0.1


def kind_of(values: NDArray[Any]) -> str:
    return "floats" if values.dtype.kind == "f" else "integers"


def own_white(values: NDArray[Any]) -> int:
    """For a file that belongs to no set: that of its type, or for types that have none, the least that holds it."""
    if values.dtype.kind == "f":
        return 1 if values.max() <= 1 else 255
    return 255 if values.dtype.itemsize > 2 and values.max() <= 255 else 65535


@dataclass(frozen=True)
class Scale:
    ranges: dict[str, Range]  # by the kind of values
    stated: bool = False  # by the user, so that values beyond it are clipped and not refused

    @classmethod
    def given(cls, pixel_range: Range) -> Scale:
        black, white = map(float, pixel_range)
        if not -np.inf < black < white < np.inf:
            raise DataError(f"pixel_range: {list(pixel_range)} must rise from black to white, as in [0, 4095].")
        return cls(dict.fromkeys(WHITES, (black, white)), stated=True)

    def eight_bits(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        kind, low, high = kind_of(values), values.min(), values.max()
        black, white = self.ranges.get(kind) or (0, own_white(values))
        room = OVERSHOOT[kind] * (white - black) if kind in self.ranges else 0
        within = self.stated or black - room <= low <= high <= white + room
        if not np.isfinite([low, high]).all() or not (within or kind in self.ranges):
            raise ValueError(f"its values run from {low} to {high}, so black and white are not known")
        if not within:
            raise ValueError(f"its values run from {low} to {high}, beyond the scale of {black:g} to {white:g}")
        if kind == "floats":
            levels = np.rint((values - black) * (255 / (white - black)))
        else:
            levels = np.floor((values.astype(np.float64) - black) * 256 / (white - black + 1))
        return np.asarray(levels.clip(0, 255), np.uint8)


def usual_range(kind: str, low: float, peaks: NDArray[np.float64]) -> Range | None:
    """The range that the peaks of a set's files bear out, if one does. Black files fit any."""
    high, room = peaks.max(), OVERSHOOT[kind]
    white = next((white for white in WHITES[kind] if high <= white * (1 + room)), None)
    if white is None or low < -room * white:
        return None
    # A set that leaves its top bit unused may as well be a dim one of more bits.
    filled = white in (1, 65535) or high > white / 2
    dark = np.mean(peaks[peaks > 0] <= white * DARK)
    return (0.0, float(white)) if filled and dark <= DARK_SHARE else None
