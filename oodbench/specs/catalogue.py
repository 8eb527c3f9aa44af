"""Where specs and named data sets are found."""

import os
from pathlib import Path

from oodbench.errors import SpecError, suggest
from oodbench.specs.registry import Registry


def data_root_at(folder: str | os.PathLike[str] | None = None) -> Path:
    from platformdirs import user_data_path

    return Path(folder or os.environ.get("OODBENCH_DATA") or user_data_path("oodbench")).expanduser().absolute()


def shipped_specs(registry: Registry) -> dict[str, Path]:
    """The specs that can be run by name: oodbench's own, and those that plugin packages offer."""
    package = Path(__file__).parents[1]
    folder = package / "_benchmarks" if (package / "_benchmarks").is_dir() else package.parent / "benchmarks"
    own = {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}
    return {name: Path(registry.find("benchmarks", name).target) for name in registry.names("benchmarks")} | own


def find_spec_file(source: str | os.PathLike[str], registry: Registry) -> Path:
    path = Path(os.path.expanduser(source))
    if path.exists() and not path.is_dir():
        return path
    shipped, name = shipped_specs(registry), path.as_posix()
    # The README's `benchmarks/NAME.yaml` works outside a checkout too.
    if name.startswith("benchmarks/"):
        name = name.removeprefix("benchmarks/").removesuffix(".yaml")
    if name not in shipped:
        raise SpecError(f"{path} is neither a file nor the name of a shipped spec. {suggest(path.stem, shipped)}")
    return shipped[name]
