"""oodbench's public API. Names load on first use, so importing the package does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oodbench import metrics as metrics
    from oodbench import testing as testing
    from oodbench.caching.files import digest_files as digest_files
    from oodbench.caching.files import digest_rows as digest_rows
    from oodbench.caching.files import mix as mix
    from oodbench.caching.files import watch as watch
    from oodbench.contract.batch import Batch as Batch
    from oodbench.contract.linalg import product as product
    from oodbench.contract.neighbours import Neighbours as Neighbours
    from oodbench.contract.network import Head as Head
    from oodbench.contract.network import Network as Network
    from oodbench.contract.network import Stage as Stage
    from oodbench.contract.network import Task as Task
    from oodbench.contract.network import tap as tap
    from oodbench.contract.outputs import Outputs as Outputs
    from oodbench.contract.plugins import Dataset as Dataset
    from oodbench.contract.plugins import Download as Download
    from oodbench.contract.plugins import Model as Model
    from oodbench.contract.plugins import Parameters as Parameters
    from oodbench.contract.plugins import Postprocessor as Postprocessor
    from oodbench.contract.plugins import Probe as Probe
    from oodbench.contract.reference import Moments as Moments
    from oodbench.contract.reference import Reference as Reference
    from oodbench.contract.reference import Split as Split
    from oodbench.contract.training import Training as Training
    from oodbench.data.images import IMAGE_SUFFIXES as IMAGE_SUFFIXES
    from oodbench.data.images import read_image as read_image
    from oodbench.data.samples import Samples as Samples
    from oodbench.data.sources import Source as Source
    from oodbench.deploy.detector import Detector as Detector
    from oodbench.deploy.exporting import export as export
    from oodbench.deploy.verdicts import Verdict as Verdict
    from oodbench.errors import DataError as DataError
    from oodbench.errors import MissingError as MissingError
    from oodbench.errors import Skip as Skip
    from oodbench.errors import UserError as UserError
    from oodbench.errors import suggest as suggest
    from oodbench.fusion.twins import fused as fused
    from oodbench.hooks import hookimpl as hookimpl
    from oodbench.memory.entry import evaluate as evaluate
    from oodbench.reporting.comparison import compare as compare
    from oodbench.reporting.results import Results as Results
    from oodbench.reporting.tables import render as render
    from oodbench.running.runs import run as run

__version__ = "0.1.0"

_NAMES = {
    "contract.batch": ["Batch"],
    "contract.plugins": ["Dataset", "Download", "Model", "Parameters", "Postprocessor", "Probe"],
    "deploy.detector": ["Detector"],
    "deploy.exporting": ["export"],
    "deploy.verdicts": ["Verdict"],
    "errors": ["DataError", "MissingError", "Skip", "UserError", "suggest"],
    "caching.files": ["digest_files", "digest_rows", "mix", "watch"],
    "fusion.twins": ["fused"],
    "hooks": ["hookimpl"],
    "data.images": ["IMAGE_SUFFIXES", "read_image"],
    "contract.linalg": ["product"],
    "memory.entry": ["evaluate"],
    "contract.neighbours": ["Neighbours"],
    "contract.network": ["Head", "Network", "Stage", "Task", "tap"],
    "contract.outputs": ["Outputs"],
    "contract.reference": ["Moments", "Reference", "Split"],
    "reporting.comparison": ["compare"],
    "reporting.tables": ["render"],
    "reporting.results": ["Results"],
    "running.runs": ["run"],
    "data.samples": ["Samples"],
    "data.sources": ["Source"],
    "contract.training": ["Training"],
}
_MODULES = ("metrics", "testing")
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = [*_HOMES, *_MODULES]

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return import_module(f"oodbench.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'oodbench' has no attribute '{name}'")
        return getattr(import_module(f"oodbench.{_HOMES[name]}"), name)
