"""oodbench's public API. Names load on first use, so importing the package does not import torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oodbench import metrics as metrics
    from oodbench import testing as testing
    from oodbench.batch import Batch as Batch
    from oodbench.contract import Dataset as Dataset
    from oodbench.contract import Download as Download
    from oodbench.contract import Model as Model
    from oodbench.contract import Parameters as Parameters
    from oodbench.contract import Postprocessor as Postprocessor
    from oodbench.contract import Probe as Probe
    from oodbench.deploy.detector import Detector as Detector
    from oodbench.deploy.exporting import export as export
    from oodbench.deploy.verdicts import Verdict as Verdict
    from oodbench.errors import DataError as DataError
    from oodbench.errors import MissingError as MissingError
    from oodbench.errors import Skip as Skip
    from oodbench.errors import UserError as UserError
    from oodbench.errors import suggest as suggest
    from oodbench.files import digest_files as digest_files
    from oodbench.files import digest_rows as digest_rows
    from oodbench.files import mix as mix
    from oodbench.files import watch as watch
    from oodbench.hooks import hookimpl as hookimpl
    from oodbench.images import IMAGE_SUFFIXES as IMAGE_SUFFIXES
    from oodbench.images import read_image as read_image
    from oodbench.linalg import product as product
    from oodbench.memory.entry import evaluate as evaluate
    from oodbench.neighbours import Neighbours as Neighbours
    from oodbench.network import Head as Head
    from oodbench.network import Network as Network
    from oodbench.network import Stage as Stage
    from oodbench.network import Task as Task
    from oodbench.network import tap as tap
    from oodbench.outputs import Outputs as Outputs
    from oodbench.reference import Moments as Moments
    from oodbench.reference import Reference as Reference
    from oodbench.reference import Split as Split
    from oodbench.results import Results as Results
    from oodbench.runs import run as run
    from oodbench.samples import Samples as Samples
    from oodbench.sources import Source as Source
    from oodbench.training import Training as Training

__version__ = "0.1.0"

_NAMES = {
    "batch": ["Batch"],
    "contract": ["Dataset", "Download", "Model", "Parameters", "Postprocessor", "Probe"],
    "deploy.detector": ["Detector"],
    "deploy.exporting": ["export"],
    "deploy.verdicts": ["Verdict"],
    "errors": ["DataError", "MissingError", "Skip", "UserError", "suggest"],
    "files": ["digest_files", "digest_rows", "mix", "watch"],
    "hooks": ["hookimpl"],
    "images": ["IMAGE_SUFFIXES", "read_image"],
    "linalg": ["product"],
    "memory.entry": ["evaluate"],
    "neighbours": ["Neighbours"],
    "network": ["Head", "Network", "Stage", "Task", "tap"],
    "outputs": ["Outputs"],
    "reference": ["Moments", "Reference", "Split"],
    "results": ["Results"],
    "runs": ["run"],
    "samples": ["Samples"],
    "sources": ["Source"],
    "training": ["Training"],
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
