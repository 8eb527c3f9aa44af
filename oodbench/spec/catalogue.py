"""Where specs and named data sets are found."""

import os
from pathlib import Path

from platformdirs import user_data_path

from oodbench.cache.dependencies import watch
from oodbench.cache.files import StrPath
from oodbench.errors import SpecError, suggest
from oodbench.spec.registry import Registry


def data_root_at(folder: StrPath | None = None) -> Path:
    return Path(folder or os.environ.get("OODBENCH_DATA") or user_data_path("oodbench")).expanduser().absolute()


def shipped_specs(registry: Registry) -> dict[str, Path]:
    """The specs that can be run by name: oodbench's own, and those that plugin packages offer."""
    package = Path(__file__).parents[1]
    folder = package / "_benchmarks" if (package / "_benchmarks").is_dir() else package.parent / "benchmarks"
    own = {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}
    return {name: Path(registry.find("benchmarks", name).target) for name in registry.names("benchmarks")} | own


def find_spec_file(source: StrPath, registry: Registry) -> tuple[Path, str]:
    """The file, and what a command would call it on another machine."""
    path, shipped = Path(source).expanduser(), shipped_specs(registry)
    if not path.is_dir():
        watch(path)
    if path.is_dir() or not path.exists():
        name = path.as_posix()
        # The README's `benchmarks/NAME.yaml` works outside a checkout too.
        name = name.removeprefix("benchmarks/").removesuffix(".yaml") if name.startswith("benchmarks/") else name
        if name not in shipped:
            raise SpecError(f"{path} is neither a file nor the name of a shipped spec. {suggest(path.stem, shipped)}")
        watch(path := shipped[name])
    return path, next((name for name, file in shipped.items() if file.resolve() == path.resolve()), path.name)
