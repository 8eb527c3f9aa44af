"""Finding plugins, through entry points and loose files."""

import importlib.util
import inspect
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import pluggy

import oodbench.hooks as hooks
from oodbench.cache.files import StrPath
from oodbench.cache.libraries import library_of
from oodbench.contract.metric import Metric
from oodbench.contract.parameters import Parameters
from oodbench.contract.plugins import Architecture, Dataset, Model, Postprocessor
from oodbench.errors import FAILURES, BrokenPlugin, UserError, explain, suggest

BASES: dict[str, type[Parameters]] = {
    "postprocessors": Postprocessor,
    "datasets": Dataset,
    "models": Model,
    "metrics": Metric,
}
KINDS = (*BASES, "networks", "readers", "benchmarks")

_helpers: set[str] = set()  # the modules that plugin files have imported from beside them
_folders: set[str] = set()  # those that were put on the import path for them


@dataclass(frozen=True)
class Plugin:
    """A name that a package offers."""

    kind: str
    name: str
    target: Any  # a class, "package.module:Class", or a spec's path
    package: str
    version: str

    def load(self) -> type[Any]:
        try:
            found = resolve_name(self.target) if isinstance(self.target, str) else self.target
        except FAILURES as error:
            raise BrokenPlugin(f"'{self.name}' from {self.package} cannot be loaded: {explain(error)}") from error
        if self.kind == "networks":
            return found  # type: ignore[no-any-return]
        base = Dataset if self.kind == "readers" else BASES[self.kind]
        if not (isinstance(found, type) and issubclass(found, base)):
            raise BrokenPlugin(f"'{self.name}' from {self.package} is not a subclass of oodbench.{base.__name__}.")
        return found


class Registry:
    """Every plugin that is installed or given. A package that fails is noted in `broken` and stops nothing else."""

    def __init__(self, files: Iterable[StrPath] = ()) -> None:
        self.broken: dict[str, str] = {}
        self._plugins: dict[str, dict[str, list[Plugin]]] = {kind: {} for kind in KINDS}
        for point in sorted(entry_points(group="oodbench"), key=lambda point: (point.name, point.value)):
            package, version = (point.dist.name, point.dist.version) if point.dist else (point.name, "")
            try:
                self._add(point.load(), package, version)
            except FAILURES as error:
                self.broken[package] = explain(error)
        folder = None
        for path in dict.fromkeys(Path(file).expanduser().resolve() for file in files):
            if not path.is_file() or path.suffix != ".py":
                raise UserError(f"--plugin {path}: there is no such Python file.")
            try:
                self._add(module := _import_file(path, anew=path.parent != folder), path.name, "")
                self._add_networks(module, path.name)
            except FAILURES as error:
                self.broken[path.name] = explain(error)
            folder = path.parent

    def _add(self, module: object, package: str, version: str) -> None:
        # A manager for each package, since one call to all of them would end at the first that raises.
        manager = pluggy.PluginManager("oodbench")
        manager.add_hookspecs(hooks)
        manager.register(module, package)
        manager.check_pending()
        found = [
            Plugin(kind, str(name), target, package, version)
            for kind in KINDS
            for table in getattr(manager.hook, f"oodbench_{kind}")()
            for name, target in table.items()
        ]
        for plugin in found:
            self._plugins[plugin.kind].setdefault(plugin.name, []).append(plugin)

    def _add_networks(self, module: ModuleType, package: str) -> None:
        """A library's functions are left out, so that a spec cannot call whatever the file happens to import."""
        for name, value in vars(module).items():
            is_module = isinstance(value, type) and is_torch_module(value)
            is_own = inspect.isfunction(value) and value.__module__.partition(".")[0] in {module.__name__, *_helpers}
            known = self._plugins["networks"].get(name, [])
            if (
                (is_module or is_own)
                and not name.startswith(("_", "oodbench_"))
                and all(each.target is not value for each in known)
            ):
                self._plugins["networks"][name] = [*known, Plugin("networks", name, value, package, "")]

    def architecture(self, name: str) -> Architecture:
        found = self.find("networks", name)
        return Architecture(name, found.load(), found.package)

    def names(self, kind: str) -> list[str]:
        return list(self._plugins[kind])

    def find(self, kind: str, name: str) -> Plugin:
        match self._plugins[kind].get(name, []):
            case [plugin]:
                return plugin
            case []:
                hint = " ".join([suggest(name, self.names(kind)), *self.complaints()])
                raise UserError(f"Unknown {kind.removesuffix('s')} '{name}'. {hint}")
            case found:
                packages = " and ".join(plugin.package for plugin in found)
                raise UserError(
                    f"The {kind.removesuffix('s')} '{name}' is offered by {packages}. Rename or remove one."
                )

    def plugin_of(self, kind: type) -> Plugin | None:
        """The entry that a class came through, found without importing any other."""
        target = f"{kind.__module__}:{kind.__qualname__}"
        found = (plugin for plugin in self.plugins() if plugin.kind in BASES)
        return next((plugin for plugin in found if plugin.target in (kind, target)), None)

    def blame(self, made: object) -> str:
        plugin = self.plugin_of(type(made))
        return f"'{plugin.name}' from {plugin.package}" if plugin else f"'{type(made).__name__}'"

    def plugins(self) -> list[Plugin]:
        return [plugin for table in self._plugins.values() for found in table.values() for plugin in found]

    def complaints(self) -> list[str]:
        return [f"The plugin package {package} failed to load: {error}" for package, error in self.broken.items()]


def is_torch_module(kind: type) -> bool:
    """Found without importing torch."""
    return any(base.__module__ == "torch.nn.modules.module" for base in kind.__mro__)


def _import_file(path: Path, anew: bool) -> ModuleType:
    """Modules beside the file can be imported, as beside a script, but they hide no installed one."""
    if anew:  # they may have been edited, and another folder's may have the same names
        for name in [name for name in sys.modules if name.partition(".")[0] in _helpers]:
            del sys.modules[name]
        _helpers.clear()
    if (folder := str(path.parent)) not in sys.path or folder in _folders:
        _folders.add(folder)
        earlier = [place for place in sys.path if place in _folders - {folder}]
        sys.path[:] = [*(place for place in sys.path if place not in _folders), folder, *earlier]
    importlib.invalidate_caches()
    location = importlib.util.spec_from_file_location(name := f"oodbench_file_{path.stem}", path)
    assert location
    module = sys.modules[name] = importlib.util.module_from_spec(location)
    # Python's bytecode files miss an edit of the same length within the same second.
    known, writes, sys.dont_write_bytecode = set(sys.modules), sys.dont_write_bytecode, True
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    finally:
        sys.dont_write_bytecode = writes
        new = (name for name in sys.modules.keys() - known if "." not in name and PathFinder.find_spec(name, [folder]))
        _helpers.update(name for name in new if not library_of(name))
    return module
