"""Plugins and their fitted state as tensors and JSON values. A class is found again only through the registry."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from oodbench.contract.neighbours import Bank, Neighbours
from oodbench.contract.network import Head
from oodbench.contract.outputs import Outputs
from oodbench.contract.plugins import Parameters
from oodbench.contract.reference import Moments
from oodbench.errors import UserError
from oodbench.specs.registry import Offer, Registry

# Raw samples stay with their owner, and so do the instances of bags.
LEFT_BEHIND = ("inputs", "sizes")


@dataclass
class Codec:
    """The `encode` and `decode` of `oodbench.caching.state`, for a file in `folder`."""

    registry: Registry
    folder: Path
    _met: list[Offer] = field(default_factory=list)

    def encode(self, value: Any) -> tuple[str, Any]:
        match value:
            case Parameters():
                fitted = {name: item for name, item in vars(value).items() if not name.startswith("_")}
                return "plugin", {
                    **self._address(type(value)),
                    "params": value.params,
                    "fitted": {name: item for name, item in fitted.items() if name not in value.params},
                }
            case Path():
                return "path", [Path(os.path.relpath(value, self.folder)).as_posix(), os.path.abspath(value)]
            case Head():
                return "head", vars(value)
            case Moments():
                return "moments", vars(value)
            case Outputs():
                return "outputs", {name: value.load(name) for name in value.batch([]) if name not in LEFT_BEHIND}
            case Neighbours():
                return "neighbours", {"features": value.bank.outputs.load("features"), "k": value.k}
            case np.generic():
                return "number", value.item()
            case np.ndarray() if value.dtype.kind in "biuf":
                return "array", torch.tensor(value.copy())
        raise UserError(
            f"The fitted state holds an object of the type {type(value).__name__}, which only pickle could store. "
            "Have `fit` keep tensors and JSON values, and rebuild the rest in attributes that start with an underscore."
        )

    def decode(self, kind: str, content: Any) -> Any:
        match kind:
            case "plugin":
                return self._plugin(content)
            case "path":
                return self._path(*content)
            case "head":
                return Head(**content)
            case "moments":
                return Moments(**content)
            case "outputs":
                return Outputs.of(**content)
            case "neighbours":
                return Neighbours(Bank(Outputs.of(features=content["features"])), content["k"])
            case "number":
                return content
            case "array":
                return content.cpu().numpy()
        raise ValueError(f"it holds an object of the unknown kind '{kind}'")

    def _address(self, plugin: type) -> dict[str, Any]:
        """A class's registered name. A helper, such as a group of parameters, is known by the plugin that uses it."""
        for offer in self.registry.offers():
            lazy = isinstance(offer.target, str) and offer.target.endswith(f":{plugin.__name__}")
            if offer.target is plugin or (lazy and offer.load() is plugin):
                self._met.append(offer)
                return {"kind": offer.kind, "name": offer.name, "package": offer.package, "helper": None}
        for offer in self._met:
            if _helpers(offer).get(plugin.__name__) is plugin:
                return {"kind": offer.kind, "name": offer.name, "package": offer.package, "helper": plugin.__name__}
        raise UserError(
            f"{plugin.__name__} is not a registered plugin, so it could not be loaded again. "
            "Offer it through a hook, in a package or a --plugin file."
        )

    def _plugin(self, stored: dict[str, Any]) -> Parameters:
        kind, name, package = stored["kind"], stored["name"], stored["package"]
        if name not in self.registry.names(kind):
            step = f"Add --plugin {package}." if package.endswith(".py") else "Install that package."
            needed = f"The detector needs the {kind.removesuffix('s')} '{name}' from {package}. {step}"
            raise UserError(" ".join([needed, *self.registry.complaints()]))
        offer = self.registry.find(kind, name)
        plugin = (_helpers(offer)[stored["helper"]] if stored["helper"] else offer.load())(**stored["params"])
        vars(plugin).update(stored["fitted"])
        return plugin

    def _path(self, relative: str, absolute: str) -> Path:
        """A file that moved with the detector, else one that stayed where it was, else one that was put beside it."""
        places = [Path(os.path.normpath(self.folder / relative)), Path(absolute), self.folder / Path(relative).name]
        return next((place for place in places if place.exists()), places[0])


def _helpers(offer: Offer) -> dict[str, type[Parameters]]:
    """The classes with parameters that the modules of a plugin and its bases define or import."""
    modules = (sys.modules[base.__module__] for base in reversed(offer.load().__mro__))
    classes = (value for module in modules for value in vars(module).values() if isinstance(value, type))
    return {found.__name__: found for found in classes if issubclass(found, Parameters)}
