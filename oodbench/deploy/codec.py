"""Plugins and their fitted state as tensors and JSON values. A class is found again only through the registry."""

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
from oodbench.contract.parameters import Parameters
from oodbench.contract.plugins import Architecture
from oodbench.contract.reference import Moments
from oodbench.errors import UserError
from oodbench.spec.registry import Plugin, Registry

# Raw samples stay with their owner, and so do the instances of bags.
LEFT_BEHIND = ("inputs", "sizes")


@dataclass
class Codec:
    """The `encode` and `decode` of `oodbench.cache.serialization`, for a file in `folder`."""

    registry: Registry
    folder: Path
    _met: list[Plugin] = field(default_factory=list)

    def encode(self, value: Any) -> tuple[str, Any]:
        match value:
            case Parameters():
                fitted = {name: item for name, item in vars(value).items() if not name.startswith("_")}
                return "plugin", {
                    **self._address(type(value)),
                    **({} if type(value).__init__ is Parameters.__init__ else {"call": vars(value)["_call"]}),
                    "params": value.params,
                    "fitted": {name: item for name, item in fitted.items() if name not in value.params},
                }
            case Architecture(name=name, package=package) if package:
                return "network", {"kind": "networks", "name": name, "package": package}
            case Architecture():
                raise UserError("A network in memory could not be loaded again. Name its class, from a --plugin file.")
            case Path():
                # A link among the folders would change what `..` means. One to the file itself may be its stable name.
                place = value.parent.resolve() / value.name
                return "path", [Path(os.path.relpath(place, self.folder.resolve())).as_posix(), str(place)]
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
            case "network":
                return self.registry.architecture(self._find(content).name)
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

    def _address(self, kind: type) -> dict[str, Any]:
        """A class's registered name. A helper, such as a group of parameters, is known by the plugin that uses it."""
        for plugin in self.registry.plugins():
            lazy = isinstance(plugin.target, str) and plugin.target.endswith(f":{kind.__name__}")
            if plugin.target is kind or (lazy and plugin.load() is kind):
                self._met.append(plugin)
                return {"kind": plugin.kind, "name": plugin.name, "package": plugin.package, "helper": None}
        for plugin in self._met:
            if _helpers(plugin).get(kind.__name__) is kind:
                return {"kind": plugin.kind, "name": plugin.name, "package": plugin.package, "helper": kind.__name__}
        raise UserError(
            f"{kind.__name__} is not a registered plugin, so it could not be loaded again. "
            "Plugin it through a hook, in a package or a --plugin file."
        )

    def _find(self, stored: dict[str, Any]) -> Plugin:
        kind, name, package = stored["kind"], stored["name"], stored["package"]
        if name not in self.registry.names(kind):
            step = f"Add --plugin {package}." if package.endswith(".py") else "Install that package."
            needed = f"The detector needs the {kind.removesuffix('s')} '{name}' from {package}. {step}"
            raise UserError(" ".join([needed, *self.registry.complaints()]))
        return self.registry.find(kind, name)

    def _plugin(self, stored: dict[str, Any]) -> Parameters:
        plugin = self._find(stored)
        found = _helpers(plugin)[stored["helper"]] if stored["helper"] else plugin.load()
        arguments, keywords = stored.get("call", ((), stored["params"]))
        made = found(*arguments, **keywords)
        vars(made).update(stored["params"] | stored["fitted"])
        return made

    def _path(self, relative: str, absolute: str) -> Path:
        """A file that moved with the detector, else one that stayed where it was, else one that was put beside it."""
        places = [self.folder / relative, Path(os.path.normpath(self.folder / relative)), Path(absolute)]
        places.append(self.folder / Path(relative).name)
        return next((place for place in places if place.exists()), places[1])


def _helpers(plugin: Plugin) -> dict[str, type[Parameters]]:
    """The classes with parameters that the modules of a plugin and its bases define or import."""
    modules = (sys.modules[base.__module__] for base in reversed(plugin.load().__mro__))
    classes = (value for module in modules for value in vars(module).values() if isinstance(value, type))
    return {found.__name__: found for found in classes if issubclass(found, Parameters)}
