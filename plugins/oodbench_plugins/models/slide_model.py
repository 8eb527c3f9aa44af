"""The manual has `SlideModel` imported from here as well as from `oodbench`."""

from oodbench import SlideModel

__all__ = ["SlideModel"]
