"""Torch data and arrays in a spec's mapping, made into data set plugins."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from oodbench import progress
from oodbench.adapters.data import Loaded, TorchData, inputs_from, outputs_from
from oodbench.adapters.module import WithHead, bare
from oodbench.contract.parameters import nested
from oodbench.contract.plugins import Architecture, Dataset
from oodbench.engine.request import Request
from oodbench.errors import DataError


@contextmanager
def with_plugins_for_data(request: Request, spec: Mapping[str, Any]) -> Iterator[Request]:
    """Data is read as the first module in the spec takes it. Without a module, it is features and logits."""
    module, sources = next(_modules(spec.get("models")), None), []

    def converted(value: Any, *place: str) -> Any:
        depth = 1 if place[0] == "tuning" else 3 if place[0] == "ood" or place[1:2] == ("shifted",) else 2
        if len(place) < depth and isinstance(value, Mapping):
            return {name: converted(inner, *place, str(name)) for name, inner in value.items()}
        if len(place) < depth or _is_entry(value):
            return value
        name, labelled = ".".join(place), place[0] == "id"
        try:
            loaded: Loaded = (
                inputs_from(value, module, labelled, name) if module is not None else outputs_from(value, labelled)
            )
        except DataError as error:
            raise DataError(f"{name}: {error}") from error
        if isinstance(loaded.samples.source, TorchData):
            sources.append(loaded.samples.source)
        return loaded

    with torch.random.fork_rng([]), torch.no_grad(), progress.shown():
        spec = {key: converted(value, key) if key in ("id", "ood", "tuning") else value for key, value in spec.items()}
    sizes = [size for size in (request.batch_size, *(source.largest_batch for source in sources)) if size]
    with tempfile.TemporaryDirectory() as folder:
        cache_dir = request.cache_dir if all(source.stable for source in sources) else folder
        yield replace(request, spec=spec, cache_dir=cache_dir, batch_size=min(sizes, default=None))


def _is_entry(value: Any) -> bool:
    """Whether it is a data set as a spec gives one, or a mistake in that for the spec's reader to explain."""
    if isinstance(value, Mapping):
        return "dataset" in value or not any(hasattr(part, "shape") or type(part) is list for part in value.values())
    return isinstance(value, Dataset | str | None)


def _modules(models: Any) -> Iterator[nn.Module]:
    for value in nested(models):
        if isinstance(value, WithHead):
            yield from _modules(value.below)
        held = value.make if isinstance(value, Architecture) else value
        if isinstance(held, nn.Module):
            yield bare(held)
