"""Samples that stand in two sets which must be disjoint."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from oodbench.data.samples import Samples
from oodbench.errors import DataError
from oodbench.results.overlap import STRAY_SHARE, TESTED, Overlap, is_leak
from oodbench.spec.spec import Spec

__all__ = ["TESTED", "drop_shared", "find_overlaps", "overlaps_of"]


def drop_shared(spec: Spec, sets: dict[str, Samples]) -> list[str]:
    """If the spec asks for it, take out of `tuning` the samples that it may not share, and say how many."""
    if "tuning" not in sets or not spec.sets["tuning"].drop_shared:
        return []
    others = [samples.digests for key, samples in sets.items() if spec.sets[key].role in ("val", *TESTED)]
    shared = np.isin(sets["tuning"].digests, np.concatenate(others) if others else [])
    if not shared.any() or shared.all():
        return []
    sets["tuning"] = sets["tuning"].take(~shared)
    return [f"tuning: left out {shared.sum():,} samples that id.val or a test set holds too."]


def find_overlaps(spec: Spec, sets: Mapping[str, Samples]) -> list[str]:
    return list(overlaps_of(spec, sets).values())


def overlaps_of(spec: Spec, sets: Mapping[str, Samples]) -> dict[Overlap, str]:
    """Each with its warning. One that would let test data steer a choice, or void a threshold, is an error."""
    warnings, faults = dict[Overlap, str](), list[str]()
    for first, second in combinations(sets, 2):
        roles, one, other = {spec.sets[first].role, spec.sets[second].role}, sets[first], sets[second]
        across = len(roles.intersection(TESTED)) == 1 and not roles <= set(TESTED)
        voids = spec.exporting and "calibration" in roles and not across
        units = np.intersect1d(_units(one), _units(other))
        if (across or voids) and len(units):
            faults.append(f"{first} and {second} share {len(units):,} patients or other units, such as '{units[0]}'.")
        # Bags may be drawn from one pool, as long as no instance reaches both sides of the test.
        inside = bool(one.bags) and (across or voids or "train" in roles)
        small, large = sorted((one.instances, other.instances) if inside else (one, other), key=len)
        if len(shared := small.ids[np.isin(small.digests, large.digests)]):
            noun = "instances" if inside else "samples"
            steers = "tuning" in sets and across and "val" in roles and len(shared) > STRAY_SHARE * len(small)
            refused = voids or steers or ("tuning" in roles and (across or "val" in roles))
            overlap = Overlap(first, second, len(shared), noun, is_leak(roles, len(shared), len(small)))
            warnings[overlap] = f"{overlap}, such as '{shared[0]}'."
            faults += [warnings[overlap]] * refused
    if faults:
        step = "These sets must be disjoint, or the figures would not hold for new data. `part` cuts a set into pieces."
        raise DataError("\n".join([*faults, step]))
    return warnings


def _units(samples: Samples) -> NDArray[np.str_]:
    return np.asarray(samples.extras.get("units", ()), str)
