"""`oodbench.evaluate`."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from oodbench import progress
from oodbench.adapters.data import Loaded, inputs_from, outputs_from
from oodbench.adapters.module import HeadStage, Output, Stages, wrap_module
from oodbench.api.running import run
from oodbench.data.samples import Samples
from oodbench.errors import DataError, UserError
from oodbench.results.results import Results

ARRAY_KEYS = {"features", "logits", "labels"}


def evaluate(
    model: nn.Module | None = None,
    *,
    test: Any,
    ood: Any,
    train: Any = None,
    val: Any = None,
    tuning: Any = None,
    postprocessors: str | Sequence[Any] = "all",
    head: Any = None,
    output: Output = "logits",
    layers: Sequence[str] | None = None,
    input_std: Any = 1.0,
    name: str = "benchmark",
    seeds: Sequence[int] = (0,),
    **options: Any,
) -> Results:
    """Evaluate a module on torch data sets, loaders or tensors; or, with no module, arrays of features and logits.

    `ood` is one set, `{name: set}` or `{group: {name: set}}`. The module is copied, and is left as it was. Further
    keywords are those of `run`.
    """
    if not isinstance(model, nn.Module | None):
        raise UserError(f"The model is a {type(model).__name__}. Give an nn.Module, or a plugin to `oodbench.run`.")
    given = {("id", "train"): train, ("id", "val"): val, ("id", "test"): test, ("tuning",): tuning, **_ood_sets(ood)}
    if test is None:
        raise UserError("test: give the ID test data.")
    sets: dict[tuple[str, ...], Samples] = {}
    cacheable = True
    with torch.random.fork_rng([]), torch.no_grad(), progress.shown():
        for place, data in given.items():
            if data is not None:
                sets[place], stable = _samples(data, place, raw=model is not None)
                cacheable &= stable
        if model is None:
            shapes = dict(sets["id", "test"].source.shapes)
            wrapped = Stages() if head is None else Stages(HeadStage(head, shapes))
        else:
            wrapped = wrap_module(model, sets["id", "test"].read(0), head, output, layers, input_std)
    spec: dict[str, Any] = {
        "name": name,
        "models": {"arrays" if model is None else type(model).__name__: wrapped},
        "postprocessors": postprocessors,
        "seeds": seeds,
    }
    for (*route, last), samples in sets.items():
        node = spec
        for step in route:
            node = node.setdefault(step, {})
        node[last] = Loaded(samples)
    with ExitStack() as stack:
        if not cacheable:
            options["cache_dir"] = stack.enter_context(tempfile.TemporaryDirectory())
        return run(spec, **options)


def _ood_sets(ood: Any) -> dict[tuple[str, ...], Any]:
    def is_table(value: Any) -> bool:
        return isinstance(value, Mapping) and not ARRAY_KEYS & value.keys()

    sets: dict[tuple[str, ...], Any] = {}
    for outer, value in (ood if is_table(ood) else {"ood": ood}).items():
        group, members = (outer, value) if is_table(value) else ("ood", {outer: value})
        sets |= {("ood", group, inner): data for inner, data in members.items()}
    return sets


def _samples(data: Any, place: tuple[str, ...], raw: bool) -> tuple[Samples, bool]:
    name, labelled = ".".join(map(str, place)), place[0] == "id"
    try:
        samples, stable = inputs_from(data, labelled, name) if raw else (outputs_from(data, labelled), True)
    except DataError as error:
        raise DataError(f"{name}: {error}") from error
    if not stable:
        progress.say(f"warning: {name} has random transforms, so the results will vary, and nothing is cached.")
    return samples, stable
