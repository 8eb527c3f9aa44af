"""`oodbench.evaluate`."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from oodbench.adapters.calling import LABEL_KEYS
from oodbench.adapters.data import as_array
from oodbench.adapters.module import ModuleModel, WithHead, bare
from oodbench.api.running import run
from oodbench.contract.plugins import Architecture, Model
from oodbench.errors import UserError
from oodbench.results.results import Results

# A mapping with one of these keys is a data set, and any other names some.
DATA_KEYS = {"features", "logits", "input_ids", "pixel_values", "dataset", *LABEL_KEYS}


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
    output: str | int | None = None,
    layers: Sequence[str] | None = None,
    input_std: Any = None,
    classes: Sequence[str | int] | None = None,
    name: str = "benchmark",
    seeds: Sequence[int] = (0,),
    **options: Any,
) -> Results:
    """Evaluate a module on torch data sets, loaders or tensors; or, with no module, arrays of features and logits.

    `ood` is one set, `{name: set}` or `{group: {name: set}}`. The module is copied, and is left as it was. Further
    keywords are `metrics`, as in a spec, and those of `run`.
    """
    if not isinstance(model, nn.Module | None):
        raise UserError(f"The model is a {type(model).__name__}. Give an nn.Module, or a plugin to `oodbench.run`.")
    if test is None:
        raise UserError("test: give the ID test data.")
    plugin: Model = WithHead(head) if model is None else _module(model, head, output, layers, input_std)
    plugin.classes = None if classes is None else list(classes)
    spec = {
        "name": name,
        "id": {"train": train, "val": val, "test": test},
        "tuning": tuning,
        "ood": _grouped(ood),
        "models": {"arrays" if model is None else type(model).__name__: plugin},
        "postprocessors": postprocessors,
        "seeds": seeds,
    }
    return run(spec | ({"metrics": options.pop("metrics")} if "metrics" in options else {}), **options)


def _module(model: nn.Module, head: Any, output: str | int | None, layers: Any, input_std: Any) -> Model:
    separate = output == "features" and head is not None
    named = next((name for name, part in bare(model).named_modules() if part is head), head)
    if not separate and not isinstance(named, str | None):
        raise UserError("head is no part of the model. If the model returns its features, pass output='features'.")
    plugin = ModuleModel(
        name=Architecture(type(model).__name__, model),
        head=None if separate else named,
        output=output,
        layers=None if layers is None else list(layers),
        input_std=None if input_std is None else as_array(input_std).ravel().tolist(),
    )
    return WithHead(head, plugin) if separate else plugin


def _grouped(ood: Any) -> dict[str, dict[str, Any]]:
    def names_sets(value: Any) -> bool:
        return isinstance(value, Mapping) and not DATA_KEYS & value.keys()

    groups: dict[str, dict[str, Any]] = {}
    for outer, value in (ood if names_sets(ood) else {"ood": ood}).items():
        group, members = (outer, value) if names_sets(value) else ("ood", {outer: value})
        groups.setdefault(group, {}).update(members)
    return groups
