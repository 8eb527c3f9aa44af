"""The time of one PEPR training step at the paper's shape, with one regressor and with ten."""

import time
from functools import partial

import torch

from oodbench import Task
from oodbench_plugins.models.heads import step
from oodbench_plugins.models.pepr_head import PEPRHead
from tests.speed.tools import show

WIDTH, CLASSES, BATCH = 2048, 1000, 512


def stepper(members):
    model = PEPRHead(members=members)
    stage = model.build(Task(tuple(map(str, range(CLASSES))), {"features": (WIDTH,)}, None, False))
    return partial(step, stage, model.optimiser(stage), torch.rand(BATCH, WIDTH), torch.randint(CLASSES, (BATCH,)))


def measure(repeats=10) -> dict:
    """Seconds of process CPU time, the least of so many steps taken in turn."""
    torch.manual_seed(0)
    steps = {"one_regressor": stepper(1), "ten_regressors": stepper(10)}
    times = {name: [] for name in steps}
    for _ in range(repeats + 1):
        for name, take_step in steps.items():
            start = time.process_time()
            take_step()
            times[name].append(time.process_time() - start)
    one, ten = (min(seconds) for seconds in times.values())
    return {"one_regressor_s": one, "ten_regressors_s": ten, "ratio": ten / one}


def report(folder, device, share):
    show([(*measure().values(), "at most 4")], "one regressor, CPU s", "ten", "ratio", "target")
