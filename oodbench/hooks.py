"""The hooks through which a package offers its plugins. Each maps names to classes, or to "package.module:Class"."""

from collections.abc import Callable, Mapping
from pathlib import Path

import pluggy

hookspec = pluggy.HookspecMarker("oodbench")
hookimpl = pluggy.HookimplMarker("oodbench")


@hookspec
def oodbench_postprocessors() -> Mapping[str, type | str]:
    """Subclasses of Postprocessor."""
    raise NotImplementedError


@hookspec
def oodbench_datasets() -> Mapping[str, type | str]:
    """Subclasses of Dataset."""
    raise NotImplementedError


@hookspec
def oodbench_models() -> Mapping[str, type | str]:
    """Subclasses of Model."""
    raise NotImplementedError


@hookspec
def oodbench_metrics() -> Mapping[str, type | str]:
    """Subclasses of Metric."""
    raise NotImplementedError


@hookspec
def oodbench_networks() -> Mapping[str, Callable[..., object] | str]:
    """Subclasses of torch.nn.Module, or functions that return one. A --plugin file offers its own without this hook."""
    raise NotImplementedError


@hookspec
def oodbench_readers() -> Mapping[str, type | str]:
    """The data sets, each with a `path`, through which `detect` reads `directories`, `pixels` and `outputs`."""
    raise NotImplementedError


@hookspec
def oodbench_benchmarks() -> Mapping[str, Path]:
    """Spec files, which can then be run by name."""
    raise NotImplementedError
