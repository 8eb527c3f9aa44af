"""oodbench's built-in plugins. They use the same hooks and public API as any other package."""

from collections.abc import Mapping

from oodbench import hookimpl
from oodbench_plugins import datasets, metrics, models, postprocessors


def _lazy(package: str, classes: Mapping[str, str]) -> dict[str, str]:
    return {name: f"{package}.{target}" for name, target in classes.items()}


@hookimpl
def oodbench_postprocessors() -> dict[str, str]:
    return _lazy(postprocessors.__name__, postprocessors.CLASSES)


@hookimpl
def oodbench_datasets() -> dict[str, str]:
    return _lazy(datasets.__name__, datasets.CLASSES)


@hookimpl
def oodbench_models() -> dict[str, str]:
    return _lazy(models.__name__, models.CLASSES)


@hookimpl
def oodbench_metrics() -> dict[str, str]:
    return _lazy(metrics.__name__, metrics.CLASSES)


@hookimpl
def oodbench_networks() -> dict[str, str]:
    return _lazy(models.__name__, models.NETWORKS)


@hookimpl
def oodbench_readers() -> dict[str, str]:
    readers = {"directories": "folder", "pixels": "arrays", "outputs": "features"}
    return _lazy(datasets.__name__, {content: datasets.CLASSES[name] for content, name in readers.items()})
