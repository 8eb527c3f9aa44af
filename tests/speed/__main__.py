"""Times oodbench beside its peers on the same work, and prints ratios: python -m tests.speed [PART...]"""

import os
import platform
import tempfile
from importlib import import_module
from pathlib import Path

import click
import torch

from oodbench.inference.hardware import Hardware, cores

PARTS = ("cold", "inference", "architectures", "methods", "networks", "knn", "pepr_step", "width", "listing", "size")


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    return next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.processor())


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--device", default="auto")
@click.option("--share", default=1.0, help="Use this share of each input, for a trial.")
def main(parts, device, share):
    hardware, vectors = Hardware.choose(device), torch.backends.cpu.get_cpu_capability()
    print(f"{processor()}, {cores()} cores, {vectors}, {hardware.name}, torch {torch.__version__}")
    for part in parts or PARTS:
        print(f"\n## {part}" + (f" (a trial on {share:g} of the input)" if share != 1 else ""), flush=True)
        with tempfile.TemporaryDirectory() as folder:
            os.environ["OODBENCH_CACHE"] = f"{folder}/cache"
            import_module(f"tests.speed.{part}").report(Path(folder), hardware.device, share)


if __name__ == "__main__":
    main()
