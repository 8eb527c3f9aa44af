"""The ID instances that a detector is fitted on, and those that are held out to calibrate it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from oodbench import Outputs, Reference, Skip

HOLD_ONE_IN = 4
ENOUGH_PER_BAG = 10  # to tell how alike a bag's instances are; beyond it, more bags are worth more
FEWEST_HELD_OUT = 8


@dataclass(frozen=True)
class InstanceSplit:
    bank: Outputs
    held_out: Outputs
    held_out_bags: Outputs

    def groups(self) -> Iterator[NDArray[np.int64]]:
        """For each held-out bag, the positions of its instances in `held_out`."""
        digests, order = self.held_out.load("digests").cpu().sort()
        for batch in self.held_out_bags:
            for members in batch.instances.digests.cpu().split(batch.sizes.tolist()):
                found = torch.searchsorted(digests, members).clamp(max=len(digests) - 1)
                yield order[found[digests[found] == members]].unique().numpy()


def split_instances(data: Reference, bank_size: int, per_bag: int, held_out_size: int) -> InstanceSplit:
    """The bank comes from id.train. The rest come from id.val, or without it from training bags that are set aside."""
    if "val" in data:
        bank_bags, bags = data.train, data.val
    else:
        order = np.random.default_rng(data.seed).permutation(len(data.train))
        aside, kept = np.split(order, [len(order) // HOLD_ONE_IN])
        bank_bags, bags = data.train.take(np.sort(kept)), data.train.take(np.sort(aside))
    bank = bank_bags.instances(per_bag, data.seed).sample(bank_size, data.seed)
    if not len(bags):
        raise Skip(f"needs id.val, or {HOLD_ONE_IN} training bags or more")
    taken_from_each = min(float(bags.load("sizes").float().mean()), ENOUGH_PER_BAG)
    bags = bags.sample(math.ceil(held_out_size / taken_from_each), data.seed)
    held_out = bags.instances(math.ceil(held_out_size / len(bags)), data.seed)

    # Bags may share instances, and one that stood on both sides would be its own neighbour.
    in_bank, in_held_out = bank.load("digests").cpu().numpy(), held_out.load("digests").cpu().numpy()
    shared = np.intersect1d(in_bank, in_held_out)
    to_hold = shared[::HOLD_ONE_IN]
    bank = bank.take(np.flatnonzero(~np.isin(in_bank, to_hold)))
    held_out = held_out.take(np.flatnonzero(~np.isin(in_held_out, np.setdiff1d(shared, to_hold))))
    if len(held_out) < FEWEST_HELD_OUT:
        raise Skip(f"needs {FEWEST_HELD_OUT} held-out ID instances or more, and has {len(held_out)}")
    return InstanceSplit(bank, held_out, bags)
