"""Finding plugins, through entry points and loose files."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import pluggy

from oodbench import hooks
from oodbench.contract.plugins import Dataset, Model, Parameters, Postprocessor
from oodbench.errors import UserError, suggest

BASES: dict[str, type[Parameters]] = {"postprocessors": Postprocessor, "datasets": Dataset, "models": Model}
KINDS = (*BASES, "readers", "benchmarks")


class BrokenPlugin(UserError):
    """A plugin that cannot be loaded."""


def explain(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


@dataclass(frozen=True)
class Offer:
    """A name that a package offers."""

    kind: str
    name: str
    target: Any  # a class, "package.module:Class", or a spec's path
    package: str
    version: str

    def load(self) -> type[Any]:
        try:
            found = resolve_name(self.target) if isinstance(self.target, str) else self.target
        except (Exception, SystemExit) as error:
            raise BrokenPlugin(f"'{self.name}' from {self.package} cannot be loaded: {explain(error)}") from error
        base = Dataset if self.kind == "readers" else BASES[self.kind]
        if not (isinstance(found, type) and issubclass(found, base)):
            raise BrokenPlugin(f"'{self.name}' from {self.package} is not a subclass of oodbench.{base.__name__}.")
        return found


class Registry:
    """Everything on offer. A package that fails is noted in `broken` and stops nothing else."""

    def __init__(self, files: Iterable[str | Path] = ()) -> None:
        self.broken: dict[str, str] = {}
        self._offers: dict[str, dict[str, list[Offer]]] = {kind: {} for kind in KINDS}
        for point in sorted(entry_points(group="oodbench"), key=lambda point: (point.name, point.value)):
            package, version = (point.dist.name, point.dist.version) if point.dist else (point.name, "")
            try:
                self._add(point.load(), package, version)
            except (Exception, SystemExit) as error:
                self.broken[package] = explain(error)
        for path in dict.fromkeys(Path(file).expanduser().resolve() for file in files):
            if not path.is_file() or path.suffix != ".py":
                raise UserError(f"--plugin {path}: there is no such Python file.")
            try:
                self._add(_import_file(path), path.name, "")
            except (Exception, SystemExit) as error:
                self.broken[path.name] = explain(error)

    def _add(self, module: object, package: str, version: str) -> None:
        # A manager for each package, since one call to all of them would end at the first that raises.
        manager = pluggy.PluginManager("oodbench")
        manager.add_hookspecs(hooks)
        manager.register(module, package)
        manager.check_pending()
        offers = [
            Offer(kind, str(name), target, package, version)
            for kind in KINDS
            for table in getattr(manager.hook, f"oodbench_{kind}")()
            for name, target in table.items()
        ]
        for offer in offers:
            self._offers[offer.kind].setdefault(offer.name, []).append(offer)

    def names(self, kind: str) -> list[str]:
        return list(self._offers[kind])

    def find(self, kind: str, name: str) -> Offer:
        match self._offers[kind].get(name, []):
            case [offer]:
                return offer
            case []:
                hint = " ".join([suggest(name, self.names(kind)), *self.complaints()])
                raise UserError(f"Unknown {kind.removesuffix('s')} '{name}'. {hint}")
            case offers:
                packages = " and ".join(offer.package for offer in offers)
                raise UserError(
                    f"The {kind.removesuffix('s')} '{name}' is offered by {packages}. Rename or remove one."
                )

    def offer_of(self, plugin: type) -> Offer | None:
        """The offer that a class came through, found without importing any other."""
        target = f"{plugin.__module__}:{plugin.__qualname__}"
        offers = (offer for offer in self.offers() if offer.kind in BASES)
        return next((offer for offer in offers if offer.target in (plugin, target)), None)

    def offers(self) -> list[Offer]:
        return [offer for table in self._offers.values() for offers in table.values() for offer in offers]

    def complaints(self) -> list[str]:
        return [f"The plugin package {package} failed to load: {error}" for package, error in self.broken.items()]


def _import_file(path: Path) -> ModuleType:
    name = f"oodbench_file_{path.stem}"
    location = importlib.util.spec_from_file_location(name, path)
    assert location
    module = sys.modules[name] = importlib.util.module_from_spec(location)
    # Modules beside the file can be imported, as beside a script, but they hide no installed one.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # Not through the loader, whose bytecode cache misses an edit of the same length within the same second.
    source = path.read_bytes()
    vars(module)["__oodbench_source__"] = source
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module
