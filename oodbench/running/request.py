"""What a user asked for, as plain data that can be sent to a worker."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oodbench.specs.catalogue import find_spec_file, shipped_specs
from oodbench.specs.registry import Registry

if TYPE_CHECKING:
    from oodbench.specs.spec import Spec


@dataclass(frozen=True)
class Request:
    spec: str | Mapping[str, Any]
    data_root: Path
    cache_dir: Path | None = None
    device: str = "auto"
    precision: str = "fp32"
    batch_size: int | None = None
    loaders: int | None = None
    only: tuple[str, ...] = ()
    limit: int | None = None
    overrides: tuple[str, ...] = ()
    skip_missing: bool = False
    plugins: tuple[str, ...] = ()

    def load(self, registry: Registry | None = None) -> Spec:
        from oodbench.specs.spec import load_spec

        return load_spec(self.spec, self.overrides, self.data_root, registry or self.plugins, self.only)

    def command(self, registry: Registry) -> str:
        """The command that gives the same results, with no path of this machine."""
        name = "SPEC"
        if isinstance(self.spec, str):
            path = find_spec_file(self.spec, registry).resolve()
            shipped = {file.resolve(): name for name, file in shipped_specs(registry).items()}
            name = shipped.get(path, path.name)
        words = ["oodbench", "run", name]
        words += ["--only", ",".join(self.only)] if self.only else []
        words += ["--precision", self.precision] if self.precision != "fp32" else []
        words += ["--limit", str(self.limit)] if self.limit else []
        words += ["--skip-missing"] if self.skip_missing else []
        words += [word for assignment in self.overrides for word in ("--set", assignment)]
        words += [word for file in self.plugins for word in ("--plugin", Path(file).name)]
        return shlex.join(words)
