"""The device, precision and batch size of a run."""

from __future__ import annotations

import os
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from oodbench.adapters.fusion import IMAGE_VALUES
from oodbench.errors import UserError, suggest

PRECISIONS = {"fp32": None, "tf32": None, "bf16": torch.bfloat16, "fp16": torch.float16}
# Batches are measured in images of 224 px. A CPU is fastest while each thread's activations fit its cache.
IMAGES_PER_THREAD, IMAGES_PER_GPU = 2, 128


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_has_bfloat16() -> bool:
    return torch.backends.mkldnn.is_available() and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str = "fp32"
    batch_size: int | None = None
    loaders: int = 0

    @classmethod
    def choose(
        cls, device: str = "auto", precision: str = "fp32", batch_size: int | None = None, loaders: int | None = None
    ) -> Hardware:
        if precision not in PRECISIONS:
            raise UserError(f"Unknown precision '{precision}'. {suggest(precision, PRECISIONS)}")
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        try:
            chosen = torch.zeros(1, device=device).cpu().new_zeros(1, device=device).device
        except (AssertionError, ImportError, RuntimeError) as error:
            reason = str(error).strip().partition("\n")[0][:150]
            raise UserError(f"The device '{device}' cannot be used ({reason}). Try --device cpu.") from error
        if chosen.type == "cpu" and precision == "bf16" and not cpu_has_bfloat16():
            warnings.warn("this CPU has no bfloat16 instructions, so bf16 is far slower than fp32.", stacklevel=1)
        if loaders is None:
            threads = min(cores(), int(os.environ.get("OMP_NUM_THREADS") or cores()))
            # On a CPU the network wants the cores more than decoding does.
            loaders = min(16, threads // 8 if chosen.type == "cpu" else threads - 1)
        return cls(chosen, precision, batch_size, loaders)

    @property
    def scoring_device(self) -> torch.device:
        """Statistics need float64, which MPS lacks."""
        return torch.device("cpu") if self.device.type == "mps" else self.device

    @property
    def name(self) -> str:
        return f"cuda ({torch.cuda.get_device_name(self.device)})" if self.device.type == "cuda" else self.device.type

    def samples_per_batch(self, values_per_sample: int) -> int:
        images = IMAGES_PER_THREAD * torch.get_num_threads() if self.device.type == "cpu" else IMAGES_PER_GPU
        budget = images * IMAGE_VALUES
        return self.batch_size or max(1, min(1024, budget // max(1, values_per_sample)))

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """The run's precision, which only the network gets."""
        dtype = PRECISIONS[self.precision]
        with self.tf32(self.precision == "tf32"), torch.autocast(self.device.type, dtype, enabled=dtype is not None):
            yield

    @contextmanager
    def tf32(self, allowed: bool) -> Iterator[None]:
        before = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("high" if allowed and self.device.type == "cuda" else "highest")
        try:
            with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=allowed):
                yield
        finally:
            torch.set_float32_matmul_precision(before)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """The state in which plugins run: seeded, exact and without gradients. The caller's is put back afterwards."""
        states = random.getstate(), np.random.get_state()
        with torch.random.fork_rng([self.device] * (self.device.type == "cuda")), self.tf32(False), torch.no_grad():
            seed_all(seed)
            try:
                yield
            finally:
                random.setstate(states[0])
                np.random.set_state(states[1])


def seed_all(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
