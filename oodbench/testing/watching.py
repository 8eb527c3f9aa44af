"""Noticing that a plugin wrote into its batch."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from oodbench.contract.batch import Batch
from oodbench.testing.report import Violation


@contextmanager
def left_alone(batch: Batch, writer: str) -> Iterator[None]:
    levels = [batch, batch.instances] if "instances" in batch else [batch]
    before = [(level, name, level[name].clone()) for level in levels for name in level]
    yield
    for level, name, values in before:
        if not torch.equal(level[name], values):
            raise Violation(f"{writer} changed `{name}` in place. Write `x = x / n` for `x /= n`, or clone it first.")
