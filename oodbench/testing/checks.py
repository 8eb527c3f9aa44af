"""From a plugin, or its name, to the checks of its kind."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import SkipTest

from oodbench.cache.files import StrPath
from oodbench.contract.parameters import Parameters
from oodbench.contract.plugins import Dataset, Model, Postprocessor
from oodbench.errors import UserError, suggest
from oodbench.spec.catalogue import data_root_at
from oodbench.spec.document import Document
from oodbench.spec.overrides import override
from oodbench.spec.registry import BASES, Registry
from oodbench.spec.validation import SpecReader
from oodbench.testing.datasets import check_dataset
from oodbench.testing.models import check_model
from oodbench.testing.postprocessors import check_postprocessor
from oodbench.testing.report import Report


def check(
    plugin: str | Parameters | type[Parameters],
    *,
    kind: str | None = None,
    overrides: Iterable[str] = (),
    data_root: StrPath | None = None,
    plugins: Iterable[StrPath] = (),
) -> Report:
    """Check a postprocessor, data set or model: an instance, a class, or a name with `key=value` overrides."""
    root = data_root_at(data_root)
    made = _named(plugin, kind, overrides, root, Registry(plugins)) if isinstance(plugin, str) else plugin
    made = made() if isinstance(made, type) else made
    name = plugin if isinstance(plugin, str) else type(made).__name__
    match made:
        case Postprocessor():
            return check_postprocessor(made, name)
        case Dataset():
            return check_dataset(made, name, root)
        case Model():
            return check_model(made, name)
    raise UserError(f"{name} is no Postprocessor, Dataset or Model. Derive it from one.")


def assert_contract(plugin: str | Parameters | type[Parameters], **options: Any) -> Report:
    """`check` for a test: it fails if any check does, and is skipped if none could be made."""
    __tracebackhide__ = True
    report = check(plugin, **options)
    if report.named("failed"):
        raise AssertionError(str(report))
    if not report.named("passed"):
        raise SkipTest(str(report))
    return report


def _named(name: str, kind: str | None, overrides: Iterable[str], root: Path, registry: Registry) -> Any:
    wanted = [each for each in BASES if kind in (None, each, each.removesuffix("s"))]
    kinds = [each for each in wanted if name in registry.names(each)]
    if not kinds:
        hint = suggest(name, {known for each in wanted for known in registry.names(each)})
        raise UserError(
            " ".join([f"No installed {kind or 'plugin'} is named '{name}'. {hint}", *registry.complaints()])
        )
    if len(kinds) > 1:
        raise UserError(f"'{name}' is among both the {' and the '.join(kinds)}. Choose one with --kind.")
    document = Document({}, f"{name} (give parameters with --set key=value)")
    for assignment in overrides:
        override(document, assignment)
    return SpecReader(document, registry, Path.cwd(), root).instance(
        registry.find(kinds[0], name).load(), document.data, ()
    )
