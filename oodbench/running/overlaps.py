"""Samples that stand in two sets which must be disjoint."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from oodbench.data.samples import Samples
from oodbench.errors import DataError
from oodbench.specs.spec import SetSpec

TESTED = ("test", "shifted", "ood")
# Public test sets hold a few duplicates of their validation images. More than this share is a wrong split.
STRAY_SHARE = 0.01


def drop_shared(specs: Mapping[str, SetSpec], sets: dict[str, Samples]) -> list[str]:
    """If the spec asks for it, take out of `tuning` the samples that it may not share, and say how many."""
    if "tuning" not in sets or not specs["tuning"].drop_shared:
        return []
    others = [samples.digests for key, samples in sets.items() if specs[key].role in ("val", *TESTED)]
    shared = np.isin(sets["tuning"].digests, np.concatenate(others) if others else [])
    if not shared.any() or shared.all():
        return []
    sets["tuning"] = sets["tuning"].take(~shared)
    return [f"tuning: left out {shared.sum():,} samples that id.val or a test set holds too."]


def find_overlaps(specs: Mapping[str, SetSpec], sets: Mapping[str, Samples]) -> list[str]:
    """A warning for each overlap. One that would let test data steer a choice is an error."""
    warnings, faults = [], []
    for first, second in combinations(sets, 2):
        roles = {specs[first].role, specs[second].role}
        across = len(roles.intersection(TESTED)) == 1 and not roles <= set(TESTED)
        one, other = sets[first], sets[second]
        units = np.intersect1d(_units(one), _units(other))
        if across and len(units):
            faults.append(f"{first} and {second} share {len(units):,} patients or other units, such as '{units[0]}'.")
        # Bags may be drawn from one pool, as long as no instance reaches both sides of the test.
        if one.bags and other.bags and (across or "train" in roles):
            one, other, noun = one.bags.instances, other.bags.instances, "instances"
        else:
            noun = "samples"
        small, large = sorted((one, other), key=len)
        shared = np.flatnonzero(np.isin(small.digests, large.digests))
        if not len(shared):
            continue
        message = f"{first} and {second} share {len(shared):,} identical {noun}, such as '{small.ids[shared[0]]}'."
        steers = "tuning" in sets and across and "val" in roles and len(shared) > STRAY_SHARE * len(small)
        if steers or ("tuning" in roles and (across or "val" in roles)):
            faults.append(message)
        else:
            warnings.append(message)
    if faults:
        raise DataError(
            "\n".join([*faults, "These sets must be disjoint, or the results would be too good. Separate them."])
        )
    return warnings


def _units(samples: Samples) -> NDArray[np.str_]:
    return np.asarray(samples.extras.get("units", ()), str)
