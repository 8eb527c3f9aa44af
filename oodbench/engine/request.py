"""What a user asked for, as plain data that can be sent to a worker; and the one place that sets up a run."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from oodbench.cache.dependencies import recording
from oodbench.cache.files import StrPath
from oodbench.cache.store import Cache
from oodbench.errors import UserError
from oodbench.progress import say

if TYPE_CHECKING:
    from oodbench.engine.context import Context
    from oodbench.spec.spec import Spec


@dataclass
class Request:
    spec: StrPath | Mapping[str, Any]
    data_root: StrPath | None = None
    cache_dir: StrPath | None = None
    device: str = "auto"
    precision: str = "fp32"
    batch_size: int | None = None
    loaders: int | None = None
    only: Sequence[str] = ()
    limit: int | None = None
    overrides: Sequence[str] = ()
    skip_missing: bool = False
    plugins: Sequence[StrPath] = ()
    skip_broken: bool = False

    def __post_init__(self) -> None:
        names = ",".join([self.only] if isinstance(self.only, str) else self.only).split(",")
        self.only, self.device = [name.strip() for name in names if name.strip()], str(self.device)
        self.overrides, self.plugins = list(self.overrides), [os.fspath(file) for file in self.plugins]

    def load(self) -> Spec:
        from oodbench.spec.spec import load_spec

        return load_spec(self.spec, self.overrides, self.data_root, self.plugins, self.only)

    @contextmanager
    def open(self, spec: Spec | None = None) -> Iterator[Context]:
        """Read the spec, unless it is given, then its data sets, and choose the device. Nothing is computed yet."""
        with recording({}):
            spec = spec or self.load()
            # Only now, so that a mistake in the spec is reported without waiting for torch.
            from oodbench.data.images import BrokenImage
            from oodbench.engine.context import Context

            with Cache(self.cache_dir).opened() as cache, (context := Context(self, spec, cache)).hardware.seeded(0):
                context.settle_broken(self.skip_broken)
                try:
                    yield context
                except UserError as error:
                    # Images are decoded late. The first broken one is the cue to look for the rest.
                    if isinstance(error, BrokenImage) or isinstance(error.__cause__, BrokenImage):
                        say(f"{error} Looking for others.")
                        context.settle_broken(False, known=True)
                    raise
