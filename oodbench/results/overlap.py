"""Samples that two sets of a run were found to share."""

from collections.abc import Set
from dataclasses import dataclass

TESTED = ("test", "shifted", "ood")
# Public sets hold a few duplicates of each other's images. More than this share is a wrong split.
STRAY_SHARE = 0.01
STRAY_COUNT = 5  # in a small set, where one duplicate is over that share already


@dataclass(frozen=True)
class Overlap:
    first: str  # the key of a set
    second: str
    count: int
    noun: str  # samples, or the instances of bags
    leak: bool  # whether a test set holds more than a few of what a model or method may learn from
    seed: int | None = None  # if the sets differ by seed

    def __str__(self) -> str:
        under = "" if self.seed is None else f" under seed {self.seed}"
        return f"{self.first} and {self.second} share {self.count:,} identical {self.noun}{under}"

    @property
    def note(self) -> str:
        """As it stands under a table."""
        return f"{'Leak' if self.leak else 'Overlap'}: {self}."


def is_leak(roles: Set[str], shared: int, smaller: int) -> bool:
    """For two sets with these roles, of which the smaller has so many samples."""
    learnt_from = roles - {*TESTED, "calibration"}
    stray = max(STRAY_SHARE * smaller, min(STRAY_COUNT, smaller / 10))
    return bool(learnt_from and roles & {*TESTED}) and shared > stray
