"""What this package offers to oodbench. Classes are named as text, so that torch is imported only when they run."""

from pathlib import Path

from oodbench import hookimpl


@hookimpl
def oodbench_postprocessors() -> dict[str, str]:
    return {"margin": "oodbench_shapes.margin:Margin"}


@hookimpl
def oodbench_datasets() -> dict[str, str]:
    return {"polygons": "oodbench_shapes.polygons:Polygons"}


@hookimpl
def oodbench_models() -> dict[str, str]:
    return {"perceptron": "oodbench_shapes.perceptron:Perceptron"}


@hookimpl
def oodbench_benchmarks() -> dict[str, Path]:
    return {"shapes": Path(__file__).with_name("shapes.yaml")}
